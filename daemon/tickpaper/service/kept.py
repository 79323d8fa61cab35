"""Small files in which the service remembers things across a restart. Losing one loses no result."""

from pathlib import Path
from typing import TypeVar

import msgspec

from tickpaper.storage.folder import write_atomically

Kept = TypeVar("Kept", bound=msgspec.Struct)


def keep(path: Path, value: msgspec.Struct) -> None:
    """One to a folder, since writers in one folder would share a temporary file."""
    write_atomically(path, msgspec.json.encode(value))


def read_kept(path: Path, kind: type[Kept]) -> Kept | None:
    """None if it is missing, damaged, or of a version that kept other things."""
    try:
        return msgspec.json.decode(path.read_bytes(), type=kind)
    except (OSError, ValueError):
        return None
