"""A market maker and portfolios. None has any skill, unless its plan was written with hindsight."""

import numpy as np

import tickpaper

NUDGE = 3e-6  # a few ticks toward the mid, so that a trade at its rung goes through the quote


class Ladder(tickpaper.Strategy):
    """Quotes the two rungs on each side of the price, so it buys into a fall and sells into a rise."""

    class Params(tickpaper.Params, frozen=True):
        rung: float = 0.2
        least: float = -1000  # its bounds on the inventory, in coins
        most: float = 1000
        bid_size: float = 1.0

    def on_book(self, market):
        params, held = self.params, self.position.qty
        centre = round(market.mid / params.rung)
        bids = [((centre - away) * params.rung + NUDGE, params.bid_size) for away in (1, 2)]
        asks = [((centre + away) * params.rung - NUDGE, 1.0) for away in (1, 2)]
        return tickpaper.Quotes(
            bids=bids if held < params.most else [], asks=asks if held > params.least else []
        )


class Pair(tickpaper.Portfolio):
    """Bets that the ratio of two prices comes back to its average, and waits until it has."""

    bars = tickpaper.BarNeed("1d", 30)

    class Params(tickpaper.Params, frozen=True):
        days: int = 30
        entry: float = 1.0  # in standard deviations

    def on_bars(self, bars):
        ratio = np.log(bars["ETHUSDT"]["close"] / bars["BTCUSDT"]["close"])[-self.params.days :]
        score = (ratio[-1] - ratio.mean()) / ratio.std()
        if abs(score) > self.params.entry:
            return {"ETHUSDT": -np.sign(score), "BTCUSDT": np.sign(score)}
        return {} if score * self.positions["ETHUSDT"].qty >= 0 else None


class Ranked(tickpaper.Portfolio):
    """Each week, buys the top quarter of its symbols and gives the bottom quarter the exposure `bottom`."""

    bars = tickpaper.BarNeed("1d", 8)

    class Params(tickpaper.Params, frozen=True):
        follow: float = 1.0  # ranks by this times the last week's return
        plan: tuple[tuple[float, ...], ...] = ()  # or by these scores, a row a week
        bottom: float = -1.0

    class State(tickpaper.State):
        turn: int = 0

    def on_bars(self, bars):
        week, day = divmod(self.state.turn, 7)
        self.state.turn += 1
        if day:
            return None
        params, symbols = self.params, sorted(bars)
        past = [params.follow * bars[symbol]["close"][-1] / bars[symbol]["close"][-8] for symbol in symbols]
        ranked = [symbols[index] for index in np.argsort(params.plan[week] if params.plan else past)]
        count = len(ranked) // 4
        return dict.fromkeys(ranked[:count], params.bottom) | dict.fromkeys(ranked[-count:], 1.0)
