"""Brings one model in one symbol its inputs, and says when it is to decide."""

from typing import Protocol

import numpy as np

from tickpaper.arrays import Array
from tickpaper.bars.bar import INTERVALS_NS, bar_close_ns
from tickpaper.engine.features import FeatureError
from tickpaper.engine.input_rows import BarRows, BookRows, Everyone, RowsCache
from tickpaper.plugins.features import ModelStrategy
from tickpaper.plugins.inputs import own_bars, sources_of
from tickpaper.settings import ModelInputs


class Decider(Protocol):
    def on_bar(self, bars: Array) -> None: ...

    def on_unusable_bars(self, reason: str) -> None: ...

    def refuse(self, cause: str, detail: str) -> None: ...


class ModelFeed:
    """Owns the wait for a bar of another symbol or interval, which may come a moment after its own."""

    def __init__(self, wanted: ModelInputs, symbol: str, everyone: Everyone, trader: Decider) -> None:
        self.symbols = {source.symbol or symbol for source in sources_of(wanted)}
        self._wanted, self._trader, self._own = wanted, trader, everyone[symbol]
        self._need = own_bars(wanted)
        self._source = (BarRows if self._need else BookRows)(wanted, symbol, everyone)
        self._rows: Array | None = None
        self._awaited_ns = 0

    def connect(self, strategy: object) -> None:
        """Another instance, as with a new model, goes on with the same rows."""
        if isinstance(strategy, ModelStrategy):
            strategy.connect(self._read)

    def is_ready(self, bars: Array) -> bool:
        """At a bar of its own. A model that cannot be fed goes flat."""
        assert isinstance(self._source, BarRows)
        open_ns = bars["open_ns"][-self._wanted.window :]
        if self._awaited_ns not in (0, open_ns[-1]):
            self._give_up()
        self._awaited_ns = 0
        try:
            self._rows = rows = self._source.at(open_ns)
        except FeatureError as error:
            self._trader.refuse("feature_failed", str(error))
            self._trader.on_unusable_bars("a feature failed")
            return False
        if rows is None:
            self._awaited_ns = int(open_ns[-1])
            return False
        if not (known := np.isfinite(rows)).all():
            self._trader.on_unusable_bars(f"{self._wanted.names[known.all(axis=0).argmin()]} is missing")
            return False
        return True

    def on_other_bar(self, now_ns: int) -> None:
        if not self._awaited_ns or self._need is None:
            return
        interval, bars = self._need.interval, self._own.closed_bars(self._need)
        is_stale = now_ns > bar_close_ns(self._awaited_ns, interval) + INTERVALS_NS[interval] // 2
        if is_stale or bars is None or bars["open_ns"][-1] != self._awaited_ns:
            self._give_up()
        else:
            window = bars[-self._need.warm_up :]
            window.flags.writeable = False
            self._trader.on_bar(window)

    def save(self) -> RowsCache:
        recent = self._source.recent if isinstance(self._source, BookRows) else np.empty(0)
        return RowsCache(recent, self._awaited_ns)

    def restore(self, saved: RowsCache) -> None:
        self._awaited_ns = saved.awaited_ns
        if isinstance(self._source, BookRows):
            self._source.restore(saved.recent)

    def _give_up(self) -> None:
        self._awaited_ns = 0
        self._trader.on_unusable_bars("a bar that its inputs need did not come")

    def _read(self) -> Array | None:
        if isinstance(self._source, BarRows):
            return self._rows
        try:
            return self._source.advance()
        except FeatureError as error:
            self._trader.refuse("feature_failed", str(error))
            return None
