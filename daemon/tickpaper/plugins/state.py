"""A plug-in's `State` as bytes, and back, across changes to its fields."""

from typing import Any

from msgspec import Struct

from tickpaper.arrays import pack_state, unpack_loosely, unpack_state
from tickpaper.plugins.api import Plugin


class SavedState(Struct, frozen=True):
    version: int  # the plug-in's own `state_version`
    content: bytes  # empty if it could not be saved


def save_state(plugin: Plugin) -> SavedState:
    try:
        return SavedState(plugin.state_version, pack_state(plugin.state))
    except (TypeError, OverflowError):
        # This fails the plug-in on restore, and keeps everyone else's checkpoint.
        return SavedState(plugin.state_version, b"")


def restore_state(plugin: type[Plugin], saved: SavedState) -> Any:
    """A new field gets its default, and one that has gone is dropped. The rest is for `upgrade_state`."""
    if not saved.content:
        raise TypeError("its State held a value that cannot be saved")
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
