import tickpaper


class Quoter(tickpaper.Strategy):
    every_s = 0.5

    def on_timer(self, market):
        size = 300 / market.mid
        return tickpaper.Quotes(bids=[(market.bid, size), (market.bid * 0.99, size)], asks=[(market.ask, size)])


class Rotates(tickpaper.Portfolio):
    every_s = 2

    class State(tickpaper.State):
        turns: int = 0

    def on_timer(self):
        self.state.turns += 1
        return {symbol: (-1) ** (self.state.turns + place) for place, symbol in enumerate(self.markets)}
