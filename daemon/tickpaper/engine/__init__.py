"""The deterministic core: events in, journal rows out. No I/O, no clock, no unseeded randomness."""
