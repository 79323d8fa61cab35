import math
from typing import Annotated

from msgspec import Meta

import tickpaper
from tickpaper import Market, Quotes

YEAR_S = 365 * 86_400


class MarketMaker(tickpaper.Strategy):
    """A ladder that leans against its inventory and widens with volatility, after Avellaneda and Stoikov.

    Their example has a volatility of 2 over a horizon of 200 steps, so prices here are counted in halves of
    the volatility over `horizon_s`, and their risk aversion and decay apply as they are.
    """

    class Params(tickpaper.Params, frozen=True):
        quote_usdt: Annotated[float, Meta(gt=0, le=1e9)] = 200.0
        levels: Annotated[int, Meta(ge=1, le=100)] = 3  # on each side
        max_inventory: Annotated[float, Meta(gt=0, le=1e6)] = 5.0  # in quotes
        risk_aversion: Annotated[float, Meta(gt=0, le=1000)] = 0.1
        decay: Annotated[float, Meta(gt=0, le=1000)] = 1.5  # of the rate of fills, with distance
        horizon_s: tickpaper.Seconds = 200.0
        every_s: tickpaper.Seconds = 1.0

    params: Params

    def setup(self) -> None:
        self.every_s = self.params.every_s

    def on_timer(self, market: Market) -> Quotes | None:
        own, volatility = self.params, market.annual_volatility
        if volatility is None:
            return None
        unit = market.mid * volatility * math.sqrt(own.horizon_s / YEAR_S) / 2
        risk, size = own.risk_aversion * 2**2, own.quote_usdt / market.mid
        inventory = self.position.qty / size
        centre = market.mid - inventory * risk * unit
        half_spread = (risk / 2 + math.log1p(own.risk_aversion / own.decay) / own.risk_aversion) * unit
        best_bid, best_ask = min(centre - half_spread, market.bid), max(centre + half_spread, market.ask)
        steps = [(level, level * unit / own.decay) for level in range(own.levels)]
        return Quotes(
            bids=[(best_bid - step, size) for level, step in steps if inventory + level < own.max_inventory],
            asks=[(best_ask + step, size) for level, step in steps if level - inventory < own.max_inventory],
        )
