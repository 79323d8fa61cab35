"""How much kinder candles are than the same prices at a finer grain, in basis points a trade.

Usage: python benchmarks/candle_bias.py DATA_FOLDER [real] [tape] [paths]

Seeded strategies take a random side for a fixed time, with exits set from the recent range. Each trade is
compared with itself at the finer grain, leaving aside those in which a candle touched both exits.
"""

import json
import random
import sqlite3
import sys
import tempfile
from collections.abc import Iterable
from contextlib import closing
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import tickpaper
from tickpaper.arrays import Array
from tickpaper.bars.aggregate import aggregate
from tickpaper.bars.bar import INTERVALS_NS
from tickpaper.data.candles import read_candles
from tickpaper.data.inputs import Inputs
from tickpaper.events import Trades
from tickpaper.simulator import GeneratedMarket
from tickpaper.storage.folder import StateFolder
from tickpaper.units import MINUTE

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from price_paths import START_NS, bars_of, walk
from support import replay, write_market

EXITS = ("none", "stop", "target", "both", "trailing")
NOTIONAL = 10_000
RANGE_BARS = 5
UNLIMITED = "[limits]\nmax_daily_loss_pct = 100\nmax_drawdown_pct = 100\nmax_depth_share_pct = 100\n"
# The candles, how many steps of the path are in each, and how many there are.
GRAINS = (("1m", 12, 4_000), ("1h", 60, 4_000), ("1h", 720, 4_000), ("1d", 1_440, 1_800))
MINUTE_MOVE_BPS = 8
SEED = 2026
TAPE_HOURS = 3


class Seeded(tickpaper.Strategy):
    class Params(tickpaper.Params, frozen=True):
        interval: str = "1h"
        exits: str = "none"
        seed: int = 0

    def setup(self) -> None:
        self.bars = tickpaper.BarNeed(self.params.interval, RANGE_BARS)

    def on_bar(self, market: object, bars: Array) -> tickpaper.Signal | None:
        params, close = self.params, float(bars["close"][-1])
        held_bars, ranges_away = ((1, 0.3), (4, 0.7), (12, 1.5))[params.seed % 3]
        number = int(bars["open_ns"][-1]) // INTERVALS_NS[params.interval] + params.seed
        if number % held_bars:
            return None
        side = random.Random(f"{params.seed} {number}").choice((-1.0, 1.0))
        away = ranges_away * float(np.mean(bars["high"] - bars["low"]))
        if params.exits == "trailing":  # a new trail needs a new position
            side = (-1.0) ** (number // held_bars)
        return tickpaper.Signal(
            side,
            reason="trade",
            stop_price=close - side * away if params.exits in ("stop", "both") else None,
            take_profit_price=close + side * away if params.exits in ("target", "both") else None,
            trailing_distance=2 * away if params.exits == "trailing" else None,
        )


class Replays:
    """The same strategies over several grains of the same prices."""

    def __init__(self, folder: Path, instruments: Path, interval: str, seeds: int, costs: str = "") -> None:
        self._folder, self._instruments = folder, instruments
        self.names = [f"{exits}_{seed}" for exits in EXITS for seed in range(seeds)]
        self._config = UNLIMITED + costs
        for name in self.names:
            exits, seed = name.split("_")
            self._config += f"""
                [strategies.{name}]
                kind = "{Path(__file__).absolute()}:Seeded"
                balance = 1e9
                notional = {NOTIONAL}
                execution.dead_band_pct = 0
                interval = "{interval}"
                exits = "{exits}"
                seed = {seed}
            """

    def of_bars(self, symbol: str, bars: Array) -> dict[str, pd.DataFrame]:
        frame = pd.DataFrame(bars)[["open_ns", "open", "high", "low", "close", "volume"]]
        frame.to_parquet(file := self._folder / f"{symbol}.parquet")
        return self.of_file(file)

    def of_file(self, file: Path) -> dict[str, pd.DataFrame]:
        state = Path(tempfile.mkdtemp(dir=self._folder))
        replay(file, self._config, state, self._instruments)
        with closing(sqlite3.connect(StateFolder(state).journal)) as journal:
            tables = ("signals", "fills", "doubts")
            return {table: pd.read_sql(f"select * from {table}", journal) for table in tables}


def trades(tables: dict[str, pd.DataFrame], name: str) -> pd.DataFrame:
    """For each new signal, by its minute: its terms, and the net PnL until the next."""
    own = {table: rows[rows["strategy"] == name] for table, rows in tables.items()}
    found = own["signals"].query("reason == 'trade'")
    terms = found[["exposure", "stop_price", "take_profit_price"]].astype(float).fillna(0)
    found = found[(terms != terms.shift()).any(axis=1)]
    fills = own["fills"].astype({"price": float, "qty": float, "fee": float})
    bought = np.where(fills["side"] == "buy", fills["qty"], -fills["qty"])
    # A fill inside a candle has the time of its close, as the next signal has, and comes before it.
    done = np.searchsorted(fills["time_ns"], found["time_ns"], "right")
    position, paid = (
        np.r_[0, np.cumsum(each)][done] for each in (bought, bought * fills["price"] + fills["fee"])
    )
    doubted = np.searchsorted(found["time_ns"], own["doubts"].query("kind == 'both_exits'")["time_ns"]) - 1
    found = found.assign(
        pnl=(position * found["mid"] - paid).diff().shift(-1),
        until_ns=found["time_ns"].shift(-1, fill_value=0),
        doubted=np.isin(np.arange(len(found)), doubted),
    )
    return found.set_index(found["time_ns"] // MINUTE)[:-1]


def on_the_path(trade: Any, prices: Array) -> float:
    """The trade's PnL step by step: an exit fills at the first price at or beyond its level."""
    side = trade.exposure
    gains = side * (prices - prices[0])
    ends = np.arange(len(gains)) == len(gains) - 1
    if pd.notna(trade.stop_price):
        ends |= side * (prices - trade.stop_price) <= 0
    if pd.notna(trade.take_profit_price):
        ends |= side * (prices - trade.take_profit_price) >= 0
    if pd.notna(trade.trailing_distance):
        ends |= np.maximum.accumulate(gains) - gains >= trade.trailing_distance
    return float(abs(float(trade.target_qty)) * gains[ends.argmax()])


def print_row(title: str, compared: Iterable[tuple[str, pd.DataFrame, pd.Series]]) -> None:
    """From each strategy's name, its trades on candles, and their PnL at the finer grain."""
    kindness: dict[str, list[pd.Series]] = {exits: [] for exits in EXITS}
    for name, coarse, fine_pnl in compared:
        bps = (coarse["pnl"][~coarse["doubted"]] - fine_pnl).dropna() / NOTIONAL * 10_000
        kindness[name.split("_")[0]].append(bps)
    pooled = [pd.concat(each) for each in kindness.values()]
    cells = [f"{bps.mean():+.1f} ± {bps.sem():.1f}" for bps in pooled]
    print(f"| {title} | {len(pooled[1]):,} | {' | '.join(cells)} |", flush=True)


def compare(
    title: str, names: list[str], coarse: dict[str, pd.DataFrame], fine: dict[str, pd.DataFrame]
) -> None:
    print_row(title, ((name, trades(coarse, name), trades(fine, name)["pnl"]) for name in names))


def real(data: Path, folder: Path) -> None:
    [candles] = read_candles([data / "candles" / "BTCUSDT-1m.parquet"], print)
    for interval, seeds in (("1h", 3), ("1d", 9)):
        replays = Replays(folder, data / "tapes" / "instruments-bybit.json", interval, seeds)
        coarse = replays.of_bars("BTCUSDT", aggregate(candles.bars, candles.close_ns, interval)[0])
        compare(
            f"BTC {interval}, against 1m", replays.names, coarse, replays.of_bars("BTCUSDT", candles.bars)
        )


def tape(_: Path, folder: Path) -> None:
    """The candles are given the tape's own spread and no slippage, so that only the fills' rules differ."""
    file, instruments = write_market(folder, GeneratedMarket(["BTCUSDT"], seed=1), TAPE_HOURS * 3600)
    prints = pd.DataFrame(
        trade
        for event in Inputs([file], print).events()
        if isinstance(event, Trades)
        for trade in event.prints()
    )
    minutes = prints["price"].groupby(prints["exchange_ms"].astype(int) // 60_000 * MINUTE).ohlc()
    bars = minutes.assign(volume=1.0).rename_axis("open_ns").reset_index().to_records(index=False)
    costs = "[broker]\ncandle_spread_bps = 0.01\ncandle_slippage_bps = 0\n"
    replays = Replays(folder, instruments, "1m", 6, costs)
    compare(
        "Generated 1m, against its tape",
        replays.names,
        replays.of_bars("BTCUSDT", bars),
        replays.of_file(file),
    )


def paths(_: Path, folder: Path) -> None:
    instruments = folder / "instruments.json"
    instruments.write_text(json.dumps(GeneratedMarket(["BTCUSDT"]).instruments_reply()))
    free = "[broker]\ncandle_spread_bps = 0\ncandle_slippage_bps = 0\ntaker_fee_bps = 0\n"
    for kind, (interval, steps_each, count) in product(
        ("Gaussian", "fat tails", "jumps", "clustered"), GRAINS
    ):
        step_ns = INTERVALS_NS[interval] // steps_each
        prices = 100_000 * np.exp(
            walk(kind, steps_each * count, MINUTE_MOVE_BPS * (step_ns / MINUTE) ** 0.5, SEED)
        )
        replays = Replays(folder, instruments, interval, 3, free)
        tables = replays.of_bars("BTCUSDT", bars_of(prices, steps_each, INTERVALS_NS[interval]))
        compared = []
        for name in replays.names:
            coarse = trades(tables, name)
            first, last = ((coarse[key] - START_NS) // step_ns - 1 for key in ("time_ns", "until_ns"))
            rows = zip(coarse.itertuples(), first, last, strict=True)
            fine = [on_the_path(trade, prices[start : end + 1]) for trade, start, end in rows]
            compared.append((name, coarse, pd.Series(fine, coarse.index)))
        print_row(f"{kind}, {count:,} candles of {interval} and {steps_each:,} steps", compared)


def main(data: Path, asked: list[str]) -> None:
    print(f"| Candles | Trades | {' | '.join(EXITS)} |\n{'|---' * (2 + len(EXITS))}|")
    for part in (real, tape, paths):
        if part.__name__ in asked or not asked:
            with tempfile.TemporaryDirectory() as folder:
                part(data, Path(folder))


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
