"""Hourly candles in which each return carries over into the next by a chosen share."""

import json
from pathlib import Path

import numpy as np
import pandas as pd

from tickpaper.simulator import GeneratedMarket

START = pd.Timestamp("2024-01-01", tz="UTC")
TRAINERS = Path(__file__).with_name("trainers.py")


def write_candles(folder, carry_over, seed=0):
    """`carry_over` has a number for each hour. Returns the candles and their contract."""
    moves = np.random.default_rng(seed).normal(0, 0.01, len(carry_over))
    for hour in range(1, len(moves)):
        moves[hour] += carry_over[hour] * moves[hour - 1]
    close = 1000 * np.cumprod(1 + moves)
    opens = np.append(1000, close[:-1])
    table = {"time": pd.date_range(START, periods=len(close), freq="h"), "open": opens, "close": close}
    table |= {"high": np.maximum(opens, close), "low": np.minimum(opens, close), "volume": 1e6}
    pd.DataFrame(table | {"funding_rate": 0.0}).to_csv(folder / "SOLUSDT.csv", index=False)
    (folder / "contracts.json").write_text(json.dumps(GeneratedMarket(["SOLUSDT"]).instruments_reply()))
    return folder / "SOLUSDT.csv", folder / "contracts.json"


def strategy(name, trainer=None, every_days=10, window_days=20, own="", retrain=""):
    """`trainer` is a kind, or a function of trainers.py."""
    text = f"""
        [strategies.{name}]
        kind = "onnx"
        inputs = ["return_1"]
        interval = "1h"
        predicts = "return_bps"
        entry_bps = 15
        limits = {{max_drawdown_pct = 100, max_daily_loss_pct = 100}}
        {own}
    """
    if trainer is None:
        return text
    return f"""{text}
        [strategies.{name}.retrain]
        trainer = "{trainer if trainer == "gbm" else f"{TRAINERS}:{trainer}"}"
        every_days = {every_days}
        window_days = {window_days}
        {retrain}
    """
