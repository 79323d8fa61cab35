"""The four baseline kinds at their defaults, after costs, beside the controls.

Usage: python benchmarks/baseline_results.py DATA_FOLDER [universe] [majors] [tapes]

A strategy that a loss halts is run a second time without the loss limits.
"""

import sys
import warnings
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd

from tickpaper import notebook
from tickpaper.report.build import build_report
from tickpaper.report.results import StrategyReport
from tickpaper.storage.folder import StateFolder
from tickpaper.storage.journal import Journal

Strategies = dict[str, dict[str, Any]]

MAJORS = ("BTC", "ETH", "SOL", "BNB")
TAPES = {
    "binance-btcusdt-2023-04-04": "other-venues",
    "binance-btcusdt-2024-08-08": "other-venues",
    "binance-ethusdt-2024-08-08": "other-venues",
    "bybit-btc-eth-2026-08-09": "bybit",
}
NO_HALTS = {"max_daily_loss_pct": 100, "max_drawdown_pct": 100}
WEEK_S = 7 * 86_400
UNIVERSE_BALANCE = 151_000  # `notional` for each symbol
COLUMNS = ("Strategy", "Fills", "Fees", "Funding", "Net PnL", "Interval", "Drawdown", "Verdict", "Halts")


def on_candles(*rankings: str) -> Strategies:
    chosen: Strategies = {}
    for kind in rankings:
        chosen |= {kind: {"kind": kind}, f"{kind}_time_series": {"kind": kind, "mode": "time_series"}}
    controls = {"hold": {"kind": "hold"}, "random": {"kind": "random", "every_s": WEEK_S}}
    return chosen | {"pairs": {"kind": "pairs"}} | controls


def judged(inputs: list[Path], strategies: Strategies, catalogue: Path | None) -> dict[str, StrategyReport]:
    config = {"feed": {"rest_url": "http://127.0.0.1:9"}, "strategies": strategies}  # no exchange is asked
    with TemporaryDirectory() as folder:
        notebook.replay(inputs, config, instruments=catalogue, state_dir=folder)
        with Journal(StateFolder(Path(folder)).journal) as journal:
            return build_report(journal).strategies


def show(name: str, result: StrategyReport) -> None:
    parts, interval = result.breakdown, result.interval
    digits = 2 if result.end_ns - result.start_ns < WEEK_S * 10**9 else 0
    fees, funding, net, low, high = (
        f"{usdt:,.{digits}f}"
        for usdt in (parts.fees, parts.funding, result.net_pnl, interval.low, interval.high)
    )
    halts = ", ".join(f"{stop.cause} {pd.Timestamp(stop.time_ns):%F}" for stop in result.stops)
    cells = [name, f"{result.trading.fills:,}", fees, funding, net, f"{low} to {high}"]
    cells += [f"{result.performance.max_drawdown_pct:.0f}%", result.verdict, halts]
    print("|", " | ".join(cells), "|", flush=True)
    for caveat in result.caveats:
        print(
            f"{name}: {caveat.kind}, -{caveat.worse_usdt:,.0f} to +{caveat.better_usdt:,.0f}", file=sys.stderr
        )


def table(title: str, inputs: list[Path], strategies: Strategies, catalogue: Path | None = None) -> None:
    print(f"\n{title}\n\n|", " | ".join(COLUMNS), "|\n|" + "---|" * len(COLUMNS))
    halted = {}
    for name, result in judged(inputs, strategies, catalogue).items():
        show(name, result)
        if result.stops:
            halted[name] = strategies[name] | {"limits": NO_HALTS}
    if halted:
        for name, result in judged(inputs, halted, catalogue).items():
            show(f"{name}, no halts", result)


def main(data: Path, parts: list[str]) -> None:
    warnings.simplefilter("ignore", UserWarning)  # the report has them as caveats
    if "universe" in parts:
        funded = {name: own | {"balance": UNIVERSE_BALANCE} for name, own in on_candles("momentum").items()}
        table("151 symbols, daily", [data / "candles/universe-1d.parquet"], funded)
    if "majors" in parts:
        files = [data / f"candles/{coin}USDT-1h.parquet" for coin in MAJORS]
        table("Four symbols, hourly", files, on_candles("momentum", "carry"))
    if "tapes" in parts:
        kinds = {kind: {"kind": kind} for kind in ("market_maker", "hold", "random", "imbalance")}
        for name, venue in TAPES.items():
            table(name, [data / f"tapes/{name}.tape.gz"], kinds, data / f"tapes/instruments-{venue}.json")


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:] or ["universe", "majors", "tapes"])
