"""Many events as one, so that a replay can pass over them in compiled code."""
