"""The strategies that are timed. peers/offline.py has the same rules for the peers."""

import numpy as np

import tickpaper

LONG, SHORT = tickpaper.Signal(1.0), tickpaper.Signal(-1.0)


class CrossTable(tickpaper.TableStrategy):
    bars = tickpaper.BarNeed("1m", 200)

    def signals(self, frame):
        return np.sign(frame.close.rolling(50).mean() - frame.close.rolling(200).mean())


class HourlyCrossTable(CrossTable):
    bars = tickpaper.BarNeed("1h", 200)


class CrossHook(tickpaper.Strategy):
    """With running sums, since the peer's hook too only looks its averages up."""

    bars = tickpaper.BarNeed("1m", 201)

    class State(tickpaper.State):
        fast: float = 0.0
        slow: float = 0.0

    def on_bar(self, market, bars):
        state, closes = self.state, bars["close"]
        if state.slow:
            state.fast += closes.item(-1) - closes.item(-51)
            state.slow += closes.item(-1) - closes.item(0)
        else:
            state.fast, state.slow = float(closes[-50:].sum()), float(closes[1:].sum())
        return LONG if 4 * state.fast > state.slow else SHORT


class MinuteCross(tickpaper.Strategy):
    bars = tickpaper.BarNeed("1m", 20)

    def on_bar(self, market, bars):
        closes = bars["close"]
        return LONG if closes[-5:].mean() > closes.mean() else SHORT


class Ladder(tickpaper.Strategy):
    """Five quotes on each side, 10 USDT apart."""

    every_s = 1

    def on_timer(self, market):
        centre, steps = round(market.mid / 10) * 10, range(10, 60, 10)
        return tickpaper.Quotes(
            [(centre - step, 0.002) for step in steps], [(centre + step, 0.002) for step in steps]
        )
