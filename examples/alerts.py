"""Follows alerts made elsewhere. In a config: kind = "alerts.py:Alerts"."""

import tickpaper

SIDES = {"buy": 1, "sell": -1, "close": 0}


class Alerts(tickpaper.Strategy):
    """Trades each alert for at most an hour, with a stop 1% away."""

    example_messages = ({"symbol": "BTCUSDT", "action": "buy"}, {"action": "close"})

    def check_message(self, message):
        if message.get("action") not in list(SIDES):
            raise tickpaper.InputError("action must be buy, sell or close")

    def on_message(self, market, message):
        side = SIDES[message["action"]]
        return tickpaper.Signal(side, stop_price=market.mid * (1 - 0.01 * side), expires_after_s=3600)
