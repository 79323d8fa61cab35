"""Each strategy's life and epochs, as windows whose net PnL is the account's own."""

import json
import sqlite3
from collections import defaultdict
from dataclasses import dataclass, replace
from decimal import Decimal

from tickpaper.report.activity import Window
from tickpaper.report.records import Table


@dataclass(frozen=True)
class Stretch:
    window: Window
    starting_equity: float
    epoch: int
    cause: str
    settings: str  # as stored


@dataclass(frozen=True)
class StrategyHistory:
    kind: str
    standing: str
    bar_interval: str
    whole: Stretch
    epochs: list[Stretch]

    @property
    def stretches(self) -> list[Stretch]:
        """Those that get a verdict of their own. A lone epoch is the whole history."""
        return [self.whole, *self.epochs] if len(self.epochs) > 1 else [self.whole]


def read_histories(db: sqlite3.Connection, resets: Table, end_ns: int) -> dict[str, StrategyHistory]:
    starts = defaultdict(list)
    for name, *start in db.execute("SELECT strategy, time_ns, equity, epoch, cause, settings FROM epochs"):
        starts[name].append(start)

    histories = {}
    accounts = "SELECT strategy, kind, standing, bar_interval, equity, net_pnl FROM accounts ORDER BY 1"
    for name, kind, standing, bar_interval, equity, net_pnl in db.execute(accounts).fetchall():
        epochs: list[Stretch] = []
        paid_in = resets.of(name)
        ends = [*(start[:2] for start in starts[name][1:]), (end_ns, equity)]
        for (from_ns, opening, epoch, cause, terms), (to_ns, closing) in zip(starts[name], ends, strict=True):
            pnl = float(Decimal(closing) - Decimal(opening))
            pnl -= float(paid_in["amount"][paid_in["epoch"] == epoch].sum())
            notional = json.loads(terms)["strategy"]["notional"]
            # The very first event may already bring a signal.
            window = Window(name, from_ns if epochs else from_ns - 1, to_ns, notional, pnl)
            epochs.append(Stretch(window, float(opening), epoch, cause, terms))
        window = replace(epochs[-1].window, start_ns=epochs[0].window.start_ns, net_pnl=float(net_pnl))
        histories[name] = StrategyHistory(
            kind, standing, bar_interval, replace(epochs[0], window=window), epochs
        )
    return histories
