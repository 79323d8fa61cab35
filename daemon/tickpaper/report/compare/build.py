"""From two journals to a comparison."""

from dataclasses import replace
from typing import Any

import numpy as np

from tickpaper.bars.bar import INTERVALS_NS
from tickpaper.errors import InputError
from tickpaper.report import trades, wording
from tickpaper.report.activity import Activity, Window
from tickpaper.report.build import check_names
from tickpaper.report.caveats import Caveats
from tickpaper.report.compare.difference import bets_on_the_gap, leader, paired_interval
from tickpaper.report.compare.parting import Parting, Side
from tickpaper.report.compare.results import (
    COMPARISON_FORMAT,
    BothCurves,
    Comparison,
    Outcome,
    Pair,
    Run,
    Setting,
    Shared,
)
from tickpaper.report.doubts import is_negligible
from tickpaper.report.periods import read_histories
from tickpaper.report.prices import Prices
from tickpaper.report.records import Records
from tickpaper.report.run_facts import read_facts
from tickpaper.report.settings_table import flat_settings
from tickpaper.report.study import prices_of
from tickpaper.report.tally import Tally
from tickpaper.report.thinning import extremes
from tickpaper.storage.journal import Journal
from tickpaper.units import DAY, MINUTE, SECOND

CURVE_STRETCHES = 200
TICK_SLACK_NS = SECOND
MOST_BAR_SLACK_NS = 2 * MINUTE  # a live bar may wait that long for its last values


class _Source:
    """One of the two journals."""

    def __init__(self, journal: Journal) -> None:
        self.journal, self.facts = journal, read_facts(journal)
        self.records, self.caveats = Records(journal.db), Caveats(journal.db)
        self.histories = read_histories(journal.db, self.records.resets, self.facts.end_ns)

    def described(self, paired: list[str]) -> Run:
        facts, unpaired = self.facts, [name for name in self.histories if name not in paired]
        folder = str(self.journal.path.parent)
        return Run(folder, facts.source, facts.inputs, facts.simulated, facts.approximate_fills, unpaired)

    def symbols(self, strategy: str) -> list[str]:
        return sorted(symbol for name, symbol in self.records.traders if name == strategy)

    def settings(self, strategy: str, time_ns: int) -> dict[str, Any]:
        """Those in force at that time."""
        epochs = self.histories[strategy].epochs
        epoch = next((one for one in reversed(epochs) if one.window.start_ns < time_ns), epochs[0])
        return flat_settings(epoch.settings) | {"(symbols with signals)": self.symbols(strategy)}

    def outcome(self, tally: Tally) -> Outcome:
        window, trading = tally.window, tally.trading()
        caveats = [caveat for caveat in self.caveats.of(window) if not is_negligible(caveat)]
        stops = self.records.stops.of(window.strategy, window.start_ns, window.end_ns)
        return Outcome(tally.net_pnl, trading.fills, trading.fees, tally.parts["funding"], caveats, stops)


class _Pairing:
    """Two strategies over the time that both ran."""

    def __init__(self, sources: tuple[_Source, _Source], names: tuple[str, str]) -> None:
        self._both = list(zip(sources, names, strict=True))
        histories = [source.histories[name] for source, name in self._both]
        whole = [history.whole.window for history in histories]
        # Thinning drops signals, and what is left would pass for a difference.
        self._thinned_ns = max(source.facts.thinned_until_ns for source in sources)
        self.start_ns = max(self._thinned_ns, *(window.start_ns for window in whole))
        self.end_ns = min(window.end_ns for window in whole)
        self.symbols = {symbol for source, name in self._both for symbol in source.symbols(name)}
        if self.end_ns <= self.start_ns + 1:
            self.symbols, self._tallies = set(), []
            return
        is_whole = all((one.start_ns, one.end_ns) == (self.start_ns, self.end_ns) for one in whole)
        windows: list[Window] = whole
        if not is_whole:
            windows = [
                replace(one, start_ns=self.start_ns, end_ns=self.end_ns, net_pnl=None) for one in whole
            ]
        self._tallies = [
            Tally(window, source.records) for window, source in zip(windows, sources, strict=True)
        ]
        candles_ns = [source.facts.candle_ns for source in sources]
        bar_ns = max(*candles_ns, *(INTERVALS_NS.get(history.bar_interval, 0) for history in histories))
        slack_ns = min(bar_ns // 2, MOST_BAR_SLACK_NS) or TICK_SLACK_NS
        self._period_ns = min(max(candles_ns), DAY) if candles_ns[0] != candles_ns[1] else 1
        self._parting = Parting(self.start_ns, self.end_ns, slack_ns)
        self._bets = trades.Bets(self.start_ns, self.end_ns)

    def add(self, symbol: str, prices: list[Prices]) -> None:
        sides: list[Side] = []
        for (source, name), tally, own in zip(self._both, self._tallies, prices, strict=True):
            sides.append((Activity(source.records, name, symbol, source.facts.end_ns), own))
            tally.add(*sides[-1])
        self._parting.add(*sides)
        (a, _), (b, _) = sides
        self._bets.add(bets_on_the_gap(a, b, prices[not len(a.fills)], self.start_ns, self.end_ns))

    def result(self, trials: int) -> Pair:
        a, b = (source.settings(name, self.end_ns) for source, name in self._both)
        settings = {key: Setting(a.get(key), b.get(key)) for key in a | b if a.get(key) != b.get(key)}
        (_, name_a), (_, name_b) = self._both
        return Pair(name_a, name_b, settings, self._notes(), self._shared(trials) if self._tallies else None)

    def _notes(self) -> list[str]:
        notes = []
        for letter, (source, name) in zip("AB", self._both, strict=True):
            epochs = source.histories[name].epochs[1:]
            if changes := [one for one in epochs if self.start_ns < one.window.start_ns < self.end_ns]:
                last = wording.moment(changes[-1].window.start_ns)
                notes.append(
                    f"{letter} began a new epoch at {last}. The settings shown are those from then on."
                )
        if self._thinned_ns == self.start_ns:
            notes.append(
                f"The time before {wording.moment(self._thinned_ns)} is left out, since retention thinned it."
            )
        return notes

    def _shared(self, trials: int) -> Shared:
        a, b = self._tallies
        outcomes = [
            source.outcome(tally) for (source, _), tally in zip(self._both, self._tallies, strict=True)
        ]
        # Runs that hold the same can still differ in their costs, once for each of their own bets.
        bets = self._bets.count_independent() or min(a.evidence().bets, b.evidence().bets)
        difference = paired_interval(a, b, bets, trials, self._period_ns)
        stages = self._parting.stages(difference.estimate)
        paths = a.net, b.net, b.net - a.net
        kept = np.unique(np.concatenate([extremes(a.grid, path, CURVE_STRETCHES) for path in paths]))
        return Shared(
            start_ns=self.start_ns + 1,
            end_ns=self.end_ns,
            a=outcomes[0],
            b=outcomes[1],
            difference=difference,
            independent_bets=bets,
            ahead=leader(difference, outcomes[0].caveats, outcomes[1].caveats),
            parts_at=next((name for name, stage in stages.items() if stage.differs), None),
            stages=stages,
            curves=BothCurves(a.grid[kept].tolist(), *(path[kept].round(4).tolist() for path in paths[:2])),
        )


def compare(a: Journal, b: Journal, name_a: str | None = None, name_b: str | None = None) -> Comparison:
    """Without names, strategies of the same name are paired, or else each run's only one."""
    with a.transaction(), b.transaction():
        sources = _Source(a), _Source(b)
        names = _pair_names(*sources, name_a, name_b)
        pairings = [_Pairing(sources, pair) for pair in names]
        for symbol in sorted({symbol for pairing in pairings for symbol in pairing.symbols}):
            prices = [
                prices_of(one.records, symbol, one.facts.end_ns, one.facts.mids_until_ns) for one in sources
            ]
            for pairing in pairings:
                if symbol in pairing.symbols:
                    pairing.add(symbol, prices)
        trials = max(len(pairings), *(source.facts.trials for source in sources))
        runs = [source.described([pair[side] for pair in names]) for side, source in enumerate(sources)]
        return Comparison(
            COMPARISON_FORMAT, runs[0], runs[1], trials, [one.result(trials) for one in pairings]
        )


def _pair_names(a: _Source, b: _Source, name_a: str | None, name_b: str | None) -> list[tuple[str, str]]:
    for source, name in ((a, name_a), (b, name_b)):
        if not source.histories:
            raise InputError(f"{source.journal.path.parent} has no strategies")
        check_names(source.journal, [name] if name else [], source.histories)
    in_a, in_b = [name_a] if name_a else list(a.histories), [name_b] if name_b else list(b.histories)
    if len(in_a) == len(in_b) == 1:
        return [(in_a[0], in_b[0])]
    if same := [(name, name) for name in in_a if name in in_b]:
        return same
    raise InputError(
        f"no strategy has the same name in both: A has {wording.some(in_a)}, and B has {wording.some(in_b)}; "
        "name A's with --strategy and B's with --against"
    )
