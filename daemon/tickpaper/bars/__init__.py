"""Closed bars: how they are built and kept, and their features."""
