"""From a journal to a report."""

import sqlite3
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from msgspec import structs

from tickpaper.bars.bar import INTERVALS_NS
from tickpaper.errors import InputError
from tickpaper.report import performance
from tickpaper.report.activity import Activity
from tickpaper.report.break_even import Levers
from tickpaper.report.caveats import Caveats
from tickpaper.report.health import read_health
from tickpaper.report.idleness import why_idle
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
    Period,
    Report,
    StrategyReport,
)
from tickpaper.report.run_facts import RunFacts, read_facts
from tickpaper.report.settings_table import flat_settings
from tickpaper.report.shapes import LegTally, QuoteTally
from tickpaper.report.study import Reader, study
from tickpaper.report.tally import Tally
from tickpaper.report.trip_log import TripLog
from tickpaper.report.verdict import judge
from tickpaper.storage.journal import Journal
from tickpaper.validation import suggest

INCIDENTS_LISTED = 25


class Examination:
    """Everything that is measured over one stretch of a strategy's history."""

    def __init__(self, stretch: Stretch, bar_ns: int, run: RunFacts, records: Records) -> None:
        self.window = window = stretch.window
        self.tally = Tally(window, records)
        unthinned = replace(window, start_ns=min(max(window.start_ns, run.thinned_until_ns), window.end_ns))
        self._response = PriceResponse(unthinned, bar_ns)
        self._quotes = QuoteTally(self.tally, run.candle_ns)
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
            "performance": performance.performance(
                tally, self._starting_equity, samples["time"], samples["equity"] - paid_in
            ),
            "trading": tally.trading(),
            "symbols": tally.symbols,
            "signals": response.signals,
            "markouts": response.markouts(),
            "resting_orders": response.resting_orders(),
            "confidence": response.confidence(),
            "blocked": response.blocked(list(self._records.blockers), cost_rate),
        }


class StrategyStudy:
    """A strategy's whole life and each of its epochs."""

    def __init__(self, history: StrategyHistory, run: RunFacts, records: Records) -> None:
        self._history = history
        bar_ns = INTERVALS_NS.get(history.bar_interval, run.candle_ns)
        self._examined = [Examination(stretch, bar_ns, run, records) for stretch in history.stretches]
        self._trips = TripLog(history.whole.window)
        self._levers = Levers(
            self._examined[0].tally, bar_ns, not run.approximate_fills, run.thinned_until_ns
        )
        self.readers: list[Reader] = [*self._examined, self._trips, self._levers]

    def result(
        self, db: sqlite3.Connection, trials: int, caveats: Caveats, health: list[HealthPoint]
    ) -> StrategyReport:
        history = self._history
        whole, *parts = (one.findings(trials, caveats.of(one.window)) for one in self._examined)
        return StrategyReport(
            **whole,
            kind=history.kind,
            standing=history.standing,
            bar_interval=history.bar_interval,
            settings=flat_settings(history.epochs[-1].settings),
            why_idle=[] if whole["trading"].fills else why_idle(db, history.whole.window.strategy),
            break_even=self._levers.result(Period(**whole)),
            trips=self._trips.trips(),
            epochs=[
                Epoch(**findings, epoch=stretch.epoch, cause=stretch.cause)
                for findings, stretch in zip(parts or [whole], history.epochs, strict=True)
            ],
            health=health,
            curves=self._examined[0].curves(),
            price_charts=self._trips.charts(),
        )


def build_report(journal: Journal, only: Sequence[str] = (), trials: int = 1) -> Report:
    """`trials` is how many strategies the user says were tried in all. The journal may know of more."""
    with journal.transaction():
        db, run = journal.db, read_facts(journal)
        records = Records(db)
        histories = read_histories(db, records.resets, run.end_ns)
        check_names(journal, only, histories)
        start_ns = min((one.whole.window.start_ns + 1 for one in histories.values()), default=run.end_ns)
        trials = max(trials, run.trials, sum(len(history.stretches) for history in histories.values()))
        studies = {
            name: StrategyStudy(history, run, records)
            for name, history in histories.items()
            if not only or name in only
        }
        readers = [reader for one in studies.values() for reader in one.readers]
        gaps = study(records, readers, run.end_ns, run.mids_until_ns)
        health, caveats = read_health(journal, start_ns, run.end_ns), Caveats(db)
        return Report(
            format=REPORT_FORMAT,
            source=run.source,
            inputs=run.inputs,
            simulated=run.simulated,
            start_ns=start_ns,
            end_ns=run.end_ns,
            thinned_until_ns=run.thinned_until_ns or None,
            approximate_fills=run.approximate_fills,
            trials=trials,
            strategies={
                name: one.result(db, trials, caveats, health.get(name, [])) for name, one in studies.items()
            },
            outages=_outages(db, gaps),
        )


def check_names(journal: Journal, names: Sequence[str], histories: dict[str, StrategyHistory]) -> None:
    for name in names:
        if name not in histories:
            raise InputError(f"{journal.path.parent} has no strategy {name!r}; {suggest(name, histories)}")


def _outages(db: sqlite3.Connection, gaps: dict[str, Gaps]) -> Outages:
    troubles = "FROM notices WHERE level != 'info'"
    counts = dict(db.execute(f"SELECT event, count(*) {troubles} GROUP BY event ORDER BY 2 DESC, 1"))
    latest = db.execute(
        f"SELECT time_ns, event, strategy, symbol, detail {troubles} ORDER BY rowid DESC LIMIT ?",
        [INCIDENTS_LISTED],
    )
    return Outages(gaps, counts, [Incident(*row) for row in latest])
