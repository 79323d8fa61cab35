"""CPU time to read candle files and compute bar features, beside pandas and TA-Lib.

Usage: python benchmarks/candle_speed.py DATA_FOLDER
"""

import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import talib

from tickpaper.arrays import Array
from tickpaper.bars import BAR_FEATURE_NAMES, feature_table, latest_features, warm_up
from tickpaper.data.candles import read_candles


def cpu_s(action: Callable[[], object], repeats: int = 1) -> float:
    """The best of three."""
    times = []
    for _ in range(3):
        started = time.process_time()
        for _ in range(repeats):
            action()
        times.append((time.process_time() - started) / repeats)
    return min(times)


def plain_read(path: Path) -> object:
    if path.suffix == ".parquet":
        return pd.read_parquet(path)
    return pd.read_csv(path)


def write_a_year(source: Path, folder: Path) -> dict[str, Path]:
    """The source's prices, repeated to fill a year."""
    times = pd.date_range("2025", "2026", freq="min", inclusive="left", tz="UTC", unit="ms")
    frame = pd.read_parquet(source)
    frame = frame.iloc[np.arange(len(times)) % len(frame)].assign(time=times)
    frame.to_parquet(parquet := folder / "BTCUSDT.parquet", index=False)
    frame.to_csv(dated := folder / "BTCUSDT-dates.csv", index=False)
    frame.assign(time=times.asi8).to_csv(epoch := folder / "BTCUSDT-epoch.csv", index=False)
    return {"Parquet": parquet, "CSV with dates": dated, "CSV with epoch times": epoch}


def talib_four(bars: Array) -> object:
    high, low, close = (np.ascontiguousarray(bars[name]) for name in ("high", "low", "close"))
    return (
        talib.RSI(close),
        talib.MACD(close),
        talib.NATR(high, low, close),
        talib.STOCHF(high, low, close, 14),
    )


def report(task: str, ours_s: float, other: str, theirs_s: float) -> None:
    print(f"| {task} | {ours_s * 1e3:.3g} | {other} | {ours_s / theirs_s:.2f} |")


def main(data: Path) -> None:
    source = data / "candles" / "BTCUSDT-1m.parquet"
    bars = read_candles([source], print)[0].bars
    print("| Task | CPU ms | Beside | Ratio |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        for kind, path in write_a_year(source, Path(folder)).items():
            ours, theirs = cpu_s(partial(read_candles, [path], print)), cpu_s(partial(plain_read, path))
            report(f"Read and check a year of 1m candles, {kind}", ours, "pandas, unchecked", theirs)
    window, four = bars[-warm_up(BAR_FEATURE_NAMES) :], "TA-Lib, four indicators"
    ours = cpu_s(partial(latest_features, window, BAR_FEATURE_NAMES), 2000)
    report("All features of one bar", ours, four, cpu_s(partial(talib_four, window), 2000))
    ours = cpu_s(partial(feature_table, bars, BAR_FEATURE_NAMES))
    report(f"All features of {len(bars):,} bars", ours, four, cpu_s(partial(talib_four, bars)))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
