"""What counts as a plug-in's fault, and how it is put into words that can be stored."""

import decimal
import re
import traceback
from contextvars import Context, copy_context
from opcode import opmap
from pathlib import PurePath

FAULTS = (Exception, SystemExit)  # a plug-in that calls sys.exit() must not end the daemon
MAX_TEXT = 65_536
MAX_CAUSE = 1_000
OUR_FOLDER = str(PurePath(__file__).parents[1]) + "/"


class Hang(BaseException):
    """Raised inside a hook that has not returned. `except Exception` lets it pass."""


class PluginError(Exception):
    """A fault that lies in no one line of the plug-in. Its text is the whole cause."""


def own_context() -> Context:
    """For a plug-in's code to run in, so that what it sets of `decimal` and `numpy.seterr` stays its own."""
    context = copy_context()
    context.run(decimal.setcontext, decimal.getcontext().copy())
    return context


def is_ctrl_c(error: BaseException) -> bool:
    """Whether it came from the keyboard, and not from a `raise`."""
    if not isinstance(error, KeyboardInterrupt):
        return False
    last = error.__traceback__
    while last and last.tb_next:
        last = last.tb_next
    return last is None or last.tb_frame.f_code.co_code[last.tb_lasti] != opmap["RAISE_VARARGS"]


def as_text(value: object, limit: int = MAX_TEXT) -> str:
    """Valid Unicode of bounded length, whatever it is."""
    try:
        # An address differs from run to run, and `verify` would take that for another decision.
        text = value if type(value) is str else re.sub(r" at 0x[0-9a-f]+", "", str(value))
    except FAULTS:
        text = f"<{type(value).__name__} that cannot be shown>"
    return text[:limit].encode(errors="backslashreplace").decode()


def quoted(value: object) -> str:
    """Its `repr`, cut short."""
    return as_text([value], 201)[1:].removesuffix("]")


def describe(error: BaseException) -> str:
    """With the last line that ran of the plug-in's own file, since a library's line tells its author less."""
    if isinstance(error, PluginError):
        return str(error)
    places = [(frame.f_code.co_filename, line) for frame, line in traceback.walk_tb(error.__traceback__)]
    own_file = next((file for file, _ in places if not file.startswith(OUR_FOLDER)), "")
    lines = [line for file, line in places if file == own_file]
    what = f"{type(error).__name__}: {as_text(error, MAX_CAUSE)}"
    if isinstance(error, Hang):
        what = "it hung, and was interrupted"
    return as_text(f"{what} ({PurePath(own_file).name}, line {lines[-1]})" if lines else what)
