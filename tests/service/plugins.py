"""Strategies that the tests load as a user's own, by `file.py:Class`."""

import json
import os
import time
from pathlib import Path

import tickpaper
from tickpaper import Signal
from tickpaper.bars import OPTIONAL_COLUMNS


class Raises(tickpaper.Strategy):
    """Buys, and raises once it holds something."""

    class State(tickpaper.State):
        holding: bool = False

    def on_fill(self, fill):
        self.state.holding = True

    def on_book(self, market):
        if self.state.holding:
            raise ZeroDivisionError("a slip of the author's")
        return Signal(1.0)


class FromModel(tickpaper.Strategy):
    """Its model is a file with the exposure in it."""

    class Params(tickpaper.Params, frozen=True):
        model: Path

    def setup(self):
        self.signal = Signal(float(self.params.model.read_text()))

    def on_book(self, market):
        return self.signal


class Says(tickpaper.Strategy):
    class Params(tickpaper.Params, frozen=True):
        reason: str

    def on_book(self, market):
        return Signal(1.0, reason=self.params.reason)

    def health(self):
        return {"log_loss": 0.9, "prior_log_loss": 1.1, self.params.reason: 1.0}


class Stalls(tickpaper.Strategy):
    """Holds up the engine for as long as the file named by STALL_FILE is there."""

    def on_book(self, market):
        while Path(os.environ.get("STALL_FILE", "/nonexistent")).exists():
            time.sleep(0.02)


class Half(tickpaper.Gate):
    def verdict(self):
        return 0.5, "always half"


class Echo(tickpaper.Strategy):
    """Gives the bars that it saw as its reason."""

    bars = tickpaper.BarNeed("1m", 5)

    def on_bar(self, market, bars):
        return Signal(
            1.0, reason=json.dumps(bars[["open_ns", "open", "high", "low", "close", "volume"]].tolist())
        )


class EchoAll(tickpaper.Strategy):
    """Gives every column of the latest bar as its reason."""

    bars = tickpaper.BarNeed("1m", 1, OPTIONAL_COLUMNS)

    def on_bar(self, market, bars):
        return Signal(0.0, reason=json.dumps(dict(zip(bars.dtype.names, bars[-1].tolist(), strict=True))))


class Quoter(tickpaper.Strategy):
    every_s = 0.1

    def on_timer(self, market):
        size = 300 / market.mid
        lean = self.position.qty / size
        return tickpaper.Quotes(
            bids=[(market.bid * (1 - level / 20_000), size) for level in range(3) if lean + level < 3],
            asks=[(market.ask * (1 + level / 20_000), size) for level in range(3) if level - lean < 3],
        )


class Rotates(tickpaper.Portfolio):
    every_s = 0.4

    class State(tickpaper.State):
        turns: int = 0

    def on_timer(self):
        self.state.turns += 1
        return {symbol: (self.state.turns + place) % 3 - 1 for place, symbol in enumerate(self.markets)}
