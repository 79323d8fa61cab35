"""From `--vary` options to the combinations of values to try."""

import math
import re
import tomllib
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from random import Random
from typing import Any

from tickpaper.errors import InputError
from tickpaper.input_limits import check_nesting

MAX_VARIANTS = 10_000
DRAWS_PER_VARIANT = 20  # a small space runs out of new combinations

Key = tuple[str, ...]
Combination = dict[Key, Any]

_NUMBER = r"[-+]?\d+(?:\.\d+)?(?:[eE][-+]?\d+)?"
_RANGE = re.compile(rf"(log:)?({_NUMBER})\.\.({_NUMBER})")


@dataclass(frozen=True)
class Range:
    low: float
    high: float
    logarithmic: bool
    whole: bool

    def draw(self, random: Random) -> float:
        if self.logarithmic:
            value = math.exp(random.uniform(math.log(self.low), math.log(self.high)))
        elif self.whole:
            return random.randint(int(self.low), int(self.high))
        else:
            value = random.uniform(self.low, self.high)
        # Four digits are easy to copy into a config.
        return round(value) if self.whole else min(max(float(f"{value:.4g}"), self.low), self.high)


Axes = dict[Key, list[Any] | Range]


def read_axes(options: Sequence[str]) -> Axes:
    axes: Axes = {}
    for option in options:
        check_nesting("--vary", option)
        name, _, text = (part.strip() for part in option.partition("="))
        if not text.strip(", "):
            raise InputError(f"--vary {option} has no values; write --vary {name or 'KEY'}=A,B,C")
        if (key := _read_key(name)) in axes:
            raise InputError(f"--vary names {name} twice; give all of its values in one")
        axes[key] = _read_range(name, found) if (found := _RANGE.fullmatch(text)) else _read_values(text)
    return axes


def combinations(axes: Axes, draws: int | None, seed: int) -> list[Combination]:
    """The whole grid, or `draws` different ones at random. More draws start with the same ones."""
    if draws is not None:
        return _drawn(axes, draws, Random(seed))
    lists = []
    for key, values in axes.items():
        if isinstance(values, Range):
            raise InputError(f"--vary {'.'.join(key)} is a range, which needs --random N; or list its values")
        lists.append(values)
    check_count(math.prod(map(len, lists)))
    return [dict(zip(axes, values, strict=True)) for values in product(*lists)]


def check_count(count: int) -> None:
    if count > MAX_VARIANTS:
        raise InputError(f"that makes {count:,} variants, and the limit is {MAX_VARIANTS:,}; try --random N")


def _drawn(axes: Axes, draws: int, random: Random) -> list[Combination]:
    check_count(draws)
    found: dict[str, Combination] = {}
    for _ in range(draws * DRAWS_PER_VARIANT):
        drawn = {
            key: values.draw(random) if isinstance(values, Range) else random.choice(values)
            for key, values in axes.items()
        }
        found.setdefault(repr(drawn), drawn)
        if len(found) == draws:
            break
    return list(found.values())


def _read_key(name: str) -> Key:
    try:
        table: Any = tomllib.loads(f"{name} = 0")
    except ValueError:
        raise InputError(f"--vary: {name!r} is not a config key, such as broker.latency_ms") from None
    key: Key = ()
    while isinstance(table, dict) and table:
        part, table = next(iter(table.items()))
        key += (part,)
    if not key:
        raise InputError(f"--vary: {name!r} is not a config key, such as broker.latency_ms")
    return key


def _read_range(name: str, found: re.Match[str]) -> Range:
    logarithmic, low, high = bool(found[1]), float(found[2]), float(found[3])
    if not -math.inf < low < high < math.inf or (logarithmic and low <= 0):
        raise InputError(
            f"--vary {name}={found[0]}: a range runs from low to high, and a log range is above 0"
        )
    return Range(low, high, logarithmic, all(end.lstrip("+-").isdigit() for end in found.group(2, 3)))


def _read_values(text: str) -> list[Any]:
    """TOML values, between commas. A bare word is text."""
    try:
        return list(tomllib.loads(f"values = [{text}]")["values"])
    except ValueError:
        words = [word.strip() for word in text.split(",") if word.strip()]
        return [value for word in words for value in _read_values(word)] if "," in text else words
