"""A gate in one file. In a config: kind = "tight_spread.py:TightSpread"."""

import tickpaper


class TightSpread(tickpaper.Gate):
    """Lets new exposure through only while the spread is narrow."""

    class Params(tickpaper.Params, frozen=True):
        max_bps: float = 1.0

    class State(tickpaper.State):
        spread_bps: float = float("inf")

    def on_book(self, market):
        self.state.spread_bps = (market.ask - market.bid) / market.mid * 10_000

    def verdict(self):
        if self.state.spread_bps <= self.params.max_bps:
            return 1.0, ""
        return 0.0, f"the spread is {self.state.spread_bps:.1f} bps"
