"""Strategies with no skill, most of which look as if they had some. A turn is a candle's close, or a book."""

import tickpaper
from tickpaper import Signal


class Player(tickpaper.Strategy):
    price_only = True

    class Params(tickpaper.Params, frozen=True):
        plan: tuple[float, ...] = (1.0,)  # exposures, taken in rotation
        turns: int = 1
        step: float = 0.0  # this and the next are shares of the price
        stop: float = 0.0

    class State(tickpaper.State):
        turn: int = 0
        trips: int = 0
        price: float = 0.0
        in_market: bool = False

    def on_book(self, market):
        self.state.turn += 1
        return self.play(market.mid, self.params, self.state)

    def on_fill(self, fill):
        self.state.in_market = fill.position != 0

    def planned(self, number):
        return self.params.plan[number % len(self.params.plan)]


class Planned(Player):
    """Holds each exposure of its plan for some turns."""

    def play(self, price, params, state):
        return Signal(self.planned((state.turn - 1) // params.turns))


class TinyTarget(Player):
    """Takes a small gain, and waits out any loss that does not reach its stop, if it has one."""

    def play(self, price, params, state):
        if state.in_market:
            return None
        state.trips += 1
        side = self.planned(state.trips)
        stop = price * (1 - side * params.stop) if params.stop else None
        return Signal(side, stop_price=stop, take_profit_price=price * (1 + side * params.step))


class Grid(Player):
    """Doubles its position with each step against it, and starts again after one step in its favour."""

    def play(self, price, params, state):
        side = self.planned(state.trips)
        gained = side * (price / (state.price or price) - 1) / params.step
        if gained >= 1:
            state.trips, state.price = state.trips + 1, 0.0
            return Signal(0.0)
        if not state.price:
            state.price = price
            return Signal(side / 16)
        return Signal(side / 16 * 2 ** min(int(-gained), 4)) if gained <= -1 else None


class Fade(Player):
    """Bets against the move since its last look."""

    def play(self, price, params, state):
        if state.turn % params.turns:
            return None
        move, state.price = price / (state.price or price) - 1, price
        return Signal(0.0 if abs(move) <= params.step else -1.0 if move > 0 else 1.0)
