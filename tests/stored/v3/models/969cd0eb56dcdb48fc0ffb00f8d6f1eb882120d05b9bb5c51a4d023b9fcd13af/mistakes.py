import time

import tickpaper


class Hangs(tickpaper.Strategy):
    def on_book(self, market):
        while self.position.qty:
            pass
        return tickpaper.Signal(1.0)


class Dawdles(tickpaper.Strategy):
    def on_book(self, market):
        time.sleep(0.05)
        return tickpaper.Signal(-1.0)
