import tickpaper
from tickpaper import Array, BarNeed, Signal
from tickpaper_strategies.baselines.ranking import Bars, RankingParams, follow, is_rebalance


class Momentum(tickpaper.Portfolio):
    """Buys what has risen and sells what has fallen: three weeks' return, in fifths, once a week."""

    class Params(RankingParams, frozen=True):
        lookback_bars: Bars = 21

    params: Params

    def setup(self) -> None:
        self.bars = BarNeed(self.params.interval, self.params.lookback_bars + 1)

    def on_bars(self, bars: dict[str, Array]) -> dict[str, Signal] | None:
        if not is_rebalance(self.params, bars):
            return None
        returns = {symbol: float(own["close"][-1] / own["close"][0] - 1) for symbol, own in bars.items()}
        return follow(self.params, returns, "return")
