"""What authors subclass and see, how it is loaded, and the one guard around every hook."""
