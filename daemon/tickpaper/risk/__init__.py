"""From a signal to orders: how large, whether allowed, and how worked."""
