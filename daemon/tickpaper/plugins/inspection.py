"""What a plug-in's code depends on without saying so."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from pathlib import Path
from types import CodeType, FunctionType
from typing import Any

from tickpaper.bars.bar import OPTIONAL_COLUMNS
from tickpaper.plugins.api import Plugin
from tickpaper.validation import suggest

_OUTSIDE = ("open", "socket.connect", "sqlite3.connect", "subprocess.Popen", "os.system")
_CODE = (".py", ".pyc", ".so", ".nbi", ".nbc")
_SYSTEM = ("/proc", "/sys", "/dev", "/etc", "/usr", sys.prefix, sys.base_prefix)

Reach = tuple[str, object]  # what was done, and to what
_reached: ContextVar[list[Reach] | None] = ContextVar("reached", default=None)


@cache
def _start_watching() -> None:
    """An audit hook stays for the life of the process, so it is added once, and idles between uses."""

    def note(event: str, arguments: tuple[Any, ...]) -> None:
        if event in _OUTSIDE and (reached := _reached.get()) is not None:
            reached.append((event, arguments[1] if event == "socket.connect" else arguments[0]))

    sys.addaudithook(note)


@contextmanager
def watching(reached: list[Reach]) -> Iterator[None]:
    """Adds each file, host or process that Python code turns to inside the block."""
    _start_watching()
    token = _reached.set(reached)
    try:
        yield
    finally:
        _reached.reset(token)


def is_built_in(kind: type) -> bool:
    return kind.__module__.partition(".")[0] in ("tickpaper", "tickpaper_strategies")


def _words_of(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _words_of(constant)
        else:
            yield from _texts_in(constant)


def _texts_in(value: object) -> Iterator[str]:
    if isinstance(value, str | Path):
        yield str(value)
    elif isinstance(value, tuple | list | frozenset):
        for item in value:
            yield from _texts_in(item)


def _words(kind: type) -> set[str]:
    """The names and texts in an author's class, and in the functions and constants that it refers to."""
    own = [member for base in kind.__mro__[:-1] if not is_built_in(base) for member in vars(base).values()]
    module = vars(sys.modules[kind.__module__]) if kind.__module__ in sys.modules else {}
    words: set[str] = set()
    while own:
        member = own.pop()
        is_ours = isinstance(member, FunctionType) and member.__module__ == kind.__module__
        new = set(_words_of(member.__code__) if is_ours else _texts_in(member)) - words
        words |= new
        own += [module[name] for name in new if name in module and not name.startswith("__")]
    return words


def undeclared_columns(plugin: Plugin) -> list[str]:
    """Optional bar columns that its code names and its `bars` do not, and which it therefore gets as NaN."""
    if not plugin.bar_needs or is_built_in(type(plugin)):
        return []
    words = _words(type(plugin))
    declared = {column for need in plugin.bar_needs for column in need.columns}
    if "ticker" in words:
        declared |= {"funding_rate", "open_interest"}  # the ticker has these names too
    return [column for column in OPTIONAL_COLUMNS if column in words - declared]


def loaded_file(plugin: Plugin, reached: list[Reach]) -> str | None:
    """A file that its parameters or its code name, or that it opened as it started. It may be a model."""
    params = [getattr(plugin.params, name) for name in plugin.params.__struct_fields__]
    listed = [item for value in params for item in (value if isinstance(value, tuple | list) else [value])]
    if paths := [item for item in listed if isinstance(item, Path)]:
        return paths[0].name
    opened = [str(target) for event, target in reached if event in ("open", "sqlite3.connect")]
    opened = [name for name in opened if not name.startswith(_SYSTEM) and "-info/" not in name]
    # Libraries written in C open files unseen, so the names in the code count too.
    named = [word for word in sorted({*_words(type(plugin)), *_texts_in(params)}) if "." in word]
    return next((Path(name).name for name in (*opened, *named) if _is_data_file(name)), None)


def _is_data_file(name: str) -> bool:
    try:
        return not name.endswith(_CODE) and Path(name).expanduser().is_file()
    except (OSError, ValueError, RuntimeError):
        return False  # any text may come here, such as a long docstring


def idle_hooks(plugin: Plugin) -> list[str]:
    """Why each method that looks like a hook will never be called."""
    kind = type(plugin)
    if is_built_in(kind):
        return []
    real = {
        name for base in kind.__mro__ if is_built_in(base) for name in vars(base) if name.startswith("on_")
    }
    names = [name for name in dir(kind) if name.startswith("on_") and callable(getattr(kind, name))]
    found = [
        f"{name} is not one of its hooks; {suggest(name, sorted(real))}"
        for name in sorted(set(names) - real - _words(kind))
    ]
    if not plugin.bar_needs and not getattr(plugin, "input_need", None):  # its base class serves both
        found += [f"{name} needs `bars`" for name in real & {"on_bar", "on_bars"} if plugin.defines(name)]
    if "on_timer" in real and plugin.defines("on_timer") and not getattr(plugin, "every_s", None):
        found.append("on_timer needs `every_s`")
    return found
