"""A portfolio's PnL before costs, beside vectorbt's for the same wishes.

Usage: python benchmarks/portfolio_pnl.py DATA_FOLDER PYTHON_WITH_VECTORBT

tickpaper runs the `momentum` kind. vectorbt gets that rule written in pandas, and nothing from the replay.
"""

import argparse
import json
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd

from tickpaper import notebook

BALANCE, NOTIONAL = 1e8, 10_000
LOOKBACK_DAYS, REBALANCE_DAYS, SHARE = 21, 7, 0.2
MODES = ("cross_section", "time_series")
CONFIG = {
    "feed": {"rest_url": "http://127.0.0.1:9"},  # no exchange: the terms are worked out from the file
    "broker": {"taker_fee_bps": 0, "candle_spread_bps": 0, "candle_slippage_bps": 0},
    "strategies": {
        mode: {"kind": "momentum", "mode": mode, "balance": BALANCE, "notional": NOTIONAL} for mode in MODES
    },
}


def wished_sides(closes: pd.DataFrame, mode: str) -> pd.DataFrame:
    """At each close."""
    returns = (closes / closes.shift(LOOKBACK_DAYS) - 1).where(closes.rolling(LOOKBACK_DAYS + 1).min() > 0)
    if mode == "time_series":
        sides = np.sign(returns).fillna(0)
    else:
        ranks, listed = returns.rank(axis=1, method="first"), returns.count(axis=1)
        count = (listed * SHARE).round()
        sides = ranks.gt(listed - count, axis=0).astype(int) - ranks.le(count, axis=0)
    days = (closes.index - pd.Timestamp(0, tz="UTC")).days
    return sides[days % REBALANCE_DAYS == 0].reindex(closes.index).ffill().fillna(0)


def targets(closes: pd.DataFrame, mode: str, lots: pd.Series | None) -> pd.DataFrame:
    """Sized at the close at which the wish changes, and traded at the next open."""
    sides = wished_sides(closes, mode)
    qty = sides * NOTIONAL / closes
    if lots is not None:
        qty = np.trunc((qty / lots).round(6)) * lots
    return qty.where(sides != sides.shift(fill_value=0)).shift()


def vectorbt_pnl(python: str, **tables: pd.DataFrame) -> tuple[pd.DataFrame, int]:
    script = Path(__file__).with_name("peers") / "portfolio_pnl.py"
    asked = json.dumps({name: table.to_numpy().tolist() for name, table in tables.items()})
    answer = json.loads(subprocess.check_output([python, script], input=asked, text=True))
    like = tables["marks"]
    return pd.DataFrame(answer["pnl"], like.index, like.columns), answer["orders"]


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("python")
    options = parser.parse_args()
    path = options.data / "candles/universe-1d.parquet"
    candles, ours = pd.read_parquet(path), notebook.replay(path, CONFIG)
    time = candles.select_dtypes(["datetime", "datetimetz"]).columns[0]
    candles["day"] = pd.to_datetime(candles[time], utc=True)
    opens, closes = (candles.pivot(index="day", columns="symbol", values=name) for name in ("open", "close"))
    marks = opens.shift(-1).fillna(closes)  # at midnight the next open is the latest price
    lots = 10 ** (-np.floor(np.log10(opens.bfill().iloc[0])) - 2)  # as docs/replay.md gives them
    print(f"{closes.shape[1]} symbols, {closes.index[0]:%F} to {closes.index[-1]:%F}\n")
    print("| Mode | Run by | Orders | PnL, USDT | Largest gap on any day |\n|---|---|---|---|---|")
    for mode in MODES:
        account = ours.accounts.set_index("strategy").loc[mode]
        samples = ours.equity[ours.equity.strategy == mode].groupby("time").equity.last()
        curve = samples.reindex(closes.index + pd.Timedelta(days=1), method="ffill").to_numpy() - BALANCE
        curve[-1] = account.net_pnl  # the last close has no sample, since nothing follows it
        print(f"| {mode} | tickpaper | {(ours.fills.strategy == mode).sum():,} | {account.net_pnl:,.2f} | |")
        for name, rounding in (("vectorbt", None), ("vectorbt, in whole lots", lots)):
            wishes = targets(closes, mode, rounding)
            pnl, orders = vectorbt_pnl(options.python, opens=opens, marks=marks, targets=wishes)
            total = pnl.sum(axis=1).to_numpy()
            print(f"| {mode} | {name} | {orders:,} | {total[-1]:,.2f} | {abs(total - curve).max():,.2f} |")


if __name__ == "__main__":
    main()
