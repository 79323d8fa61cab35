"""Print statistics of real tapes beside those of the generated market.

Usage: python benchmarks/simulator_calibration.py DATA_FOLDER
"""

import argparse
import gzip
import json
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from tickpaper.simulator import GeneratedMarket

Frames = Iterable[tuple[int, bytes]]
Messages = list[tuple[int, dict[str, Any]]]

# Tape, symbol and depth.
BUSY_TAPES = [
    ("binance-btcusdt-2023-04-04", "BTCUSDT", 50),
    ("binance-btcusdt-2024-08-08", "BTCUSDT", 50),
    ("binance-ethusdt-2024-08-08", "ETHUSDT", 50),
]
QUIET_TAPES = [("bybit-btc-eth-2026-08-09", "BTCUSDT", 200), ("bybit-btc-eth-2026-08-09", "ETHUSDT", 200)]
GENERATED_SECONDS = 600


def read_tape(data: Path, name: str) -> Iterator[tuple[int, bytes]]:
    with gzip.open(data / "tapes" / f"{name}.tape.gz") as lines:
        for line in lines:
            received_ns, frame = line.split(b" ", 1)
            yield int(received_ns), frame


def mids(books: Messages) -> list[float]:
    sides: dict[str, set[float]] = {}
    result = []
    for _, message in books:
        if message["type"] == "snapshot":
            sides = {"b": set(), "a": set()}
        for name, prices in sides.items():
            for price, size in message["data"][name]:
                (prices.add if float(size) else prices.discard)(float(price))
        result.append((max(sides["b"]) + min(sides["a"])) / 2)
    return result


def measure(frames: Frames, symbol: str, depth: int) -> dict[str, float]:
    topics: defaultdict[str, Messages] = defaultdict(list)
    for received_ns, frame in frames:
        message = json.loads(frame)
        topics[message.get("topic")].append((received_ns, message))
    books, trades = topics[f"orderbook.{depth}.{symbol}"], topics[f"publicTrade.{symbol}"]
    times_ns, mid = np.array([received_ns for received_ns, _ in books]), np.array(mids(books))
    seconds = (times_ns[-1] - times_ns[0]) / 1e9
    each_second = mid[np.searchsorted(times_ns, np.arange(times_ns[0], times_ns[-1], 10**9))]
    deltas = [message["data"] for _, message in books if message["type"] == "delta"]
    return {
        "book frames/s": len(books) / seconds,
        "levels/delta": float(np.mean([len(delta["b"]) + len(delta["a"]) for delta in deltas])),
        "trade frames/s": len(trades) / seconds,
        "trades/frame": float(np.mean([len(message["data"]) for _, message in trades])),
        "mid changes/s": np.count_nonzero(np.diff(mid)) / seconds,
        "1 s volatility, bps": float(np.diff(np.log(each_second)).std() * 1e4),
        "ticker frames/s": len(topics[f"tickers.{symbol}"]) / seconds,
    }


def measure_generated(symbol: str, depth: int, seconds: int = GENERATED_SECONDS) -> dict[str, float]:
    return measure(GeneratedMarket([symbol]).frames(seconds, depth), symbol, depth)


def generation_rate() -> float:
    started_s = time.process_time()
    count = sum(1 for _ in GeneratedMarket(["BTCUSDT"]).frames(GENERATED_SECONDS))
    return count / (time.process_time() - started_s)


def main() -> None:
    parser = argparse.ArgumentParser(description="Compare the generated market with real tapes.")
    parser.add_argument("data", type=Path, help="the folder that holds tapes/")
    data = parser.parse_args().data
    if not (data / "tapes").is_dir():
        parser.error(f"{data} has no tapes/ folder")
    rows = []
    for tapes in (BUSY_TAPES, QUIET_TAPES):
        for name, symbol, depth in tapes:
            rows.append((name, symbol, depth, measure(read_tape(data, name), symbol, depth)))
        for symbol, depth in sorted({tape[1:] for tape in tapes}):
            rows.append(("**generated**", symbol, depth, measure_generated(symbol, depth)))
    columns = ["source", "symbol", "depth", *rows[0][3]]
    print("|", " | ".join(columns), "|")
    print("|" + "---|" * len(columns))
    for name, symbol, depth, figures in rows:
        print(f"| {name} | {symbol} | {depth} |", " | ".join(f"{x:.2f}" for x in figures.values()), "|")
    print(f"\nGeneration at depth 50: {generation_rate():,.0f} frames per second of CPU time")


if __name__ == "__main__":
    main()
