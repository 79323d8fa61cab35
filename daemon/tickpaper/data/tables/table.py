"""A table as it was saved, and which of its columns is which."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from itertools import chain
from pathlib import Path
from typing import Any

from tickpaper.errors import InputError

# What a title may say beside the name. `times` and `numbers` act on it.
ZONE = re.compile(r"(?i:UTC|GMT) ?([-+]\d\d?)(?::?(\d\d))?|[(\[]([A-Z]\w+/[\w/-]+|(?!USDT)[A-Z]{1,3}T)[)\]]")
UNIT = re.compile(r"%|(?<![a-z])(?:pct|percent|bps|fraction)(?![a-z])", re.IGNORECASE)
NEARLY_THE_SAME = 0.8


def plain_name(title: object) -> str:
    """Without case, spaces, punctuation, zone or unit."""
    return re.sub(r"[\W_]", "", UNIT.sub("", ZONE.sub("", str(title))).lower())


def without_copy_number(title: str) -> str:
    """pandas makes `Close.1` of a second `Close`."""
    return re.sub(r"\.\d+$", "", title)


@dataclass(frozen=True)
class Layout:
    """What one kind of table holds."""

    spellings: Mapping[str, Sequence[str]]  # by our name: patterns of plain names, best first
    required: Sequence[Sequence[str]]  # one of each of these
    needs: str  # the same, for the user
    # Optional columns whose loss would change a result unseen, each with a pattern of its near misses.
    never_ignored: Mapping[str, str] = field(default_factory=dict)
    most_mib: int | None = None

    def find(self, header: Iterable[object]) -> dict[str, int]:
        """Our name to its position, for those that the header has."""
        names = [plain_name(title) for title in header]
        found: dict[str, int] = {}
        for ours, patterns in self.spellings.items():
            matches = (at for each in patterns for at, name in enumerate(names) if re.fullmatch(each, name))
            if (at := next(matches, None)) is not None:
                found[ours] = at
        return found


@dataclass
class Table:
    path: Path
    frame: Any  # indexed by line or row. Without a header, the columns are numbers
    unit: str = "row"
    above: Sequence[str] = ()  # the cells over the header
    metadata: Mapping[Any, Any] = field(default_factory=dict)  # what the file says outside its rows
    torn: bool = False  # the last line has no end
    titles: Mapping[str, str] = field(default_factory=dict)  # after `select`: what the file calls each column

    def place(self, row: object) -> str:
        return f"{self.path}, {self.unit} {row}"

    def fault(self, row: object, problem: str) -> InputError:
        return InputError(f"{self.place(row)}: {problem}")

    def text(self, name: str) -> Any:
        """Empty where the cell, or the whole column, is missing."""
        return self.frame.reindex(columns=[name])[name].astype("string").fillna("").str.strip()

    def select(self, layout: Layout) -> "Table":
        """The layout's columns under our names, and the rows that have any of them."""
        header = [str(title).strip() for title in self.frame.columns]
        found = layout.find(header)
        if missing := [names[0] for names in layout.required if found.keys().isdisjoint(names)]:
            raise InputError(
                f"{self.path} has no column for {', '.join(missing)}. It needs {layout.needs}. "
                f"Its columns are {', '.join(header)[:300] or 'none'}"
            )
        others = {plain_name(title): title for at, title in enumerate(header) if at not in found.values()}
        for name in (name for name in layout.never_ignored if name not in found):
            typos = get_close_matches(plain_name(name), others, 1, NEARLY_THE_SAME)
            for near in [
                *typos,
                *(each for each in others if re.fullmatch(layout.never_ignored[name], each)),
            ]:
                raise InputError(f"{self.path}: is {others[near]} meant as {name}? Rename or delete it")
        for name in found.keys() & chain(*layout.required, layout.never_ignored):
            at = found[name]
            for twin, title in enumerate(map(without_copy_number, header)):
                if (
                    twin != at
                    and title == header[at]
                    and not self.frame.iloc[:, twin].equals(self.frame.iloc[:, at])
                ):
                    raise InputError(f"{self.path} has two different columns for {name}; delete one")
        frame = self.frame.iloc[:, list(found.values())].set_axis(list(found), axis=1)
        frame = frame.dropna(how="all") if frame.iloc[:, 0].hasnans else frame
        return replace(self, frame=frame, titles={name: header[at] for name, at in found.items()})
