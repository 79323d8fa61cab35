import json
import sqlite3
from contextlib import closing

import numpy as np
import pandas as pd
import pytest

from price_paths import START_NS
from support import replay
from tickpaper.simulator import GeneratedMarket
from tickpaper.units import HOUR

PLANNED = """
import json
import tickpaper

class Planned(tickpaper.Strategy):
    class Params(tickpaper.Params, frozen=True):
        plans: str = "{}"

    class State(tickpaper.State):
        bars: int = 0

    bars = tickpaper.BarNeed("1h", 1)

    def setup(self):
        self.plan = json.loads(self.params.plans).get(self.instrument.symbol, [])

    def on_bar(self, market, bars):
        self.state.bars += 1
        terms = self.plan[self.state.bars - 1] if self.state.bars <= len(self.plan) else None
        return terms and tickpaper.Signal(**terms)
"""


class HourlyCandles:
    """Replays candles written by hand, with a signal planned for each close, and without costs."""

    def __init__(self, folder):
        self.folder, self.runs = folder, 0
        (folder / "planned.py").write_text(PLANNED)
        reply = GeneratedMarket(["ETHUSDT", "SOLUSDT"]).instruments_reply()
        (folder / "instruments.json").write_text(json.dumps(reply))

    def run(self, candles, plan, settings="", hours=None, marks=None, **columns):
        """`candles` and `plan` are ETHUSDT's, or else by symbol. Returns each fill's purpose and price."""
        if not isinstance(candles, dict):
            candles, plan = {"ETHUSDT": candles}, {"ETHUSDT": plan}
        for symbol, rows in candles.items():
            frame = pd.DataFrame(rows, columns=["open", "high", "low", "close"], dtype=float)
            times = START_NS + HOUR * np.array(hours or range(len(rows)))
            extra = {"volume": 1, "funding_rate": 0.0} | columns
            frame.assign(open_ns=times, **extra).to_csv(self.folder / f"{symbol}.csv", index=False)
        config = f"""
            [feed]
            symbols = {json.dumps(list(candles))}
            [broker]
            candle_spread_bps = 0
            candle_slippage_bps = 0
            taker_fee_bps = 0
            maker_fee_bps = 0
            [strategies.s]
            kind = "planned.py:Planned"
            plans = '{json.dumps(plan)}'
            {settings}
        """
        self.runs += 1
        self.state, self.warnings = self.folder / f"state{self.runs}", []
        files, instruments = (
            [self.folder / f"{name}.csv" for name in candles],
            self.folder / "instruments.json",
        )
        if marks is not None:
            marks.to_csv(file := self.folder / "ETHUSDT-1h-mark.csv", index=False)
            files.append(file)
        [self.account] = replay(files, config, self.state, instruments, warn=self.warnings.append).accounts
        return [(fill.purpose, float(fill.price)) for fill in self.table("fills").itertuples()]

    def table(self, name):
        with closing(sqlite3.connect(self.state / "journal.sqlite")) as journal:
            return pd.read_sql(f"select * from {name}", journal)

    def doubts(self):
        """By kind: how much worse, and how much better."""
        sums = self.table("doubts").groupby("kind")[["worse_usdt", "better_usdt"]].sum()
        return {kind: pytest.approx(tuple(row), abs=1e-6) for kind, row in sums.iterrows()}


@pytest.fixture
def hourly(tmp_path):
    return HourlyCandles(tmp_path)
