"""A plug-in's `State` as bytes, and back, across changes to its fields."""

from numbers import Number
from typing import Any

import msgspec
import numpy as np
from msgspec import Struct

from tickpaper.arrays import pack_state, unpack_loosely, unpack_state
from tickpaper.plugins.api import Plugin
from tickpaper.plugins.faults import PluginError, as_text

MAX_STATE_BYTES = 64 * 1024 * 1024
_ALIKE = ((Number, np.bool_), (str,), (bytes, bytearray))


class SavedState(Struct, frozen=True):
    version: int  # the plug-in's own `state_version`
    content: bytes


UNSAVED = SavedState(1, b"")


def save_state(plugin: Plugin) -> SavedState:
    """Raises unless it comes back as it is, since a restart would be too late to learn that."""
    try:
        content = _packed(plugin.state)
        if len(content) > MAX_STATE_BYTES:
            raise ValueError(f"it has {len(content) >> 20} MiB, and the limit is {MAX_STATE_BYTES >> 20}")
        _check_types(plugin.state, unpack_state(content, plugin.State), "State")
    except (TypeError, ValueError, OverflowError, msgspec.MsgspecError) as error:
        where = f"{type(plugin).__name__}'s State"
        raise PluginError(f"{where} cannot be saved and restored: {as_text(error, 500)}") from None
    return SavedState(int(plugin.state_version), content)


def _packed(value: Any) -> bytes:
    try:
        return pack_state(value)
    except (TypeError, ValueError, OverflowError, RecursionError) as error:
        problem = "it holds itself, or is nested too deeply" if type(error) is RecursionError else error
        names = [name for name in getattr(value, "__struct_fields__", ()) if not _packs(getattr(value, name))]
        raise ValueError(f"{problem} (in {', '.join(names) or 'self.state'})") from None


def _packs(value: object) -> bool:
    try:
        return bool(pack_state(value))
    except (TypeError, ValueError, OverflowError, RecursionError):
        return False


def _check_types(kept: Any, restored: Any, path: str) -> None:
    """Of a list or a dict, only the latest item is looked at: checkpoints hold up the engine."""
    if type(kept) is not type(restored) and not _are_alike(kept, restored):
        came_back = (
            f"{path} holds a {type(kept).__name__}, which would come back as a {type(restored).__name__}"
        )
        raise TypeError(f"{came_back}; declare its type in full")
    if isinstance(kept, Struct):
        for name in kept.__struct_fields__:
            _check_types(getattr(kept, name), getattr(restored, name), f"{path}.{name}")
    elif isinstance(kept, list | tuple) and kept:
        _check_types(kept[-1], restored[-1], f"{path}[-1]")
    elif isinstance(kept, dict) and kept:
        _check_types(next(reversed(kept.values())), next(reversed(restored.values())), f"{path}[...]")


def _are_alike(kept: object, restored: object) -> bool:
    if type(kept) in (list, tuple):
        return isinstance(restored, list | tuple)
    return any(isinstance(kept, kinds) and isinstance(restored, kinds) for kinds in _ALIKE)


def restore_state(plugin: type[Plugin], saved: SavedState) -> Any:
    """A new field gets its default, and one that has gone is dropped. The rest is for `upgrade_state`."""
    if not saved.content:
        raise PluginError("its State held a value that cannot be saved")
    if saved.version > plugin.state_version:
        raise ValueError(
            f"its State was saved by version {saved.version}, and this is {plugin.state_version}"
        )
    if saved.version == plugin.state_version:
        return unpack_state(saved.content, plugin.State)
    fields = unpack_loosely(saved.content)
    for version in range(saved.version, plugin.state_version):
        fields = plugin.upgrade_state(fields, version)
    return unpack_state(pack_state(fields), plugin.State)
