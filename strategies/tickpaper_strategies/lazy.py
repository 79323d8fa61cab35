"""`tickpaper --help` imports each package that has a command, and must not wait for its model to load."""

from collections.abc import Callable
from importlib import import_module


def on_first_use(package: str, **module_of: str) -> Callable[[str], object]:
    """A `__getattr__` for the package, which imports each name from its module when it is asked for."""

    def find(name: str) -> object:
        if name not in module_of:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        return getattr(import_module(f"{package}.{module_of[name]}"), name)

    return find
