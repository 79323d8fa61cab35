"""Chooses the settings of the two configs here, on data from before its last year alone.

python benchmarks/walk_forward/choose.py DATA

Each candidate walks forward with the real trainer, but fills at the close for a flat cost, with no funding.
"""

import sys
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

from tickpaper.bars import INTERVALS_NS, OHLCV_FEATURES
from tickpaper.data.inputs import Inputs
from tickpaper.datasets import load_features, resolve_inputs
from tickpaper.training.past import Past
from tickpaper.units import DAY, SECOND
from tickpaper_strategies.gbm.boosting import boost
from tickpaper_strategies.gbm.params import GbmParams

LAST_YEAR_NS = pd.Timestamp("2024-07-01", tz="UTC").value
COST_BPS = 7  # of one order: the fee, half the spread and slippage
FEATURES = load_features(Path(__file__).with_name("universe.toml"))
SLOW = tuple(f"slow.{name}" for name in FEATURES["slow"].columns)
INPUTS = {"built-in": OHLCV_FEATURES, "slow": (*SLOW, "BTCUSDT.slow.move_1", "BTCUSDT.slow.move_7")}
TREES = {"stopped early": {}, "100 trees": {"validation_share": 0, "trees": 100, "min_leaf_share": 0.03}}


def walk(table, params, start_ns, every_days, window_days):
    """The rows from `start_ns` on, each with the forecast of the model then serving."""
    parts = []
    for cutoff_ns in range(start_ns, LAST_YEAR_NS, every_days * DAY):
        known_ns = table.time_ns + round(params.horizon_s * SECOND)
        past = table[(table.time_ns >= cutoff_ns - window_days * DAY) & (known_ns <= cutoff_ns)].dropna()
        rows = table[(table.time_ns > cutoff_ns) & (table.time_ns <= cutoff_ns + every_days * DAY)]
        rows = rows.dropna(subset=list(params.inputs))
        forecast = boost(past, params)[0].predict(rows[list(params.inputs)].to_numpy(), num_threads=1)
        parts.append(rows.assign(forecast=forecast))
    return pd.concat(parts)


def score(rows, entry_bps):
    forecast, move = (
        rows.pivot(index="time_ns", columns="symbol", values=x) for x in ("forecast", "next_bps")
    )
    held = np.sign(forecast).where(forecast.abs() > entry_bps, 0)
    net = (held * move).fillna(0) - COST_BPS * held.diff().fillna(held).abs()
    daily = net.mean(axis=1).groupby(net.index // DAY).sum()
    return {
        "bps a day": daily.mean(),
        "sharpe": daily.mean() / daily.std() * 365**0.5,
        "held": held.abs().stack().mean(),
    }


def search(files, start, every_days, windows, shapes):
    past, span, results = Past(Inputs(files, lambda _: None)), (0, LAST_YEAR_NS), []
    for name, interval, horizon_days in shapes:
        wanted = resolve_inputs(INPUTS[name], interval, 1, FEATURES)
        table = past.table(wanted, horizon_days * 86_400, span)
        table["next_bps"] = past.table(wanted, INTERVALS_NS[interval] / SECOND, span).return_bps
        for window_days, trees in product(windows, TREES):
            params = GbmParams(inputs=wanted.names, horizon_s=horizon_days * 86_400, **TREES[trees])
            rows = walk(table, params, pd.Timestamp(start, tz="UTC").value, every_days, window_days)
            keys = {"inputs": name, "interval": interval, "horizon": horizon_days, "window": window_days}
            results += [keys | {"trees": trees, "entry": bps} | score(rows, bps) for bps in (15, 40, 100)]
    ranked = pd.DataFrame(results).dropna().sort_values("sharpe", ascending=False)
    print(f"{len(results)} candidates; median Sharpe {ranked.sharpe.median():.2f}")
    print(ranked.head(12).round(2).to_string(index=False), end="\n\n")


if __name__ == "__main__":
    candles = Path(sys.argv[1]) / "candles"
    daily = list(product(["slow"], ["1d"], [1, 3, 7]))
    faster = [("built-in", "1d", 1), ("built-in", "1d", 3), ("built-in", "4h", 1), ("built-in", "1h", 0.25)]
    search(sorted(candles.glob("*USDT-1h.parquet")), "2022-07-01", 61, [365, 730], daily + faster)
    search([candles / "universe-1d.parquet"], "2024-04-15", 14, [90], daily)
