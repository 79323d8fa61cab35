"""How often the check of a table misses a rare leak: python benchmarks/look_ahead.py CANDLES [TRIALS]

CANDLES is a Parquet file of one symbol's 1m candles. The rule follows the last bar, so it changes at every
other row and gives no hint of where it leaks. On rows picked by a hash of their time, it turns round if
something in the future is so. The yardstick asks for each of the check's 3,000 sampled rows alone.
"""

import sys
import time
from functools import partial

import numpy as np
import pandas as pd

import tickpaper
from tickpaper.bars import empty_bars
from tickpaper.config.load import TRIAL_INSTRUMENT
from tickpaper.plugins import agreement

WARM_UP = 200
ONE_ROW_IN = (400, 4000)


def without_blanks(close):
    return (close.dropna().diff().shift(-1) > 0).reindex(close.index, fill_value=False)


# Each gives another answer than it would live on about half of the rows.
LEAKS = {
    "`shift(-1)`": lambda close: close.shift(-1) > close,
    "`shift(-1)` after `dropna`": without_blanks,
    "`shift(-30)`": lambda close: close.shift(-30) > close,
    "A centred window": lambda close: close.rolling(11, center=True).mean() > close,
    "The close of the hour": lambda close: close.groupby(close.index.floor("h")).transform("last") > close,
    "The column's mean": lambda close: close > close.mean(),
    "The column's deviation": lambda close: close.diff(60).abs() > 0.01 * close.std(),
    "The same, seldom reached": lambda close: close.diff(60).abs() > 0.5 * close.std(),
    "The deviation of its returns": lambda close: close.diff().abs() > 0.45 * close.diff().std(),
    "The rank in the column": lambda close: close.rank(pct=True) > 0.5,
    "Too long a window": lambda close: close.shift(WARM_UP + 50) > close,
}
HONEST = {
    "50/200 cross": lambda close: np.sign(close.rolling(50).mean() - close.rolling(200).mean()),
    "3/6 cross, with ties": lambda close: np.sign(close.rolling(3).mean() - close.rolling(6).mean()),
    "EMA cross": lambda close: np.sign(close.ewm(span=8).mean() - close.ewm(span=21).mean()),
    "RSI": lambda close: (
        close.diff().clip(lower=0).ewm(alpha=1 / 10).mean() / close.diff().abs().ewm(alpha=1 / 10).mean()
    ),
    "Rolling rank": lambda close: close.rolling(100).rank(pct=True),
    "Z-score": lambda close: ((close - close.rolling(20).mean()) / close.rolling(20).std()).clip(-1, 1),
    "The last whole hour": lambda close: np.sign(
        close - close.resample("1h").last().shift().reindex(close.index, method="ffill")
    ),
}


def picked(open_ns, one_in, trial):
    mixed = (open_ns // 60_000_000_000 + (trial << 32)).astype(np.uint64)
    for _ in range(2):
        mixed = (mixed ^ (mixed >> np.uint64(31))) * np.uint64(0x9E3779B97F4A7C15)
    return mixed < np.uint64(2**64 // one_in)


def leaking(leak, one_in, trial, close):
    turns = picked(close.index.asi8, one_in // 2, trial) & leak(close).to_numpy()
    return np.where(np.diff(close.to_numpy(), prepend=np.nan) > 0, 1, -1) * np.where(turns, -1, 1)


def maker(formula):
    class Rule(tickpaper.TableStrategy):
        bars = tickpaper.BarNeed("1m", WARM_UP)

        def signals(self, frame):
            return formula(frame.close)

    return partial(Rule, None, TRIAL_INSTRUMENT)


def passes(formula, bars, check=agreement.checked_tables):
    try:
        check({"X": maker(formula)}, {"X": bars})
    except tickpaper.InputError:
        return False
    return True


def passes_alone(formula, bars, may_leak):
    """Only a picked row can differ, so the others need not be asked for."""
    whole = agreement._Pass("X", maker(formula), bars)
    return all(whole.agrees(row, WARM_UP) for row in whole.sample(agreement.CHECKED_ROWS) if may_leak[row])


def read_bars(path):
    frame = pd.read_parquet(path)
    bars = empty_bars(len(frame))
    bars["open_ns"] = pd.DatetimeIndex(frame["time"]).as_unit("ns").asi8
    for name in ("open", "high", "low", "close", "volume"):
        bars[name] = frame[name]
    return bars


def main(path, trials="40"):
    bars = read_bars(path)
    agreement._too_short = lambda *_: tickpaper.InputError("short")  # finding how short takes long
    print(f"| Misses in {trials} | " + " | ".join(f"1 row in {n}: check | alone" for n in ONE_ROW_IN) + " |")
    for name, leak in LEAKS.items():
        cells = []
        for one_in in ONE_ROW_IN:
            missed = np.zeros(2, int)
            for trial in range(int(trials)):
                formula = partial(leaking, leak, one_in, trial)
                may_leak = picked(bars["open_ns"], one_in // 2, trial)
                missed += passes(formula, bars), passes_alone(formula, bars, may_leak)
            cells += missed.tolist()
        print(f"| {name} | {' | '.join(map(str, cells))} |", flush=True)
    print("\n| Honest rule | Passes | CPU, s |")
    for name, formula in HONEST.items():
        began = time.process_time()
        print(f"| {name} | {passes(formula, bars)} | {time.process_time() - began:.2f} |")


if __name__ == "__main__":
    main(*sys.argv[1:])
