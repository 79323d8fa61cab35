"""An indicator rule on two timeframes. In a config: kind = "pullback.py:Pullback"."""

import tickpaper


class Pullback(tickpaper.Strategy):
    """Buys an hourly dip while the four-hour trend is up, and holds until the dip is over."""

    bars = (tickpaper.BarNeed("1h", 20), tickpaper.BarNeed("4h", 30))

    def on_bar(self, market, bars):
        slow, close = self.closed_bars("4h")["close"], bars["close"]
        if self.position.qty:
            return tickpaper.Signal(0) if close[-1] > close.mean() else None
        if slow[-1] > slow.mean() and close[-1] < close.mean() - close.std():
            return tickpaper.Signal(1, stop_price=close[-1] * 0.98)
        return None
