"""What the engine spends on a ladder of quotes, and on a portfolio's close.

Usage: python benchmarks/shape_speed.py

Times are CPU time, the best of several. The engine is fed events directly, with no socket and no disk.
"""

import sys
from pathlib import Path
from time import process_time

from tickpaper import BarNeed, Portfolio, Quotes, events
from tickpaper.arrays import Array
from tickpaper.units import MINUTE

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support import START_NS, SYMBOL, Bench, instrument

ROUNDS = 15
CALLS = 2_000
LEVELS = 5  # on each side
SYMBOLS = [f"C{number:03}USDT" for number in range(500)]


def ladder(drift: float) -> Quotes:
    return Quotes(
        bids=[(99.95 - level / 10 + drift, 1.0) for level in range(LEVELS)],
        asks=[(100.15 + level / 10 + drift, 1.0) for level in range(LEVELS)],
    )


def unchanged_ladder_us(drift: float) -> float:
    """From the hook's return. Each answer is a new object, whose prices move by `drift` within their tick."""
    bench = Bench()
    bench.quote(100)
    for _ in range(2):
        bench.script[SYMBOL] = ladder(0)
        bench.settle()
    hear, times = bench.runner.traders[SYMBOL].executor.hear, []
    for _ in range(ROUNDS):
        answers = [ladder(drift * (call % 2)) for call in range(CALLS)]
        start = process_time()
        for answer in answers:
            hear(answer, "on_book")
        times.append(process_time() - start)
    assert [order.status for order in bench.exchange().by_id.values()] == ["open"] * 2 * LEVELS
    assert len(bench.table("orders")) == 2 * LEVELS
    return min(times) / CALLS * 1e6


class Ranked(Portfolio):
    """Long the half with the higher closes, and short the rest."""

    bars = BarNeed("1m", 1)

    def on_bars(self, bars: dict[str, Array]) -> dict[str, float]:
        ranked = sorted(bars, key=lambda symbol: bars[symbol]["close"][-1])
        half = len(ranked) // 2
        return dict.fromkeys(ranked[:half], -1.0) | dict.fromkeys(ranked[half:], 1.0)


def close_ms(flipping: int) -> tuple[float, float]:
    """From the first symbol's bar until every order is sent, and then what filling those orders takes."""
    bench = Bench(*map(instrument, SYMBOLS), strategy=Ranked, balance=1e6, stale_after_s=1000)
    closes, deciding, filling = [100.0, 101.0] * (len(SYMBOLS) // 2), [], []
    for minute in range(ROUNDS + 1):
        open_ns = START_NS + minute * MINUTE
        bench.now_ns = open_ns + MINUTE
        for symbol in SYMBOLS:  # every mark has moved since the last close
            bench.quote(100 + minute / 10, symbol=symbol, size=100_000)
        closes[:flipping] = reversed(closes[:flipping])
        klines = [
            events.Kline(bench.now_ns + place, symbol, "1m", True, open_ns, close, close, close, close, 1.0)
            for place, (symbol, close) in enumerate(zip(SYMBOLS, closes, strict=True))
        ]
        start = process_time()
        for kline in klines:
            bench.handle(kline)
        sent = process_time()
        orders = len(bench.table("orders"))
        arriving = process_time()
        bench.wait(1000)
        filling.append(process_time() - arriving)
        deciding.append(sent - start)
        assert orders == len(bench.table("fills")) == (flipping if minute else len(SYMBOLS))
        bench.rows.clear()
    return min(deciding[1:]) * 1e3, min(filling[1:]) * 1e3


def main() -> None:
    print("| Work | CPU time | Filling its orders, later |\n|---|---|---|")
    for name, drift in (("the same prices", 0.0), ("prices that move within their tick", 0.01)):
        print(f"| An unchanged ladder of 10 quotes, {name} | {unchanged_ladder_us(drift):.1f} µs | |")
    for flipping in (0, 100, 500):
        deciding, filling = close_ms(flipping)
        print(f"| A close of 500 symbols, of which {flipping} flip | {deciding:.0f} ms | {filling:.0f} ms |")


if __name__ == "__main__":
    main()
