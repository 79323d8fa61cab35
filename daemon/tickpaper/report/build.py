"""From a journal to a report."""

import sqlite3
from collections.abc import Sequence
from typing import Any

import numpy as np
from msgspec import structs

from tickpaper.bars.bar import INTERVALS_NS
from tickpaper.errors import InputError
from tickpaper.report import performance
from tickpaper.report.activity import Activity, Window
from tickpaper.report.caveats import Caveats
from tickpaper.report.periods import StrategyHistory, Stretch, read_histories
from tickpaper.report.price_response import PriceResponse
from tickpaper.report.prices import Prices
from tickpaper.report.records import Records, during, total_at
from tickpaper.report.results import (
    REPORT_FORMAT,
    Caveat,
    Curves,
    Epoch,
    Gaps,
    HealthPoint,
    Incident,
    Outages,
    Report,
    StrategyReport,
)
from tickpaper.report.shapes import LegTally, QuoteTally
from tickpaper.report.study import study
from tickpaper.report.tally import Tally
from tickpaper.report.verdict import judge
from tickpaper.storage.journal import Journal
from tickpaper.units import SECOND
from tickpaper.validation import suggest

LIVE_MIDS_LAG_NS = 5 * SECOND
HEALTH_POINTS = 300
INCIDENTS_LISTED = 25


class Examination:
    """Everything that is measured over one stretch of a strategy's history."""

    def __init__(self, stretch: Stretch, bar_interval: str, candle_interval: str, records: Records) -> None:
        self.window = stretch.window
        self.tally = Tally(self.window, records)
        self._response = PriceResponse(self.window, INTERVALS_NS.get(bar_interval or candle_interval, 0))
        self._quotes = QuoteTally(self.tally, INTERVALS_NS.get(candle_interval, 0))
        self._legs = LegTally(self.tally) if self.tally.is_portfolio else None
        self._starting_equity = stretch.starting_equity
        self._records = records

    def add(self, activity: Activity, prices: Prices) -> None:
        self.tally.add(activity, prices)
        self._response.add(activity, prices)
        self._quotes.add(activity, prices)
        if self._legs:
            self._legs.add(activity, prices)

    def curves(self) -> Curves:
        return performance.curves(self.tally, self._legs.paths if self._legs else None)

    def findings(self, trials: int, caveats: list[Caveat]) -> dict[str, Any]:
        """The fields of a `Period`."""
        window, tally, response = self.window, self.tally, self._response
        samples = self._records.equity.of(window.strategy)
        resets = self._records.resets.of(window.strategy)
        samples = samples[during(samples["time"], window.start_ns, window.end_ns)]
        # A sample at the very moment of a reset could lie on either side of it.
        samples = samples[~np.isin(samples["time"], resets["time"])]
        paid_in = total_at(resets, samples["time"]) - total_at(resets, tally.grid[:1])
        cost_rate = tally.cost_rate("delay", "spread", "depth", "fees")
        stops = self._records.stops.of(window.strategy, window.start_ns, window.end_ns)
        return structs.asdict(judge(tally.evidence(), trials, caveats, stops)) | {
            "start_ns": window.start_ns,
            "end_ns": window.end_ns,
            "months": tally.months(),
            "breakdown": tally.breakdown(),
            "quoting": self._quotes.result(),
            "legs": self._legs.result() if self._legs else None,
            "comparisons": performance.comparisons(tally),
            "performance": performance.performance(tally, self._starting_equity, samples["equity"] - paid_in),
            "trading": tally.trading(),
            "symbols": tally.symbols,
            "signals": response.signals,
            "markouts": response.markouts(),
            "resting_orders": response.resting_orders(),
            "confidence": response.confidence(),
            "blocked": response.blocked(self._records.blockers, cost_rate),
        }


def build_report(journal: Journal, only: Sequence[str] = (), trials: int = 1) -> Report:
    """`trials` is how many strategies the user says were tried in all. The journal may know of more."""
    with journal.transaction():
        db, facts = journal.db, journal.facts()
        end_ns = facts.get("time_ns", 0)
        histories = read_histories(db, end_ns)
        for name in only:
            if name not in histories:
                raise InputError(
                    f"{journal.path.parent} has no strategy {name!r}; {suggest(name, histories)}"
                )
        start_ns = min((history.whole.window.start_ns + 1 for history in histories.values()), default=end_ns)
        trials = max(
            trials, facts.get("trials", 1), sum(len(history.stretches) for history in histories.values())
        )
        histories = {name: history for name, history in histories.items() if not only or name in only}
        records, candles = Records(db), facts.get("candle_interval", "")
        examined = {
            name: [
                Examination(stretch, history.bar_interval, candles, records) for stretch in history.stretches
            ]
            for name, history in histories.items()
        }
        source = facts.get("source", "live")
        mids_until_ns = end_ns - LIVE_MIDS_LAG_NS if source == "live" else end_ns
        gaps = study(records, (one for own in examined.values() for one in own), end_ns, mids_until_ns)
        health, outages = _health(db, start_ns, end_ns), _outages(db, gaps)
        known = Caveats(db)
        caveats = {one.window: known.of(one.window) for own in examined.values() for one in own}
    strategies = {
        name: _strategy(history, examined[name], health.get(name, []), trials, caveats)
        for name, history in histories.items()
    }
    simulated, approximate = bool(facts.get("simulated")), bool(facts.get("approximate_fills"))
    return Report(
        REPORT_FORMAT, source, simulated, start_ns, end_ns, approximate, trials, strategies, outages
    )


def _strategy(
    history: StrategyHistory,
    examined: list[Examination],
    health: list[HealthPoint],
    trials: int,
    caveats: dict[Window, list[Caveat]],
) -> StrategyReport:
    whole, *parts = (one.findings(trials, caveats[one.window]) for one in examined)
    epochs = [
        Epoch(**findings, epoch=stretch.epoch, cause=stretch.cause)
        for findings, stretch in zip(parts or [whole], history.epochs, strict=True)
    ]
    return StrategyReport(
        **whole,
        kind=history.kind,
        standing=history.standing,
        bar_interval=history.bar_interval,
        epochs=epochs,
        health=health,
        curves=examined[0].curves(),
    )


def _health(db: sqlite3.Connection, start_ns: int, end_ns: int) -> dict[str, list[HealthPoint]]:
    query = """
        SELECT strategy, max(time_ns), avg(loss), avg(prior) FROM (
            SELECT strategy, time_ns, json_extract(figures, '$.log_loss') AS loss,
                json_extract(figures, '$.prior_log_loss') AS prior FROM health
        ) WHERE loss NOT NULL AND prior NOT NULL GROUP BY strategy, time_ns / ? ORDER BY 2
    """
    health: dict[str, list[HealthPoint]] = {}
    for name, *point in db.execute(query, [(end_ns - start_ns) // HEALTH_POINTS + 1]):
        health.setdefault(name, []).append(HealthPoint(*point))
    return health


def _outages(db: sqlite3.Connection, gaps: dict[str, Gaps]) -> Outages:
    troubles = "FROM notices WHERE level != 'info'"
    counts = dict(db.execute(f"SELECT event, count(*) {troubles} GROUP BY event ORDER BY 2 DESC, 1"))
    latest = db.execute(
        f"SELECT time_ns, event, strategy, symbol, detail {troubles} ORDER BY rowid DESC LIMIT ?",
        [INCIDENTS_LISTED],
    )
    return Outages(gaps, counts, [Incident(*row) for row in latest])
