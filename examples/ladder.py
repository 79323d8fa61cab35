"""A two-sided market maker. In a config: kind = "ladder.py:Ladder"."""

import tickpaper


class Ladder(tickpaper.Strategy):
    """Three quotes on each side, which lean away from the inventory."""

    every_s = 0.5

    def on_timer(self, market):
        step, size = market.mid * 0.0001, 200 / market.mid
        centre = market.mid - step * self.position.qty / size
        return tickpaper.Quotes(
            bids=[(centre - level * step, size) for level in (1, 2, 3)],
            asks=[(centre + level * step, size) for level in (1, 2, 3)],
        )
