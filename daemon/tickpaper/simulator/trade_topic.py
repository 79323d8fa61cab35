"""Publishes generated trades as `publicTrade.{symbol}`, and keeps the totals that the ticker shows."""

from random import Random

from .contracts import Contract, Notation
from .order_flow import TakerOrder


class TradeTopic:
    def __init__(self, contract: Contract, seed: int) -> None:
        self.name = f"publicTrade.{contract.symbol}"
        self._symbol = contract.symbol
        self._id_prefix = f"{Random(f'{seed}/{contract.symbol}/ids').getrandbits(32):08x}-0000-5000-8000-"
        self._count = 0
        self._rising = True
        self.last_price = self.high = self.low = contract.start_price
        self.tick_direction = "ZeroPlusTick"
        self.volume = self.turnover = 0.0

    def push(self, order: TakerOrder, notation: Notation, now_ms: int) -> bytes:
        head = f'{{"T":{now_ms},"s":"{self._symbol}","S":"{"Buy" if order.buys else "Sell"}"'
        tail = f'"BT":false,"RPI":false,"seq":{order.seq}}}'
        rows = []
        for key, lots in order.prints:
            self._count_trade(abs(key) * notation.tick, lots * notation.lot)
            rows.append(
                f'{head},"v":"{notation.size(lots)}","p":"{notation.price(key)}","L":"{self.tick_direction}",'
                f'"i":"{self._id_prefix}{self._count:012x}",{tail}'
            )
        return f'{{"topic":"{self.name}","type":"snapshot","ts":{now_ms},"data":[{",".join(rows)}]}}'.encode()

    def _count_trade(self, price: float, size: float) -> None:
        self._count += 1
        self.volume += size
        self.turnover += size * price
        if price == self.last_price:
            self.tick_direction = "ZeroPlusTick" if self._rising else "ZeroMinusTick"
            return
        self._rising = price > self.last_price
        self.tick_direction = "PlusTick" if self._rising else "MinusTick"
        self.last_price, self.high, self.low = price, max(self.high, price), min(self.low, price)
