"""The daemon: everything around the engine that waits, reads a clock or touches the outside."""
