"""Rows sorted into piles that may together outgrow memory."""

import os
import weakref
from collections import defaultdict
from collections.abc import Hashable, Sequence
from functools import cached_property
from io import BufferedRandom
from tempfile import TemporaryFile
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

MOST_HELD_BYTES = 16 * 2**20

Key = TypeVar("Key", bound=Hashable)


class Spool(Generic[Key]):
    """Keeps each key's rows in the order given. Beyond `MOST_HELD_BYTES` they go to a temporary file."""

    def __init__(self, dtype: np.dtype[Any]) -> None:
        self._dtype = dtype
        self._held: dict[Key, list[bytes]] = defaultdict(list)
        self._held_bytes = 0
        self._written: dict[Key, list[tuple[int, int]]] = defaultdict(list)  # offsets and sizes

    @property
    def keys(self) -> list[Key]:
        return list(self._held)

    def add(self, key: Key, rows: bytes) -> None:
        self._held[key].append(rows)
        self._held_bytes += len(rows)
        if self._held_bytes > MOST_HELD_BYTES:
            self._write()

    def share_out(self, rows: NDArray[Any], piles: NDArray[Any], keys: Sequence[Key]) -> None:
        """Each row goes to the key that its number in `piles` picks."""
        counts = np.bincount(piles)
        ends, rows = counts.cumsum(), rows.take(np.argsort(piles, kind="stable"))
        for pile in np.flatnonzero(counts).tolist():
            self.add(keys[pile], rows[ends[pile] - counts[pile] : ends[pile]].tobytes())

    def read(self, key: Key) -> NDArray[Any]:
        if self._written and self._held_bytes:
            self._write()
        written, held = self._written.get(key, []), b"".join(self._held.get(key, []))
        content = np.empty(sum(size for _, size in written) + len(held), np.uint8)
        at = 0
        for offset, size in written:
            self._file.seek(offset)
            at += self._file.readinto(content.data[at : at + size])
        content.data[at:] = held
        return content.view(self._dtype)

    @cached_property
    def _file(self) -> BufferedRandom:
        file = TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, file.close)
        return file

    def _write(self) -> None:
        offset = self._file.seek(0, os.SEEK_END)
        for key, held in self._held.items():
            if held:
                size = self._file.write(b"".join(held))
                self._written[key].append((offset, size))
                offset += size
                held.clear()
        self._held_bytes = 0
