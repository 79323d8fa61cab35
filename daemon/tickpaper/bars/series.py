"""The closed bars of one symbol and interval: each once, in order, and none left out that Bybit has."""

import math
from collections.abc import Iterable

import numpy as np
from msgspec import Struct, field

from tickpaper.arrays import Array
from tickpaper.bars.bar import BAR, OPTIONAL_COLUMNS, REST_COLUMNS, bar_close_ns, empty_bars
from tickpaper.bars.from_trades import BarBuilder, Tally
from tickpaper.events import Kline


def series_name(interval: str, columns: Iterable[str]) -> str:
    """Those who need REST's columns have a series apart, so that nobody else waits for them."""
    return " ".join([interval, *sorted(REST_COLUMNS.intersection(columns))]) if columns else interval


class BarSeries(Struct):
    builder: BarBuilder
    rest_columns: list[str]
    keep: int = 0
    bars: Array = field(default_factory=lambda: empty_bars(0))
    waiting: Array = field(default_factory=lambda: empty_bars(0))  # live bars, until history has come
    has_klines: bool = False  # then trades supply only what klines lack
    wants_history: bool = True

    @property
    def next_close_ns(self) -> int:
        """When the bar after the latest will close, or 0 if there is none yet."""
        if not len(self.bars):
            return 0
        interval = self.builder.interval
        return bar_close_ns(bar_close_ns(int(self.bars["open_ns"][-1]), interval), interval)

    def require(self, keep: int) -> None:
        self.wants_history |= keep > self.keep
        self.keep = keep

    def window(self, count: int) -> Array:
        window = self.bars[-count:]
        window.flags.writeable = False
        return window

    def append(self, bar: Array) -> bool:
        """False for a bar that is not later than the last."""
        if len(self.bars) and bar["open_ns"][0] <= self.bars["open_ns"][-1]:
            return False
        # Joined as bytes: numpy compares the dtypes field by field, which costs far more than the copy.
        kept = self.bars[max(len(self.bars) + 1 - self.keep, 0) :]
        self.bars = np.frombuffer(kept.tobytes() + bar.tobytes(), BAR)
        return True

    def take_carried(self, bars: Array) -> bool:
        """Returns whether they were of use: a replay that starts at a later tape file has none of its own."""
        wanted = len(self.bars) < min(len(bars), self.keep)
        if wanted:
            self.bars = bars[-self.keep :]
        return wanted

    def take_built(self) -> list[Array]:
        """The bars that trades have completed, unless klines supply them."""
        builder = self.builder
        if self.has_klines:
            builder.forget_all_but_latest()  # its kline may still be on the way
            return []
        return [self.from_tally(tally, builder.hears_liquidations) for tally in builder.take_finished()]

    def expect_klines(self) -> None:
        self.has_klines = True

    def from_tally(self, tally: Tally, with_liquidations: bool) -> Array:
        bar = empty_bars(1)
        names = ["open_ns", "open", "high", "low", "close", "volume", "taker_buy_volume"]
        if with_liquidations:
            names += ["long_liquidations", "short_liquidations"]
        for name in names:
            bar[name] = getattr(tally, name)
        return bar

    def from_kline(self, kline: Kline, with_liquidations: bool) -> Array:
        builder = self.builder
        seen = [
            tally
            for tally in (*builder.finished, builder.current)
            if tally and tally.open_ns == kline.open_ns
        ]
        bar = self.from_tally(seen[0], with_liquidations) if seen and seen[0].whole else empty_bars(1)
        for name in ("open_ns", "open", "high", "low", "close", "volume"):
            bar[name] = getattr(kline, name)
        return bar

    def must_wait(self, bar: Array) -> bool:
        """Whether a live bar can only be used once history has filled in around it."""
        open_ns = int(bar["open_ns"][0])
        close_ns = bar_close_ns(open_ns, self.builder.interval)
        if close_ns < self.next_close_ns or open_ns in self.waiting["open_ns"]:
            return bool(len(self.waiting))  # a repeat
        if len(self.waiting) or self.rest_columns or (len(self.bars) and close_ns != self.next_close_ns):
            self.waiting = np.concatenate([self.waiting, bar])[-self.keep :]
            for name in self.rest_columns:
                self.waiting[name] = math.nan  # the ticker's value is not the one that history will hold
            self.wants_history = True
            return True
        return False

    def merge_history(self, history: Array, until_ns: int) -> bool:
        """Take in backfilled bars. Returns whether the latest bar is now a live one that was waiting."""
        interval = self.builder.interval
        covered = np.array(
            [bar_close_ns(at, interval) <= until_ns for at in self.waiting["open_ns"].tolist()], bool
        )
        released, self.waiting = self.waiting[covered], self.waiting[~covered]
        by_time = {int(bar["open_ns"]): bar.copy() for bar in np.concatenate([self.bars, released])}
        for bar in history:
            known = by_time.setdefault(int(bar["open_ns"]), bar.copy())
            for name in OPTIONAL_COLUMNS:
                if not math.isnan(bar[name]):
                    known[name] = bar[name]
        self.bars = np.array([by_time[at] for at in sorted(by_time)[-self.keep :]], BAR)
        self.wants_history = bool(len(self.waiting))
        return bool(
            len(released) and not len(self.waiting) and released["open_ns"][-1] == self.bars["open_ns"][-1]
        )
