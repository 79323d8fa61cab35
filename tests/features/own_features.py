"""Loaded as a user's own file."""

import json

import numpy as np
import pandas as pd

import tickpaper


class Flow(tickpaper.BookFeatures):
    names = ("move", "count")

    class Params(tickpaper.Params, frozen=True):
        fails_at: int = 0

    class State(tickpaper.State):
        average: float = 0.0
        count: int = 0

    def on_book(self, market):
        state = self.state
        state.count += 1
        assert state.count != self.params.fails_at
        state.average += (market.mid - state.average) / 20 if state.average else market.mid
        return (market.mid / state.average - 1) * 1e4, state.count

    def on_gap(self):
        self.state.average = 0.0


class Shape(tickpaper.BarFeatures):
    class Params(tickpaper.Params, frozen=True):
        interval: str = "1h"
        bars: int = 10

    def setup(self):
        self.bars = tickpaper.BarNeed(self.params.interval, self.params.bars)

    def table(self, frame):
        mean = frame.close.rolling(self.params.bars).mean()
        return pd.DataFrame(
            {"stretch": (frame.close / mean - 1) * 100, "range": np.log(frame.high / frame.low)}
        )


class Echo(tickpaper.ModelStrategy):
    """Gives the rows that it was fed as its reason, in a signal that is always new."""

    class Params(tickpaper.Params, frozen=True):
        inputs: list[str]
        interval: str | None = None
        window: int = 1

    class State(tickpaper.State):
        exposure: float = 1e-9

    def setup(self):
        self.input_need = tickpaper.InputNeed(self.params.inputs, self.params.interval, self.params.window)

    def on_inputs(self, market, rows):
        self.state.exposure *= -1
        return tickpaper.Signal(self.state.exposure, reason=json.dumps(rows.tolist()))


class Momentum(tickpaper.TableStrategy):
    bars = tickpaper.BarNeed("1m", 3)

    def signals(self, frame):
        return 0.5 + frame.close.pct_change(2)
