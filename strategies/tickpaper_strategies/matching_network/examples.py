"""Candles as labelled examples."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from tickpaper import Array, InputError
from tickpaper.bars import empty_bars, feature_table, missing_columns, orient
from tickpaper.datasets import Candles
from tickpaper.training import Job
from tickpaper_strategies.matching_network.design import View
from tickpaper_strategies.matching_network.patterns import label_bars

_EXAMPLE = np.dtype(
    [
        (name, "i8")
        for name in ("row", "symbol", "open_ns", "time_ns", "known_ns", "setup", "direction", "label")
    ]
)
WALK_STEPS_PER_BAR = 15


@dataclass(frozen=True)
class Examples:
    """One for each bar that can be seen whole, in order of time.

    Each is made at `time_ns`, its bar's close, and its label is known at `known_ns`.
    """

    view: View
    symbols: tuple[str, ...]
    table: Array  # the features of every bar, one symbol after another
    rows: Array

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, chosen: Array | slice) -> "Examples":
        return replace(self, rows=self.rows[chosen])

    def labelled(self) -> "Examples":
        return self[self.rows["label"] >= 0]

    def spread(self, most: int) -> "Examples":
        """No more than `most`, evenly spaced."""
        return self[:: -(-len(self) // most)]

    def followed_by(self, later: "Examples") -> "Examples":
        return replace(self, rows=np.concatenate([self.rows, later.rows]))

    def names(self) -> list[str]:
        """As a chart would show them: by symbol, and by when the bar opened."""
        opens = np.datetime_as_string(self.rows["open_ns"].astype("M8[ns]"), "m")
        return [
            f"{self.symbols[symbol]} {at}Z" for symbol, at in zip(self.rows["symbol"], opens, strict=True)
        ]

    def windows(self) -> Array:
        """[examples, bars, features], each turned so that its direction is up."""
        bars = self.rows["row"][:, None] + np.arange(1 - self.view.window, 1)
        return orient(self.table[bars], self.view.features, self.rows["direction"][:, None])


def make_examples(all_candles: Sequence[Candles], view: View, job: Job) -> Examples:
    tables: list[Array] = []
    parts = []
    for number, candles in enumerate(all_candles):
        if missing := missing_columns(candles.bars, view.features):
            raise InputError(
                f"the model needs {', '.join(missing)}, which the candles of {candles.symbol} lack"
            )
        if len(candles.bars) < view.warm_up:
            raise InputError(
                f"{candles.symbol} has {len(candles.bars):,} {candles.interval} bars, "
                f"and the model needs {view.warm_up} to warm up; give more candles"
            )
        table = feature_table(candles.bars, view.features)
        rows = np.zeros(len(table), _EXAMPLE)
        rows["row"], rows["symbol"] = np.arange(len(table)) + sum(map(len, tables)), number
        rows["open_ns"], rows["time_ns"] = candles.bars["open_ns"], candles.close_ns
        rows["known_ns"] = candles.close_ns.take(np.arange(len(table)) + view.horizon_bars, mode="clip")
        rows["setup"], rows["direction"], rows["label"] = label_bars(candles.bars, view.horizon_bars)
        known = np.isfinite(table[view.warm_up - view.window :]).all(axis=1)
        whole = sliding_window_view(known, view.window).all(axis=1)
        if not whole.all():
            job.warn(
                f"{candles.symbol}: left out {np.sum(~whole):,} bars whose features have a missing input"
            )
        tables.append(table)
        parts.append(rows[view.warm_up - 1 :][whole])
    rows = np.concatenate(parts)
    symbols = tuple(candles.symbol for candles in all_candles)
    return Examples(view, symbols, np.concatenate(tables), rows[np.argsort(rows["time_ns"], kind="stable")])


def random_walk(like: Candles, count: int, seed: int = 0) -> Candles:
    """Bars with nothing to predict: Gaussian steps of the same volatility, and all else drawn at random."""
    random = np.random.default_rng(seed)
    volatility = np.diff(np.log(like.bars["close"])).std() / np.sqrt(WALK_STEPS_PER_BAR)
    path = np.exp(random.normal(0, volatility, count * WALK_STEPS_PER_BAR + 1).cumsum())
    steps = sliding_window_view(path, WALK_STEPS_PER_BAR + 1)[::WALK_STEPS_PER_BAR]
    bars = empty_bars(count)
    bars[:] = random.choice(like.bars, count)
    bars["open"], bars["close"] = steps[:, 0], steps[:, -1]
    bars["high"], bars["low"] = steps.max(axis=1), steps.min(axis=1)
    length_ns = like.close_ns[0] - like.bars["open_ns"][0]
    bars["open_ns"] = np.arange(count) * length_ns
    return Candles("random walk", like.interval, bars, bars["open_ns"] + length_ns, like.funding[:0])
