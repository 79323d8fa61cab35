"""A table as it was saved, and which of its columns is which."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from tickpaper.errors import InputError
from tickpaper.input_limits import SizeLimit

TIMES = ("moment", "time", "date", "close_time", "index")  # our names for a row's time, best first
# What a title may say beside the name. `times` and `numbers` act on it.
ZONE = re.compile(r"(?i:UTC|GMT) ?([-+]\d\d?)(?::?(\d\d))?|[(\[]([A-Z]\w+/[\w/-]+|(?!USDT)[A-Z]{1,3}T)[)\]]")
UNIT = re.compile(r"%|(?<![a-z])(?:pct|percent|bps|fraction)(?![a-z])", re.IGNORECASE)
NEARLY_THE_SAME = 0.8
_NUMBER_OR_TIME = re.compile(r"\s*-?\d[-+\d.,:/\seETZ]*")


def plain_name(title: object) -> str:
    """Without case, spaces, punctuation, zone or unit."""
    return re.sub(r"[\W_]", "", UNIT.sub("", ZONE.sub("", str(title))).lower())


def without_copy_number(title: str) -> str:
    """pandas makes `Close.1` of a second `Close`."""
    return re.sub(r"\.\d+$", "", title)


@dataclass(frozen=True)
class Layout:
    """What one kind of table holds."""

    spellings: Mapping[str, str]  # by our name: patterns of plain names, best first, between spaces
    required: Sequence[str]  # any of TIMES will do for "time"
    needs: str  # the same, for the user
    limit: SizeLimit
    # Optional columns whose loss would change a result unseen, each with a pattern of its near misses.
    never_ignored: Mapping[str, str] = field(default_factory=dict)
    numbers: Sequence[str] = ()  # of long tables: columns that need not be kept as they were written

    def find(self, header: Iterable[object]) -> dict[str, int]:
        """Our name to its position, for those that the header has."""
        names = [plain_name(title) for title in header]
        found: dict[str, int] = {}
        for ours, patterns in self.spellings.items():
            matches = (
                at for each in patterns.split() for at, name in enumerate(names) if re.fullmatch(each, name)
            )
            if (at := next(matches, None)) is not None:
                found[ours] = at
        return found

    def numbers_in(self, header: Sequence[str]) -> list[int]:
        titles = [without_copy_number(title.strip()) for title in header]
        ours = {titles[at] for name, at in self.find(header).items() if name in self.numbers}
        return [at for at, title in enumerate(titles) if title in ours]

    def first_row(self, rows: Sequence[Sequence[str]]) -> tuple[int, bool]:
        """Where the table starts, and whether that is a header: the row that names most of its columns."""
        words = ([cell for cell in row if not cell[:1].isdigit()] for row in rows)
        named = [len(self.find(row)) if len(row) > 1 else 0 for row in words]
        if max(named) > 1:
            return named.index(max(named)), True
        for at, row in enumerate(rows):
            if sum(map(bool, map(_NUMBER_OR_TIME.fullmatch, row))) >= len(self.required):
                under_unknown_titles = at > 0 and sum(map(bool, rows[at - 1])) >= len(self.required)
                return at - under_unknown_titles, under_unknown_titles
        return max(range(len(rows)), key=lambda at: len(rows[at]) > 1), True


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
        present = found.keys() | ({"time"} if found.keys() & TIMES else set())
        if missing := [name for name in layout.required if name not in present]:
            raise InputError(
                f"{self.path} has no column for {', '.join(missing)}. It needs {layout.needs}. "
                f"Its columns are {', '.join(header)[:300] or 'none'}"
            )
        self._refuse_near_misses(layout, header, found)
        self._refuse_twins(
            header,
            {name: found[name] for name in found.keys() & {*TIMES, *layout.required, *layout.never_ignored}},
        )
        frame = self.frame.iloc[:, list(found.values())].set_axis(list(found), axis=1)
        frame = frame.dropna(how="all") if frame.iloc[:, 0].hasnans else frame
        return replace(self, frame=frame, titles={name: header[at] for name, at in found.items()})

    def _refuse_near_misses(self, layout: Layout, header: list[str], found: dict[str, int]) -> None:
        others = {plain_name(title): title for at, title in enumerate(header) if at not in found.values()}
        for name, pattern in layout.never_ignored.items():
            near = get_close_matches(plain_name(name), others, 1, NEARLY_THE_SAME)
            near += filter(re.compile(pattern).fullmatch, others)
            if near and name not in found:
                raise InputError(f"{self.path}: is {others[near[0]]} meant as {name}? Rename or delete it")

    def _refuse_twins(self, header: list[str], found: dict[str, int]) -> None:
        for name, at in found.items():
            twins = [twin for twin, title in enumerate(header) if without_copy_number(title) == header[at]]
            if any(
                not self.frame.iloc[:, twin].equals(self.frame.iloc[:, at]) for twin in twins if twin != at
            ):
                raise InputError(f"{self.path} has two different columns for {name}; delete one")
