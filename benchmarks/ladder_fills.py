"""A ladder's fills on real tapes, beside hftbacktest's for the same quotes.

Usage: python benchmarks/ladder_fills.py DATA_FOLDER PEERS_PYTHON

The ladder follows the book alone, so that neither side's fills can change the wishes.
"""

import argparse
import json
from collections import Counter
from pathlib import Path
from subprocess import PIPE, Popen
from typing import ClassVar

import numpy as np
import pandas as pd
from fill_fidelity import market_rows

import tickpaper
from tickpaper import notebook
from tickpaper.bybit.instruments import read_catalogue
from tickpaper.commands.terminal import warn
from tickpaper.data.inputs import Inputs
from tickpaper.units import MILLISECOND, SECOND

TAPES = (
    ("binance-btcusdt-2023-04-04", "other-venues", "BTCUSDT", 0.001),
    ("binance-btcusdt-2024-08-08", "other-venues", "BTCUSDT", 0.001),
    ("binance-ethusdt-2024-08-08", "other-venues", "ETHUSDT", 0.01),
    ("bybit-btc-eth-2026-08-09", "bybit", "BTCUSDT", 0.001),
    ("bybit-btc-eth-2026-08-09", "bybit", "ETHUSDT", 0.01),
)
TICKS_BEHIND = (0, 1, 2, 4, 8)
LATENCY_MS = 250
MARKOUT_S = 5
NEAR_S = 3


class Ladder(tickpaper.Strategy):
    every_s = 1
    wishes: ClassVar[list[tuple[int, float, list[int]]]] = []  # time, mid, and ticks with the asks negative

    class Params(tickpaper.Params, frozen=True):
        qty: float

    def on_timer(self, market: tickpaper.Market) -> tickpaper.Quotes:
        tick, qty = float(self.instrument.tick_size), self.params.qty
        bids = [round(market.bid / tick) - behind for behind in TICKS_BEHIND]
        asks = [round(market.ask / tick) + behind for behind in TICKS_BEHIND]
        self.wishes.append((self.now_ns, market.mid, bids + [-ticks for ticks in asks]))
        return tickpaper.Quotes(*([(ticks * tick, qty) for ticks in side] for side in (bids, asks)))


def own_fills(tape: Path, catalogue: Path, symbol: str, qty: float, tick: float) -> pd.DataFrame:
    """Each order's first fill."""
    config = {
        "broker": {"latency_ms": LATENCY_MS},
        "limits": {"max_orders_per_minute": 10_000},
        "strategies": {"ladder": {"kind": Ladder, "qty": qty, "balance": 1e7}},
    }
    Ladder.wishes.clear()
    tables = notebook.replay(tape, config, instruments=catalogue, symbols=symbol)
    assert set(tables.refusals.cause) <= {"below_minimum"}  # the top-up of a quote that filled in part
    fills = tables.fills.drop_duplicates("order_id")
    ticks = (fills.price / tick).round().astype(int) * np.where(fills.side == "buy", 1, -1)
    return pd.DataFrame({"time_ns": fills.time_ns, "ticks": ticks})


def quotes_of(fills: pd.DataFrame) -> dict[tuple[int, int], int]:
    """Each fill's time, by the second whose ladder was working and by its price."""
    seconds = (fills.time_ns - LATENCY_MS * MILLISECOND - 1) // SECOND
    return dict(zip(zip(seconds, fills.ticks, strict=True), fills.time_ns, strict=True))


def without_twin(fills: pd.DataFrame, others: pd.DataFrame) -> int:
    """How many have no fill of the others' at their price and near their time."""
    return sum(
        not ((others.ticks == ticks) & (abs(others.time_ns - time_ns) < NEAR_S * SECOND)).any()
        for time_ns, ticks in zip(fills.time_ns, fills.ticks, strict=True)
    )


def cause(trades: pd.DataFrame, time_ns: int, ticks: int) -> str:
    """What the tape printed at the moment of a fill."""
    beyond = ticks - np.sign(ticks) * trades.ticks[trades.time_ns == time_ns]
    return "through" if (beyond > 0).any() else "at" if (beyond == 0).any() else "no trade"


def markout_bps(fills: pd.DataFrame, tick: float) -> float:
    times, mids, _ = zip(*Ladder.wishes, strict=True)
    later = np.interp(fills.time_ns + MARKOUT_S * SECOND, times, mids)
    return float((np.sign(fills.ticks) * (later / (fills.ticks.abs() * tick) - 1)).mean() * 10_000)


def compare(peer: Popen, tape: Path, catalogue: Path, symbol: str, qty: float) -> list[object]:
    contract = read_catalogue(catalogue).instruments[symbol]
    tick, lot = float(contract.tick_size), float(contract.lot_size)
    ours = own_fills(tape, catalogue, symbol, qty, tick)
    rows = market_rows(
        [each for each in Inputs([tape], warn).events() if getattr(each, "symbol", "") == symbol]
    )
    times, _, ladders = zip(*Ladder.wishes, strict=True)
    terms = {"qty": qty, "tick": tick, "lot": lot, "latency_ns": LATENCY_MS * MILLISECOND}
    print(json.dumps({"rows": rows, "times": times, "ladders": ladders} | terms), file=peer.stdin, flush=True)
    theirs = pd.DataFrame(json.loads(peer.stdout.readline()), columns=["time_ns", "ticks"], dtype=int)
    ours = ours[ours.time_ns <= times[-1]]  # where the peer stops

    prints = [(time_ns, round(price / tick)) for time_ns, is_trade, _, price, _ in rows if is_trade]
    trades = pd.DataFrame(prints, columns=["time_ns", "ticks"])
    own, other = quotes_of(ours), quotes_of(theirs)
    causes = Counter(cause(trades, other[key], key[1]) for key in other.keys() - own.keys())
    return [
        f"{len(ours)}, {len(theirs)}",
        len(own.keys() & other.keys()),
        f"{without_twin(ours, theirs)}, {without_twin(theirs, ours)}",
        ", ".join(str(causes[name]) for name in ("no trade", "at", "through")),
        ", ".join(f"{markout_bps(fills, tick):.2f}" for fills in (ours, theirs)),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("python")
    options = parser.parse_args()
    script, folder = Path(__file__).with_name("peers") / "ladder_fills.py", options.data / "tapes"
    print("Each pair is tickpaper's, then hftbacktest's.\n")
    print("| Tape | Fills | Same | No twin | Only hftbacktest's: no trade, at, through | Markout, bps |")
    print("|" + "---|" * 6)
    with Popen([options.python, script], stdin=PIPE, stdout=PIPE, text=True) as peer:
        for name, venue, symbol, qty in TAPES:
            cells = compare(
                peer, folder / f"{name}.tape.gz", folder / f"instruments-{venue}.json", symbol, qty
            )
            print("|", " | ".join(map(str, [f"{name} {symbol}", *cells])), "|", flush=True)


if __name__ == "__main__":
    main()
