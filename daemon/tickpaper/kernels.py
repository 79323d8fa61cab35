"""How hot loops are compiled and called."""

import logging
from collections.abc import Callable
from functools import cache, partial
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core import event

Function = TypeVar("Function", bound=Callable[..., Any])

_log = logging.getLogger(__name__)
_is_cached: dict[Callable[..., Any], bool] = {}  # each kernel's function
_array_types: dict[object, object] = {}


def kernel(function: Function) -> Function:
    """Compile with numba and cache on disk. Fast-math stays off, so that every run gives the same bits."""
    jit = partial(numba.njit, error_model="numpy", forceinline=True)
    try:
        compiled, _is_cached[function] = jit(cache=True)(function), True
    except RuntimeError:  # no folder is writable, so each start compiles it
        compiled, _is_cached[function] = jit()(function), False
    return cast(Function, compiled)


def bind(function: Function, *example_arguments: object) -> Function:
    """The kernel's machine code for these argument types, without numba's type check on each call.

    That check costs more than most kernels. The caller must keep to the types of the examples.
    """
    return cast(Function, _compiled(function, tuple(map(_type_of, example_arguments))))


def _type_of(example: object) -> object:
    """numba takes a millisecond over an array of records, which each new symbol would pay several times."""
    if type(example) is not np.ndarray:
        return numba.typeof(example)
    layout = (example.dtype, example.dtype.isalignedstruct, example.ndim, example.flags.num)
    if layout not in _array_types:
        _array_types[layout] = numba.typeof(example)
    return _array_types[layout]


@cache
def _compiled(function: Any, signature: tuple[object, ...]) -> object:
    return function.compile(signature)


class _Reporter(event.Listener):  # type: ignore[misc]
    """Logs the work of numba's compiler, for `tickpaper.compiling`. What comes from the cache is no work."""

    def __init__(self) -> None:
        self._under_way: list[Callable[..., Any]] = []  # a function, and those that it calls

    def on_start(self, started: Any) -> None:
        self._under_way.append(started.data["dispatcher"].py_func)
        self._report(self._under_way[0])

    def on_end(self, ended: Any) -> None:
        outermost = self._under_way[0]
        self._under_way.pop()
        self._report(outermost)

    def _report(self, function: Callable[..., Any]) -> None:
        if function in _is_cached:
            facts = {"is_busy": bool(self._under_way), "is_cached": _is_cached[function]}
            _log.debug(function.__module__.partition(".")[2] or "a plug-in", extra=facts)


event.register("numba:compile", _Reporter())
