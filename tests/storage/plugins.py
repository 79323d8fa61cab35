"""Strategies that these tests load as a user's own."""

import os

import tickpaper
from tickpaper import Signal


class Guarded(tickpaper.Strategy):
    """Buys once with a stop and a target, and says nothing more."""

    def on_book(self, market):
        if not self.position.qty and market.mid > 950:
            return Signal(1.0, stop_price=900, take_profit_price=2000, trailing_distance=200)
        return None


class Quoter(tickpaper.Strategy):
    class Params(tickpaper.Params, frozen=True):
        away: float = 0.3

    def on_book(self, market):
        centre, away = market.mid - self.position.qty / 2, self.params.away
        return tickpaper.Quotes(bids=[(centre - away, 0.1)], asks=[(centre + away, 0.1)])


class Wavers(tickpaper.Strategy):
    """Gives a new signal on each book, nearly all too close to the last to trade."""

    def on_book(self, market):
        side = 1 if market.time_ns // 400_000_000_000 % 3 else -1
        return Signal(side * (0.99 + market.mid % 1 / 100))

    def health(self):
        return {"log_loss": 1.0, "prior_log_loss": 1.1}


class Moody(tickpaper.Strategy):
    """Not deterministic: it goes by the environment."""

    def on_book(self, market):
        return Signal(float(os.environ.get("MOOD", "1")) * (market.time_ns // 5_000_000_000 % 2))
