"""How large and how deep an input may be. The table in docs/config.md states each of these."""

import io
import re
from collections.abc import Callable, Iterator
from itertools import accumulate
from pathlib import Path
from typing import Any, NamedTuple

from tickpaper.errors import InputError

KIB, MIB = 1 << 10, 1 << 20
MOST_CELLS = 150_000_000  # of one table
MOST_UNEVEN_ROWS = 1_000_000  # of one table: those with more or fewer cells than its first rows
MOST_BLANK_LINES = 10_000  # in a row, in a recording
MOST_ROWS_AT_ONE_TIME = 200_000  # in a recording that is a table
MOST_LEVELS = 32
MOST_EXPANSION = 500  # far more than market data shrinks when it is compressed
_BLOCK_BYTES = 64 * MIB

Unpacker = Callable[[Path], Any]  # opens a compressed file

_STRING_OR_COMMENT = re.compile(
    r'(?:"[^"\\\n]*+"[:,]\s*+)++|'  # a whole list or object of plain strings, in one match
    r'"""(?:\\.|[^\\])*?(?:"{3,5}|\Z)|\'\'\'.*?(?:\'{3,5}|\Z)|"(?:\\.|[^"\\\n])*+"?|\'[^\'\n]*+\'?|#[^\n]*',
    re.DOTALL,
)
_LONG_DOTTED_KEY = re.compile(rf"(?:\.[ \t]*+[\w-]++[ \t]*+){{{MOST_LEVELS}}}")


class SizeLimit(NamedTuple):
    of_what: str
    most_bytes: int

    def __str__(self) -> str:
        size = self.most_bytes
        return f"{size // MIB:,} MiB" if size >= MIB else f"{size // KIB} KiB"

    def check(self, name: object, size: int) -> None:
        if size > self.most_bytes:
            raise InputError(f"{name} is larger than the limit of {self} for {self.of_what}")

    def read(self, path: Path, unpacker: Unpacker | None = None) -> bytes:
        """A long file is measured before it is kept, so that refusing it takes little memory."""
        self.check(path, path.stat().st_size)
        blocks = self._blocks(path, unpacker)
        first = next(blocks, b"")
        return b"".join(self._blocks(path, unpacker)) if sum(map(len, blocks)) else first

    def _blocks(self, path: Path, unpacker: Unpacker | None) -> Iterator[bytes]:
        size = 0
        with unpacker(path) if unpacker else path.open("rb") as stream:
            while block := stream.read(min(self.most_bytes + 1, _BLOCK_BYTES)):
                self.check(path, size := size + len(block))
                if unpacker:
                    check_expansion(path, path.stat().st_size, size)
                yield block


CONFIG = SizeLimit("a config", MIB)
CONTRACTS = SizeLimit("a list of contracts", 16 * MIB)
MESSAGE = SizeLimit("a message", 16 * KIB)
URLS = SizeLimit("a file of URLs", 64 * KIB)
MODEL = SizeLimit("a model with its weights", 512 * MIB)
PLUGIN = SizeLimit("a plug-in file", 16 * MIB)
JSON_WEIGHTS = SizeLimit("weights in JSON", 16 * MIB)
LINE = SizeLimit("a line of a recording", 8 * MIB)
CANDLE_FILE = SizeLimit("a file of candles", 1024 * MIB)
JSON_TABLE = SizeLimit("a table in JSON", 256 * MIB)
ROW_FILE = SizeLimit("a file of signals or orders", 64 * MIB)
EXAMPLE_FILE = SizeLimit("a file of examples", MIB)


def check_expansion(name: object, packed_bytes: int, unpacked_bytes: int) -> None:
    if unpacked_bytes > MIB + MOST_EXPANSION * packed_bytes:
        raise InputError(f"{name} unpacks to more than the limit of {MOST_EXPANSION} times its size")


def check_cells(name: object, rows: int, columns: int) -> None:
    if rows * columns > MOST_CELLS:
        raise InputError(
            f"{name} has {rows:,} rows of {columns:,} columns, over the limit of {MOST_CELLS:,} cells"
        )


def check_nesting(name: object, text: str) -> None:
    """For TOML or JSON, before it is parsed: parsers recurse, and TOML's is quadratic in a dotted key."""
    bare = _STRING_OR_COMMENT.sub("_", text)
    levels = accumulate(1 if bracket in "[{" else -1 for bracket in re.findall(r"[][{}]", bare))
    if any(level > MOST_LEVELS for level in levels) or _LONG_DOTTED_KEY.search(bare):
        raise InputError(f"{name} is nested deeper than the limit of {MOST_LEVELS} levels")


def read_document(path: Path, limit: SizeLimit) -> str:
    """The text of a TOML or JSON file."""
    try:
        text = io.TextIOWrapper(io.BytesIO(limit.read(path)), "utf-8-sig").read()
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text; save it as UTF-8") from None
    check_nesting(path, text)
    return text
