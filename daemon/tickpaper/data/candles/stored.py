"""The Parquet file that `tickpaper history` writes."""

from collections.abc import Mapping
from pathlib import Path

import msgspec

from tickpaper.errors import InputError

HISTORY_VERSION = 1
METADATA_KEY = b"tickpaper.history"


class HistoryMetadata(msgspec.Struct):
    version: int
    symbol: str
    interval: str
    # (time in ns, rate). Kept apart from the rows, since one bar may hold several settlements.
    funding: list[tuple[int, float]]


class _Versioned(msgspec.Struct):
    version: int


def decode_metadata(path: Path, metadata: Mapping[bytes, bytes]) -> HistoryMetadata | None:
    """None for a file that another program wrote."""
    saved = metadata.get(METADATA_KEY)
    if saved is None:
        return None
    try:
        if (version := msgspec.json.decode(saved, type=_Versioned).version) > HISTORY_VERSION:
            raise InputError(f"{path} is a history file of version {version}; upgrade tickpaper to read it")
        return msgspec.json.decode(saved, type=HistoryMetadata)
    except msgspec.DecodeError as error:
        raise InputError(f"{path}: its metadata is damaged ({error}); download it again") from None
