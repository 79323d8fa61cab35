"""Sweeps: many variants of a config over the same input, ranked out of sample."""
