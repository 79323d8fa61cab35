"""Rows sorted into piles that may together outgrow memory."""

import os
import weakref
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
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
        self._held: dict[Key, list[bytes | memoryview]] = defaultdict(list)
        self._held_bytes = 0
        self._written: dict[Key, list[tuple[int, int]]] = defaultdict(list)  # offsets and sizes

    @property
    def keys(self) -> list[Key]:
        return list(self._held)

    def add(self, key: Key, rows: bytes | memoryview) -> None:
        self._held[key].append(rows)
        self._held_bytes += len(rows)
        if self._held_bytes > MOST_HELD_BYTES:
            self._write()

    def share_out(self, rows: NDArray[Any], piles: NDArray[Any], keys: Sequence[Key]) -> None:
        """Each row goes to the key that its number in `piles` picks."""
        counts = np.bincount(piles)
        small = piles.astype(np.min_scalar_type(len(counts)))  # which numpy sorts by counting
        ends, rows = counts.cumsum(), rows.take(np.argsort(small, kind="stable"))
        for pile in np.flatnonzero(counts).tolist():
            self.add(keys[pile], rows[ends[pile] - counts[pile] : ends[pile]].tobytes())

    def count(self, key: Key) -> int:
        written = sum(size for _, size in self._written.get(key, ()))
        return (written + sum(map(len, self._held.get(key, ())))) // self._dtype.itemsize

    def pieces(self, key: Key) -> Iterator[NDArray[Any]]:
        if self._written and self._held_bytes:
            self._write()
        for offset, size in self._written.get(key, ()):
            self._file.seek(offset)
            yield np.frombuffer(self._file.read(size), self._dtype)
        if held := self._held.get(key):
            yield np.frombuffer(b"".join(held), self._dtype)

    def read(self, key: Key) -> NDArray[Any]:
        content, at = np.empty(self.count(key) * self._dtype.itemsize, np.uint8), 0
        for piece in self.pieces(key):
            content[at : at + piece.nbytes] = piece.view(np.uint8)
            at += piece.nbytes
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
