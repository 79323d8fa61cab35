"""Strategies that keep an answer for a random while, and then give another of any sort."""

import random

import numpy as np
import pandas as pd

import tickpaper
from tickpaper import Quotes, Signal


def draw_answer(draw, price, reach):
    """`reach` is the usual distance of an exit, as a share of the price."""
    side, sort = draw.choice([-1, -0.5, 0, 0.5, 1]), draw.random()
    if sort < 0.15:
        return None
    if sort < 0.25:
        steps = [reach * draw.uniform(0.02, 1) for _ in range(3)]
        return Quotes(
            [(price * (1 - s), 200 / price) for s in steps], [(price * (1 + s), 200 / price) for s in steps]
        )
    if sort < 0.28:
        return Signal(7.0)
    away = [np.sign(side) * price * reach * draw.uniform(0.2, 2) for _ in range(3)]
    terms = {
        "stop_price": price - away[0],
        "take_profit_price": price + away[1],
        "trailing_distance": abs(away[2]),
    }
    terms = {name: float(value) for name, value in terms.items() if side and draw.random() < 0.25}
    return Signal(side, expires_after_s=draw.choice([None, None, 3, 30, 200, 5000]), **terms)


class Moody(tickpaper.Strategy):
    class Params(tickpaper.Params, frozen=True):
        seed: int
        interval: str = "1m"
        columns: tuple[str, ...] = ()
        patience: int = 40
        reach: float = 0.01
        every_s: float = 1

    def setup(self):
        self.draw = random.Random(f"{self.params.seed} {self.instrument.symbol}")
        self.answer, self.left, self.mood, self.seen = None, 0, 0, 0.0
        if self.params.seed // 2 % 2:  # without it, equity is sampled in another way
            self.health = lambda: {"seen": self.seen, "left": self.left}

    def look(self, market):
        """So that all that it can see of a book counts."""
        ticker = market.ticker
        self.seen += (
            market.features.sum() + market.normalised.sum() + market.last_price + market.mark + market.warm
        )
        self.seen += ticker.index + ticker.open_interest + market.time_ns % 1000 + market.asks.sum()
        self.seen += self.equity + self.now_ns % 1000 + len(self.orders)
        self.left += int(self.seen * 1000) % 2
        self.left -= self.draw.random() < 0.5

    def decide(self, market):
        draw = self.draw
        if (left := self.left) <= 0:
            self.answer, self.mood = draw_answer(draw, market.mid, self.params.reach), draw.random()
            left = draw.randrange(self.params.patience)
        self.left = left - 1
        if draw.random() < 0.002:
            self.report("mood", str(market.time_ns))
        if draw.random() < 0.0002:
            raise ValueError("enough")
        if self.mood < 0.15 and draw.random() < 0.3:
            return None
        if self.mood > 0.8 and isinstance(self.answer, Signal):
            seen = (
                market.bid,
                market.asks[0, 0],
                market.mark,
                market.annual_volatility,
                self.equity,
                self.position,
            )
            return Signal(
                **{name: getattr(self.answer, name) for name in Signal.__struct_fields__}
                | {"reason": str(seen)}
            )
        return self.answer


class OnBars(Moody):
    def setup(self):
        super().setup()
        self.bars = tickpaper.BarNeed(self.params.interval, 1 + self.params.seed % 7, self.params.columns)

    def on_bar(self, market, bars):
        assert bars.tobytes() == self.closed_bars().tobytes() and bars["open_ns"][-1] < self.now_ns
        self.left += (
            int(bars["close"].sum() * 1000 + np.nansum(bars["volume"])) % 2
        )  # so that each bar counts
        self.left -= self.draw.random() < 0.5
        self.seen += np.nansum(bars.tolist()[-1][1:])
        return self.decide(market)


class OnTwoIntervals(OnBars):
    def setup(self):
        super().setup()
        self.bars = (self.bars, tickpaper.BarNeed("1h", 2, self.params.columns))

    def on_bar(self, market, bars):
        self.left += int(self.closed_bars("1h")["close"].sum() * 1000) % 3 - 1
        return super().on_bar(market, bars)


class OnBooks(Moody):
    price_only = True

    def on_book(self, market):
        return self.decide(market)


class OnEachBook(Moody):
    def on_book(self, market):
        self.look(market)
        return self.decide(market)


class OnTimer(Moody):
    def setup(self):
        super().setup()
        self.every_s = self.params.every_s

    def on_timer(self, market):
        self.look(market)
        return self.decide(market)


class Table(tickpaper.TableStrategy):
    class Params(tickpaper.Params, frozen=True):
        seed: int
        interval: str = "1m"

    def setup(self):
        self.bars = tickpaper.BarNeed(self.params.interval, 3)

    def signals(self, frame):
        spell = (frame.index.asi8 // (1_200 * 10**9) + self.params.seed) * 2_654_435_761 % 1009
        return pd.DataFrame(
            {
                "exposure": np.where(spell % 7, spell % 3 - 1.0, np.nan),
                "trailing_distance": np.where(spell % 11, np.nan, 0.5),
                "stop_price": np.where(spell % 5, np.nan, 100.0),
                "expires_after_s": np.where(spell % 2, np.nan, 30.0 + spell),
            },
            frame.index,
        )


class Rotating(tickpaper.Portfolio):
    """Now and then, at a book of one symbol, it trades all of them on what it sees of the others."""

    def on_book(self, market):
        seen = int(1000 * sum(each.mid + each.mark + each.time_ns % 1000 for each in self.markets.values()))
        if seen % 150 == 0:
            return {
                symbol: (seen // 150 + place) % 3 - 1 for place, symbol in enumerate(sorted(self.markets))
            }
        return None


class Jumpy(tickpaper.Gate):
    class State(tickpaper.State):
        books: int = 0

    def on_book(self, market):
        self.state.books += 1 + (market.bids[0, 1] > market.asks[0, 1])

    def verdict(self):
        return self.state.books // 400 % 3 / 2, "jumpy"


class Fickle(tickpaper.Gate):
    bars = tickpaper.BarNeed("15m", 2)

    class State(tickpaper.State):
        scale: float = 1.0

    def on_bar(self, market, bars):
        self.state.scale = int(bars["close"][-1] * 100) % 3 / 2

    def verdict(self):
        return self.state.scale, "fickle"


class Watchful(tickpaper.Strategy):
    """Its symbols have different intervals, and each signal says what the whole account is worth."""

    def setup(self):
        self.bars = tickpaper.BarNeed("1m" if self.instrument.symbol == "SOLUSDT" else "1h", 1)

    def on_bar(self, market, bars):
        return Signal(1, reason=str(self.equity))
