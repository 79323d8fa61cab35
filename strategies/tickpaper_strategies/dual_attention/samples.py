"""Candles as labelled rows: the inputs at each close, and what came after it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from tickpaper import Array, InputError
from tickpaper.bars import missing_columns
from tickpaper.datasets import Candles
from tickpaper.training import Job
from tickpaper_strategies.dual_attention.segments import coming_trends
from tickpaper_strategies.dual_attention.windows import BPS, Inputs, Windows


class Samples(NamedTuple):
    """By symbol, then by time."""

    features: Array
    segments: Array
    scale_bps: Array
    returns_bps: Array  # [row, horizon]
    trend: Array  # [row, 2]: bps a bar, and bars
    symbol: Array
    bar: Array  # its place in the symbol's candles
    time_ns: Array
    known_ns: Array

    @property
    def inputs(self) -> Inputs:
        return Inputs(self.features, self.segments, self.scale_bps)

    @property
    def continues(self) -> Array:
        """Whether the next row is the next bar of the same symbol."""
        return np.append((np.diff(self.bar) == 1) & (self.symbol[1:] == self.symbol[:-1]), False)

    def take(self, rows: Array) -> "Samples":
        return Samples(*(column[rows] for column in self))


def make_samples(series: Sequence[Candles], windows: Windows, job: Job) -> Samples:
    ahead = max(windows.layout.horizon, windows.layout.trend_bars)
    need = f"a scored forecast needs {windows.warm_up} bars up to it and {ahead} after it"
    parts, short = [], []
    for candles in series:
        if missing := missing_columns(candles.bars, windows.features):
            raise InputError(
                f"the candles of {candles.symbol} have no {missing[0]}, which the model's features need; "
                "give candles that have it, or train with --set features=[...] that do without"
            )
        if len(candles.bars) < windows.warm_up + ahead:
            short.append(f"{candles.symbol} has {len(candles.bars):,} bars of {windows.interval}")
        else:
            parts.append(_of_symbol(candles, windows, ahead, job))
    if not any(len(part.bar) for part in parts):
        found = "; ".join(short) or "every window holds an unknown value"
        raise InputError(f"too little data: {found}, and {need}; give more candles")
    if short:
        job.warn(f"left out: {'; '.join(short)}, and {need}")
    return Samples(*map(np.concatenate, zip(*parts, strict=True)))


def _of_symbol(candles: Candles, windows: Windows, ahead: int, job: Job) -> Samples:
    layout, past = windows.layout, candles.bars[:-ahead]
    now = np.arange(windows.warm_up - 1, len(past))
    inputs = windows.empty(len(now))
    windows.fill(past, inputs)
    log_bps = np.log(candles.bars["close"]) * BPS
    tolerances = layout.tolerance * np.abs(inputs.scale_bps[:, 0], dtype=float)
    samples = Samples(
        *inputs,
        returns_bps=sliding_window_view(np.diff(log_bps), layout.horizon)[now],
        trend=coming_trends(log_bps, now, tolerances, layout.trend_bars),
        symbol=np.full(len(now), candles.symbol),
        bar=now,
        time_ns=candles.close_ns[now],
        known_ns=candles.close_ns[now + ahead],
    )
    usable = np.asarray(np.isfinite(inputs.features).all(axis=(1, 2)))
    for column in windows.columns:  # the engine gives a strategy no such window either
        usable &= ~sliding_window_view(np.isnan(past[column]), windows.warm_up).any(axis=1)
    if usable.all():
        return samples
    job.warn(
        f"{candles.symbol}: {np.count_nonzero(~usable):,} windows hold an unknown value and are left out"
    )
    return samples.take(usable)
