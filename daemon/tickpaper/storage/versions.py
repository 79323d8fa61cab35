"""The versions of everything installed that can change a result. Files go by their hash instead."""

import platform
from functools import cache
from importlib import metadata

from tickpaper.plugins.loading import GROUPS, installed

LIBRARIES = frozenset({"tickpaper", "msgspec", "numba", "numpy", "onnxruntime", "pandas", "scipy"})


@cache
def versions() -> dict[str, str]:
    found = {"python": platform.python_version(), "machine": platform.machine()}
    plugins = {entry.dist.name for base in GROUPS for entry in installed(base).values() if entry.dist}
    for name in sorted(LIBRARIES | plugins):
        found[name] = metadata.version(name)
    return found


def changed_since(then: dict[str, str]) -> list[str]:
    now = versions()
    return [
        f"{name} {version}, now {now.get(name, 'not installed')}"
        for name, version in then.items()
        if version != now.get(name)
    ]
