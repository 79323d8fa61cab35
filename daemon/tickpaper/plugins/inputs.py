"""What the name of a model's input means: `[SYMBOL.]built_in` or `[SYMBOL.]NAME.column`."""

import math
import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from tickpaper.arrays import Array
from tickpaper.bars.aggregate import bar_bounds
from tickpaper.bars.bar import INTERVALS_NS, OPTIONAL_COLUMNS, PRICE_COLUMNS
from tickpaper.bars.features import BAR_FEATURE_NAMES, feature_table, required_columns, warm_up
from tickpaper.errors import InputError
from tickpaper.market.book_tensor import BOOK_COLUMNS, LEVEL_COLUMNS
from tickpaper.market.features import FEATURE_NAMES
from tickpaper.plugins.api import BarNeed
from tickpaper.plugins.features import InputNeed
from tickpaper.settings import FeatureSettings, ModelInputs, Settings
from tickpaper.validation import suggest

SYMBOL = re.compile(r"[A-Z0-9]{1,26}USDT")
MAX_WINDOW = 5000
Z_NAMES = tuple(f"z_{name}" for name in FEATURE_NAMES)
BAR_INPUTS = (*PRICE_COLUMNS, *BAR_FEATURE_NAMES)
BOOK_INPUTS = ("mid", *FEATURE_NAMES, *Z_NAMES, *BOOK_COLUMNS, *LEVEL_COLUMNS)


class Source(NamedTuple):
    """The inputs that come from one symbol's plug-in, or from its built-in features."""

    symbol: str | None  # None: the one being traded
    name: str  # of the plug-in, or ""
    feature: FeatureSettings | None
    columns: tuple[str, ...]
    places: list[int]  # in the model's row
    bars: BarNeed | None  # what one row reads; None on the book


def _split(name: str) -> tuple[str | None, str, str]:
    first, dot, rest = name.partition(".")
    symbol, name = (first, rest) if dot and SYMBOL.fullmatch(first) else (None, name)
    plugin, dot, column = name.partition(".")
    return (symbol, plugin, column) if dot else (symbol, "", name)


def resolve_inputs(
    names: Sequence[str], interval: str | None, window: int, features: Mapping[str, FeatureSettings]
) -> ModelInputs:
    """Checks each name, and keeps those of the config's `features` that are named."""
    if interval is not None and interval not in INTERVALS_NS:
        raise InputError(f"there is no bar interval {interval!r}; {suggest(interval, INTERVALS_NS)}")
    if not 1 <= window <= MAX_WINDOW:
        raise InputError(f"the window must be from 1 to {MAX_WINDOW} rows, not {window}")
    if not names or isinstance(names, str):
        raise InputError("the inputs must be a list of one name or more")
    used = {}
    for name in names:
        if names.count(name) > 1:
            raise InputError(f"the input {name!r} is listed more than once")
        _, plugin, column = _split(name)
        if (
            problem := _unknown_plugin(plugin, column, interval, features)
            if plugin
            else _unknown(column, interval)
        ):
            raise InputError(f"there is no input {name!r}: {problem}")
        if plugin:
            used[plugin] = features[plugin]
    return ModelInputs(tuple(names), interval, window, used)


def _unknown(column: str, interval: str | None) -> str | None:
    known, others = (BAR_INPUTS, BOOK_INPUTS) if interval else (BOOK_INPUTS, BAR_INPUTS)
    if column in known:
        return None
    if column in others:
        return (
            "it is of the book, so leave out the interval"
            if interval
            else "it is of bars, so set an interval"
        )
    mend = suggest(column, known)
    return mend if interval or mend.startswith("did") else "`tickpaper features` writes those that there are"


def _unknown_plugin(
    plugin: str, column: str, interval: str | None, features: Mapping[str, FeatureSettings]
) -> str | None:
    if plugin not in features:
        return f"the config has no [features.{plugin}]; {suggest(plugin, features)}"
    feature = features[plugin]
    if column not in feature.columns:
        return f"features.{plugin} has no such column; {suggest(column, feature.columns)}"
    return unfit_for(feature, interval)


def unfit_for(feature: FeatureSettings, interval: str | None) -> str | None:
    """Why rows at this interval cannot hold it, if they cannot."""
    if interval is None:
        return None
    if feature.interval is None:
        return f"it is of the book, and the rows are {interval} bars"
    if INTERVALS_NS[feature.interval] < INTERVALS_NS[interval]:
        return f"it is of {feature.interval} bars, which are shorter than the rows' {interval}"
    return None


def check_definitions(trained_with: Mapping[str, str], wanted: ModelInputs) -> None:
    for name, now in wanted.definitions.items():
        if (then := trained_with.get(name, now)) != now:
            raise InputError(
                f"features.{name} has changed since the model was trained: its code, class and parameters "
                f"hashed to {then[:12]}, and now to {now[:12]}. Put them back, or train again"
            )


def check_need(need: InputNeed | None, wanted: ModelInputs | None) -> None:
    """For an instance with a model that came after the config was loaded, such as a retrained one."""
    asked = (tuple(need.names), need.interval, need.window) if need else None
    given = (wanted.names, wanted.interval, wanted.window) if wanted else None
    if asked != given:
        raise InputError(f"its model takes {asked or 'the standard features'}, but its config says {given}")
    if need and wanted:
        check_definitions(need.definitions, wanted)


def sources_of(wanted: ModelInputs) -> list[Source]:
    groups: dict[tuple[str | None, str], dict[int, str]] = {}
    for place, name in enumerate(wanted.names):
        symbol, plugin, column = _split(name)
        groups.setdefault((symbol, plugin), {})[place] = column
    sources = []
    for (symbol, plugin), by_place in groups.items():
        feature, columns, need = wanted.features.get(plugin), tuple(by_place.values()), None
        if feature and feature.interval:
            need = BarNeed(feature.interval, feature.warm_up, feature.bar_columns)
        elif not feature and wanted.interval:
            computed = [name for name in columns if name not in PRICE_COLUMNS]
            optional = tuple(name for name in required_columns(computed) if name in OPTIONAL_COLUMNS)
            need = BarNeed(wanted.interval, warm_up(computed), optional)
        sources.append(Source(symbol, plugin, feature, columns, list(by_place), need))
    return sources


def input_symbols(settings: Settings) -> set[str]:
    """Those that a model's inputs name."""
    wanted = filter(None, (strategy.model_inputs for strategy in settings.strategies.values()))
    return {source.symbol for each in wanted for source in sources_of(each) if source.symbol}


def own_bars(wanted: ModelInputs) -> BarNeed | None:
    """The bars that a model on these inputs decides at, and how many it waits for."""
    if wanted.interval is None:
        return None
    needs = [source.bars for source in sources_of(wanted) if source.bars and source.symbol is None]
    longest = max((need.warm_up for need in needs if need.interval == wanted.interval), default=1)
    return BarNeed(wanted.interval, longest + wanted.window - 1)


def warm_up_bars(wanted: ModelInputs) -> int:
    """How many bars of the inputs' interval, of any symbol, go into one decision. 0 on the book."""
    if wanted.interval is None:
        return 0
    spans_ns = [
        (need.warm_up + (need.interval != wanted.interval)) * INTERVALS_NS[need.interval]
        for source in sources_of(wanted)
        if (need := source.bars)
    ]
    return math.ceil(max(spans_ns) / INTERVALS_NS[wanted.interval]) + wanted.window - 1


def built_in_table(bars: Array, columns: Sequence[str]) -> Array:
    """Each column is known from its own warm-up on."""
    table = np.empty((len(bars), len(columns)))
    for place, name in enumerate(columns):
        table[:, place] = bars[name] if name in PRICE_COLUMNS else feature_table(bars, (name,))[:, 0]
    return table


def matching_opens(open_ns: Array, interval: str, other: str) -> Array:
    """For each bar, the opening time of the latest bar of `other` that has closed with it or before."""
    if other == interval:
        return open_ns
    close_ns = bar_bounds(open_ns, interval)[1]
    return bar_bounds(bar_bounds(close_ns, other)[0] - 1, other)[0]


def rows_at(known_ns: Array, values: Array, wanted_ns: Array) -> Array:
    """NaN where there is no row of exactly that time."""
    if not len(known_ns):
        return np.full((len(wanted_ns), values.shape[1]), np.nan)
    rows = np.minimum(known_ns.searchsorted(wanted_ns), len(known_ns) - 1)
    return np.where((known_ns[rows] == wanted_ns)[:, None], values[rows], np.nan)
