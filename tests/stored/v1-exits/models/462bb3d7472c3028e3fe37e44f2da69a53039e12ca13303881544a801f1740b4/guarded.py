"""The plug-ins of a stored sample."""

import tickpaper


class Once(tickpaper.Strategy):
    class Params(tickpaper.Params, frozen=True):
        exposure: float = 1.0
        stop: float | None = None
        target: float | None = None
        trail: float | None = None
        lasts_s: float | None = None
        raises_at: int | None = None

    class State(tickpaper.State):
        books: int = 0

    def on_book(self, market):
        own = self.params
        self.state.books += 1
        if self.state.books == own.raises_at:
            raise ValueError("as asked")
        if self.state.books == 1:
            return tickpaper.Signal(own.exposure, 0.8, "once", own.stop, own.target, own.trail, own.lasts_s)
        return None


class Bars(tickpaper.Strategy):
    bars = tickpaper.BarNeed("1m", 3)


class Breaks(tickpaper.Gate):
    def on_book(self, market):
        raise ValueError("as asked")
