"""News that is no row of the journal: a trouble that lasts, a changed verdict, the day's summary."""

from collections.abc import Iterator
from copy import deepcopy
from pathlib import Path
from time import time_ns
from typing import NamedTuple

from msgspec import Struct

from tickpaper.config.schema import NotifyEvent
from tickpaper.service.kept import keep, read_kept
from tickpaper.service.notify.text import as_text, counted, moment, usdt
from tickpaper.service.status import AccountStatus, Status
from tickpaper.service.verdicts import UNDECIDED, Sheet, Standing
from tickpaper.units import DAY, HOUR

KEPT_BULLETINS = 1000
VERDICT_EVERY_NS = 6 * HOUR  # for one strategy
SUMMARY_CHARACTERS = 1200


class Trouble(NamedTuple):
    event: NotifyEvent
    raise_after_s: float
    clear_after_s: float
    headline: str
    all_clear: str


FEED = Trouble("feed", 60, 60, "feed down", "feed back")
DISK = Trouble("disk", 1, 60, "low disk", "disk has room")
STALL = Trouble("failure", 45, 10, "engine stalled", "engine running")


class Bulletin(Struct, frozen=True):
    number: int
    event: NotifyEvent
    headline: str
    text: str
    urgent: bool


class Memory(Struct):
    """The bulletins, and what they have said. One write keeps both, so none is made twice."""

    summary_ns: int
    net_pnl: dict[str, float]  # as of then
    troubles: list[str] = []
    verdicts: dict[str, tuple[str, int]] = {}  # the last one told, and when
    bulletins: list[Bulletin] = []

    def add(self, event: NotifyEvent, headline: str, text: str, urgent: bool = False) -> None:
        # Numbered by the clock, so that they still rise if this file is lost.
        number = max(time_ns(), self.bulletins[-1].number + 1 if self.bulletins else 0)
        self.bulletins = [*self.bulletins, Bulletin(number, event, headline, text, urgent)][-KEPT_BULLETINS:]


class Bulletins:
    """Owns the file of bulletins. `latest` has only what is on disk."""

    def __init__(self, path: Path, status: Status) -> None:
        self._path = path
        self._kept = read_kept(path, Memory)
        self._memory = deepcopy(self._kept) or Memory(status.time_ns, _net_pnl(status))
        self._levels = {each: float(each.headline in self._memory.troubles) for each in (FEED, DISK, STALL)}

    @property
    def latest(self) -> list[Bulletin]:
        return self._kept.bulletins if self._kept else []

    def review(self, status: Status, alive: bool, sheet: Sheet, elapsed_s: float) -> None:
        for trouble, what in _troubles(status, alive):
            self._follow(trouble, what, status.time_ns, elapsed_s)
        self._review_verdicts(status, sheet)
        memory = self._memory
        if status.time_ns // DAY > memory.summary_ns // DAY:
            memory.add("summary", "daily summary", _summary(status, sheet, memory))
            memory.summary_ns, memory.net_pnl = status.time_ns, _net_pnl(status)
        if memory != self._kept:
            keep(self._path, memory)
            self._kept = deepcopy(memory)

    def _follow(self, trouble: Trouble, what: str, now_ns: int, elapsed_s: float) -> None:
        """Bad seconds fill a level and good ones drain it, so a feed that comes and goes is told of once."""
        step = elapsed_s / trouble.raise_after_s if what else -elapsed_s / trouble.clear_after_s
        level = self._levels[trouble] = min(max(self._levels[trouble] + step, 0), 1)
        memory = self._memory
        if level == 1 and trouble.headline not in memory.troubles:
            memory.troubles.append(trouble.headline)
            memory.add(trouble.event, trouble.headline, f"{moment(now_ns)}: {what}", urgent=True)
        elif level == 0 and trouble.headline in memory.troubles:
            memory.troubles.remove(trouble.headline)
            memory.add(trouble.event, trouble.all_clear, f"{moment(now_ns)}: all clear, {trouble.all_clear}.")

    def _review_verdicts(self, status: Status, sheet: Sheet) -> None:
        for account in _running(status):
            name, standing = account.strategy, sheet.strategies.get(account.strategy)
            told, told_ns = self._memory.verdicts.get(name, (UNDECIDED, 0))
            changed = standing and told != standing.confirmed == standing.finding.verdict
            if standing and changed and sheet.time_ns >= told_ns + VERDICT_EVERY_NS:
                self._memory.verdicts[name] = standing.confirmed, sheet.time_ns
                self._memory.add("verdict", "verdict", _changed_verdict(name, told, standing, sheet))


def _troubles(status: Status, alive: bool) -> Iterator[tuple[Trouble, str]]:
    """What is wrong now, or "" for each thing that is not."""
    connections = f"{status.connections_open} of {counted(status.connections_wanted, 'connection')} open"
    books = f"{sum(each.tradable for each in status.symbols)} of {counted(len(status.symbols), 'book')}"
    down = status.connections_open < status.connections_wanted or not status.ready
    yield FEED, f"the feed is down, with {connections} and {books} tradable. It keeps trying." * down
    free = f"the disk has {status.free_disk_bytes / 1e6:,.0f} MB free, under storage.min_free_mb"
    yield DISK, f"{free}. No position is opened until there is room." * ("disk_full" in status.brakes)
    yield STALL, "" if alive else "the engine has recorded nothing since then."


def _running(status: Status) -> list[AccountStatus]:
    return [account for account in status.accounts if account.standing != "removed"]


def _net_pnl(status: Status) -> dict[str, float]:
    return {account.strategy: account.net_pnl for account in status.accounts}


def _words(verdict: str) -> str:
    return verdict.replace("_", " ")


def _changed_verdict(name: str, told: str, standing: Standing, sheet: Sheet) -> str:
    found = standing.finding
    sentences = [
        f'The verdict on {as_text(name)} has been "{_words(found.verdict)}"',
        f'since {moment(standing.since_ns)}, and was "{_words(told)}". {found.reason}',
        f"Net PnL {usdt(found.net_pnl)} USDT, with an interval of {usdt(found.low)} to {usdt(found.high)}.",
        *(as_text(caution, 150) for caution in found.cautions[:3]),
    ]
    if found.verdict == "edge":
        sentences.append(
            f"This allows for looking again and again, and for the {counted(sheet.trials, 'trial')} in this"
            " run, but not for those in others. Up to about 1 run in 40 with no edge at all still shows one"
            " at some time."
        )
    return " ".join(sentences)


def _summary(status: Status, sheet: Sheet, memory: Memory) -> str:
    lines = [
        f"Net PnL in USDT at {moment(status.time_ns)}, and its change since {moment(memory.summary_ns)}:"
    ]
    ranked = sorted(_running(status), key=lambda account: -account.net_pnl)
    for place, account in enumerate(ranked):
        if sum(map(len, lines)) > SUMMARY_CHARACTERS:
            lines.append(f"The status page has {len(ranked) - place} more.")
            break
        change = account.net_pnl - memory.net_pnl.get(account.strategy, 0)
        notes = [_verdict_note(sheet.strategies.get(account.strategy))]
        notes += [account.standing] * (account.standing != "trading")
        amounts = f"{usdt(account.net_pnl)} ({usdt(change)})"
        lines.append(f"{as_text(account.strategy)}: {amounts}, {', '.join(notes)}")
    if not ranked:
        lines = [f"At {moment(status.time_ns)} it is recording, with no strategies."]
    return "\n".join(lines + [f"Still: {trouble}." for trouble in memory.troubles])


def _verdict_note(standing: Standing | None) -> str:
    if standing is None:
        return "no verdict yet"
    verdict = standing.finding.verdict
    return _words(verdict) + " (unconfirmed)" * (verdict not in (UNDECIDED, standing.confirmed))
