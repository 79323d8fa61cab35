"""How hot loops are compiled and called."""

from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """Compile with numba and cache on disk. Fast-math stays off, so that every run gives the same bits."""
    return cast(Function, numba.njit(cache=True, error_model="numpy", forceinline=True)(function))


def bind(function: Function, *example_arguments: object) -> Function:
    """The kernel's machine code for these argument types, without numba's type check on each call.

    That check costs more than most kernels. The caller must keep to the types of the examples.
    """
    return cast(Function, _compiled(function, tuple(map(numba.typeof, example_arguments))))


@cache
def _compiled(function: Any, signature: tuple[object, ...]) -> object:
    return function.compile(signature)
