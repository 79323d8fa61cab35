"""Errors that a user can mend. The command line prints them without a traceback."""


class TickpaperError(Exception):
    """Something failed for a known reason. Exit status 1."""


class InputError(TickpaperError):
    """A config, argument or input file is at fault. Exit status 2."""
