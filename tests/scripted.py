"""Candles written by hand, and a strategy that follows a script on them."""

import json

import numpy as np
import pandas as pd

from support import replay
from tickpaper.report.build import build_report
from tickpaper.simulator import GeneratedMarket
from tickpaper.storage.journal import Journal

FREE = "[broker]\ntaker_fee_bps = 0\nmaker_fee_bps = 0\ncandle_spread_bps = 0\ncandle_slippage_bps = 0\n"
PLUGIN = '''
import json
import tickpaper


class Scripted(tickpaper.Strategy):
    """`script` has a Signal's fields, or null, for each close. Without more, the last signal stands."""

    price_only = True

    class Params(tickpaper.Params, frozen=True):
        script: str = "[]"

    class State(tickpaper.State):
        turn: int = 0

    def setup(self):
        self.script = json.loads(self.params.script)
        if isinstance(self.script, dict):
            self.script = self.script.get(self.instrument.symbol, [])

    def on_book(self, market):
        turn, self.state.turn = self.state.turn, self.state.turn + 1
        line = self.script[turn] if turn < len(self.script) else None
        if line is None:
            return None
        return tickpaper.Signal(**line) if isinstance(line, dict) else tickpaper.Signal(float(line))
'''


def scripted(script, name="test", more=""):
    return f"[strategies.{name}]\nkind = 'scripted.py:Scripted'\nscript = '{json.dumps(script)}'\n{more}\n"


def candles(rows, interval="D", funding_rate=0.0):
    """Rows of open, high, low and close."""
    times = pd.date_range("2025-01-01", periods=len(rows), freq=interval, name="time")
    frame = pd.DataFrame(np.asarray(rows, float), times, ["open", "high", "low", "close"])
    return frame.round(4).assign(volume=1e9, funding_rate=funding_rate)


def along(prices, points=1, **options):
    """Candles of so many moves each along a path."""
    prices = np.asarray(prices, float)
    inside = np.column_stack([prices[:-1:points], prices[1:].reshape(-1, points)])
    columns = [inside[:, 0], inside.max(axis=1), inside.min(axis=1), inside[:, -1]]
    return candles(np.column_stack(columns), **options)


def write_inputs(folder, frames):
    """`frames` is one symbol's candles, or several symbols' by name. Returns the files and instruments."""
    frames = frames if isinstance(frames, dict) else {"SOLUSDT": frames}
    folder.mkdir(exist_ok=True)
    (folder / "scripted.py").write_text(PLUGIN)
    for symbol, frame in frames.items():
        frame.to_csv(folder / f"{symbol}.csv")
    reply = GeneratedMarket(list(frames)).instruments_reply()
    for row in reply["result"]["list"]:
        row["priceFilter"] |= {"tickSize": "0.0001", "minPrice": "0.0001"}
        row["lotSizeFilter"] |= {"qtyStep": "0.0001", "minOrderQty": "0.0001"}
        row["lotSizeFilter"] |= {"maxOrderQty": "1000000", "maxMktOrderQty": "1000000"}
    (folder / "instruments.json").write_text(json.dumps(reply))
    return [folder / f"{symbol}.csv" for symbol in frames], folder / "instruments.json"


def report_of(state):
    with Journal(state / "journal.sqlite") as journal:
        return build_report(journal)


def replayed(folder, frames, config):
    """The report of a replay into `folder / "state"`."""
    files, instruments = write_inputs(folder, frames)
    replay(files, config, folder / "state", instruments)
    return report_of(folder / "state")
