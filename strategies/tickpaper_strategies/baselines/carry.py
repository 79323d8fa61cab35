import tickpaper
from tickpaper import Array, BarNeed, Signal
from tickpaper_strategies.baselines.ranking import Bars, RankingParams, follow, is_rebalance


class Carry(tickpaper.Portfolio):
    """Takes the side that funding pays: short where longs have paid most, and long where least."""

    class Params(RankingParams, frozen=True):
        lookback_bars: Bars = 7

    params: Params

    def setup(self) -> None:
        self.bars = BarNeed(self.params.interval, self.params.lookback_bars, ("funding_rate",))

    def on_bars(self, bars: dict[str, Array]) -> dict[str, Signal] | None:
        if not is_rebalance(self.params, bars):
            return None
        paid_to_longs = {symbol: -float(own["funding_rate"].mean()) for symbol, own in bars.items()}
        return follow(self.params, paid_to_longs, "funding to longs")
