"""Replays the last year of the hourly candles and of the daily universe, with `gbm` walking forward.

python benchmarks/walk_forward DATA OUTPUT

Earlier candles only warm up and train. OUTPUT keeps both state folders, for `tickpaper report`.
"""

import sys
from pathlib import Path

import pandas as pd

from tickpaper.config.load import load_config
from tickpaper.data.inputs import Inputs
from tickpaper.replay.replay import replay
from tickpaper.report.build import build_report
from tickpaper.storage.folder import StateFolder
from tickpaper.storage.journal import Journal
from tickpaper.units import NEVER

LAST_YEAR = pd.Timestamp("2024-07-01", tz="UTC").value, NEVER
UNSEEN_FROM = "2024-12"  # the first whole month after the starter models' training

data, output = map(Path, sys.argv[1:])
for name, pattern in (("hourly", "*USDT-1h.parquet"), ("universe", "universe-1d.parquet")):
    if not (output / name).exists():
        inputs = Inputs(sorted((data / "candles").glob(pattern)), lambda _: None, span=LAST_YEAR)
        config = load_config(Path(__file__).with_name(f"{name}.toml"))
        replay(inputs, config, output / name, print, data / "tapes/instruments-bybit.json")
    with Journal(StateFolder(output / name).journal) as journal:
        report, fits = build_report(journal), journal.row_counts()["models"]
    rows = {
        strategy: {
            "net": sum(found.months.values()),
            f"from {UNSEEN_FROM}": sum(net for month, net in found.months.items() if month >= UNSEEN_FROM),
            "fees": found.breakdown.fees,
            "sharpe": found.performance.sharpe,
            "round trips": found.trading.round_trips,
            "verdict": found.verdict,
            "caveats": " ".join(dict.fromkeys(caveat.kind for caveat in found.caveats)),
        }
        for strategy, found in report.strategies.items()
    }
    print(f"\n{name}, {fits} fits\n{pd.DataFrame.from_dict(rows, orient='index').round(2).to_string()}\n")
