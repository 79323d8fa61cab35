"""Publishes `allLiquidation.{symbol}`: a few of the taker orders turn out to have been forced."""

from random import Random

import msgspec

from .contracts import Contract, Notation
from .market import Json
from .order_flow import STEP_MS, TakerOrder

_PERIOD_STEPS = 500 // STEP_MS
_FORCED_SHARE = 0.01
_BANKRUPTCY_BEYOND = 0.005


class LiquidationTopic:
    def __init__(self, contract: Contract, seed: int) -> None:
        self.name = f"allLiquidation.{contract.symbol}"
        self._symbol = contract.symbol
        self._uniform = Random(f"{seed}/{contract.symbol}/liquidations").random
        self._waiting: list[Json] = []

    def observe(self, order: TakerOrder, notation: Notation, now_ms: int) -> None:
        if self._uniform() >= _FORCED_SHARE:
            return
        key, lots = order.prints[0]
        price = notation.price(round(key * (1 + (_BANKRUPTCY_BEYOND if order.buys else -_BANKRUPTCY_BEYOND))))
        side = "Sell" if order.buys else "Buy"  # of the position, so the opposite of the order's
        self._waiting.append(
            {"T": now_ms, "s": self._symbol, "S": side, "v": notation.size(lots), "p": price}
        )

    def push(self, step: int, now_ms: int) -> bytes | None:
        if not self._waiting or step % _PERIOD_STEPS:
            return None
        rows, self._waiting = self._waiting, []
        return msgspec.json.encode({"topic": self.name, "type": "snapshot", "ts": now_ms, "data": rows})
