"""A new journal, from one checkpoint to the next.

Each stretch is played from the tape. Where there is no tape, or it leads to other money than the checkpoint
holds, the old journal's rows are taken. Where those are gone too, the accounts are carried over the hole.
"""

import math
from collections.abc import Collection, Iterator
from itertools import islice, pairwise
from typing import Any

import msgspec

from tickpaper.engine.feed import pack_mid
from tickpaper.engine.summary import summarise_accounts
from tickpaper.errors import Warn
from tickpaper.rows import ROW_TYPES, AccountSummary, Fill, MidsRow, Notice
from tickpaper.settings import Terms
from tickpaper.storage.checkpoints import Checkpoint, list_checkpoints, read_checkpoint, write_checkpoint
from tickpaper.storage.folder import StateFolder
from tickpaper.storage.journal import PAGE_ROWS, Journal, SegmentSum, decode_account, stored_form
from tickpaper.storage.repair.books import CARRIED, Books, doubts_of_lost_ending
from tickpaper.storage.repair.playback import Playback
from tickpaper.storage.repair.remains import Kind, Remains
from tickpaper.storage.repair.survey import BEGINNING, Landmark
from tickpaper.storage.schema.engine import StoredAccount, recast
from tickpaper.storage.tape import list_segments, sum_up
from tickpaper.storage.versions import changed_since
from tickpaper.units import NEVER, iso_time

FILL_TERMS = Fill.__struct_fields__.index("fee") + 1  # the columns that make a fill the same one
FillTerms = tuple[object, ...]


def _owners(fills: set[FillTerms]) -> set[str]:
    return {str(fill[1]) for fill in fills}


def _money(account: StoredAccount) -> object:
    return account.balance, account.totals, account.positions, account.fills, account.orders, account.epoch


class Rebuild:
    """Owns the new journal until it is whole. Checkpoints that must change go beside it."""

    def __init__(self, folder: StateFolder, journal: Journal, remains: Remains, tell: Warn) -> None:
        self._folder, self._journal, self._remains, self._tell = folder, journal, remains, tell
        self._paths = list_checkpoints(folder.checkpoints)
        self._books = Books(journal)
        self._lacked_a_file = False
        self._playback = Playback(folder, None)
        self._facts = dict(remains.select("SELECT name, value FROM facts") or ())
        sums = remains.select("SELECT first_record, records, checksum FROM segments ORDER BY 1") or ()
        self._old_sums = {row[0]: SegmentSum(*row) for row in sums}
        self._old_end = max((one.first_record + one.records for one in self._old_sums.values()), default=0)

    def run(self, landmarks: list[Landmark], trusted_until: int) -> None:
        """The old journal's rows are taken as they are up to that record."""
        marks = [BEGINNING, *(landmark for landmark in landmarks if landmark.records)]
        with self._journal.transaction():
            for start, end in pairwise(marks):
                self._fill(start, end, play=end.records > trusted_until)
            records = self._finish(marks[-1])
            self._sum_up_tape(records, {mark.records for mark in marks})
            self._journal.set_facts(**self._facts | {"source": "live"})
        if self._lacked_a_file:
            self._tell(
                "If a config still has that file, move the new journal away, and recover with -c CONFIG."
            )

    def _fill(self, start: Landmark, end: Landmark, play: bool) -> None:
        checkpoint = read_checkpoint(self._paths[end.records], None)
        before = self._journal.row_counts()
        if play:
            self._play(end.records)
        is_played = self._playback.records == end.records
        played_fills = self._new_fills(before)
        # Without tape, the stretch may be all that retention has kept of a year.
        old_fills = self._old_fills(start, end) if is_played or played_fills else set()
        differing = self._differing(checkpoint) | _owners(old_fills - played_fills) if is_played else set()
        if differing:
            self._take_old_rows(start, end, before, differing)
        elif not is_played and len(old_fills) >= len(played_fills) and self._has_remains(start, end):
            self._take_old_rows(start, end, before, None)
        carried = self._carry(checkpoint, has_prices=is_played)
        if carried:
            self._tell_of_loss(carried, start, end, is_played)
        if carried or differing or self._playback.obstacle:
            self._facts["lost_until"] = max(self._facts.get("lost_until", 0), end.records)
        checkpoint = read_checkpoint(self._paths[end.records], self._journal)
        counts = self._journal.row_counts()
        if any(counts[t] != checkpoint.row_counts.get(t, 0) for t in counts if t != Notice.table):
            home = StateFolder(self._journal.path.parent).checkpoints
            write_checkpoint(home, end.records, self._journal, checkpoint.engine, checkpoint.versions)
        if differing or not is_played:
            self._playback = Playback(self._folder, checkpoint)

    def _finish(self, start: Landmark) -> int:
        """The stretch after the last checkpoint. Returns the record at which the new journal ends."""
        before = self._journal.row_counts()
        self._play(NEVER)
        playback, accounts = self._playback, self._old_accounts()
        knows_more = self._old_end > playback.records or self._old_fills(start, None) - self._new_fills(
            before
        )
        if accounts and self._old_end > start.records and knows_more:
            self._take_old_rows(start, None, before, None)
            time_ns = self._facts.setdefault("time_ns", playback.engine.clock.now_ns)
            for account in accounts:
                if terms := self._terms_of(account.strategy):
                    self._books.carry(account.strategy, decode_account(account.state), terms, {}, time_ns)
                    self._journal.set_accounts([account])
            self._facts["lost_until"] = self._old_end
            return self._old_end
        self._facts["time_ns"] = playback.engine.clock.now_ns
        self._journal.set_accounts(summarise_accounts(playback.engine))
        if playback.obstacle:
            time_ns = self._facts["time_ns"]
            span = f"after {iso_time(time_ns)}"
            self._tell(f"Lost: whatever came {span}, since {playback.obstacle}.")
            self._journal.append(doubts_of_lost_ending(self._journal, time_ns, span))
        if playback.records > start.records and (changed := changed_since(playback.made_by)):
            self._tell(
                f"The last {playback.records - start.records:,} records were made by another version "
                f"({'; '.join(changed)}), and no checkpoint shows that they gave the same fills then."
            )
        return playback.records

    def _play(self, until: int) -> None:
        self._playback.play(until, self._journal.append)
        self._lacked_a_file |= str(self._folder.models) in self._playback.obstacle
        if self._playback.simulated:
            self._facts["simulated"] = 1

    def _differing(self, checkpoint: Checkpoint) -> set[str]:
        runners = self._playback.engine.runners
        played = {name: _money(recast(one.account.state, StoredAccount)) for name, one in runners.items()}
        stored = {name: _money(one.state.account) for name, one in checkpoint.engine.runners.items()}
        return {name for name in played.keys() | stored.keys() if played.get(name) != stored.get(name)}

    def _old_fills(self, start: Landmark, end: Landmark | None) -> set[FillTerms]:
        return {
            stored_form(fill)[:FILL_TERMS]
            for fill in self._old_rows(Fill, start, end)
            if fill.purpose != CARRIED
        }

    def _new_fills(self, before: dict[str, int]) -> set[FillTerms]:
        rows = self._journal.rows(Fill, before["fills"], self._journal.row_counts()["fills"])
        return {row[:FILL_TERMS] for row in rows}

    def _has_remains(self, start: Landmark, end: Landmark) -> bool:
        return any(next(self._old_rows(kind, start, end), None) for kind in ROW_TYPES)

    def _old_rows(self, kind: type[Kind], start: Landmark, end: Landmark | None) -> Iterator[Kind]:
        until = end.row_counts.get(kind.table, 0) if end else None
        return self._remains.rows(kind, start.row_counts.get(kind.table, 0), until)

    def _take_old_rows(
        self, start: Landmark, end: Landmark | None, before: dict[str, int], only: Collection[str] | None
    ) -> None:
        """In place of those that were played since `before`: all of them, or only these strategies'."""
        for kind in ROW_TYPES:
            if only and "strategy" not in kind.__struct_fields__:
                continue
            whose = f"AND strategy IN ({', '.join('?' * len(only))})" if only else ""
            query = f"DELETE FROM {kind.table} WHERE rowid > ? {whose}"
            self._journal.db.execute(query, (before[kind.table], *(only or ())))
            rows: Iterator[Any] = self._old_rows(kind, start, end)
            rows = (row for row in rows if not only or row.strategy in only)
            rows = self._books.without_holes(rows) if kind is Fill else rows
            while page := list(islice(rows, PAGE_ROWS)):
                self._journal.append(page)

    def _carry(self, checkpoint: Checkpoint, has_prices: bool) -> list[str]:
        """Returns the strategies whose rows do not add up to their accounts."""
        stored, time_ns = checkpoint.engine, checkpoint.engine.state.now_ns
        mids = {symbol: feed.prices.mid for symbol, feed in stored.feeds.items()}
        carried = [
            name
            for name, runner in stored.runners.items()
            if self._books.carry(name, runner.state.account, runner.state.terms, mids, time_ns)
        ]
        if carried and not has_prices:
            self._mark_gap(mids, time_ns)
        return carried

    def _tell_of_loss(self, names: list[str], start: Landmark, end: Landmark, is_played: bool) -> None:
        why = self._playback.obstacle or "there is no tape of it"
        why = "the tape now gives other fills than the run had" if is_played else why
        span = f"from {iso_time(start.time_ns) if start.time_ns else 'the start'} to {iso_time(end.time_ns)}"
        self._tell(
            f"Lost: fills and ledger of {', '.join(names)}, {span}, since {why}. "
            f'Balances and positions are carried over, by sums in the ledger and fills marked "{CARRIED}".'
        )

    def _mark_gap(self, mids: dict[str, float], time_ns: int) -> None:
        query = "SELECT time_ns FROM mids ORDER BY rowid DESC LIMIT 1"
        (known_ns,) = self._journal.db.execute(query).fetchone() or (time_ns,)
        gap = pack_mid(known_ns + 1, math.nan) if known_ns < time_ns - 1 else b""
        self._journal.append(
            MidsRow(time_ns, symbol, gap + pack_mid(time_ns, mid)) for symbol, mid in mids.items() if mid
        )

    def _old_accounts(self) -> list[AccountSummary]:
        rows = self._remains.select(f"SELECT {', '.join(AccountSummary.__struct_fields__)} FROM accounts")
        accounts = [AccountSummary(*row) for row in rows or ()]
        try:
            return [account for account in accounts if decode_account(account.state)]
        except (msgspec.DecodeError, TypeError):
            return []

    def _terms_of(self, name: str) -> Terms | None:
        query = "SELECT settings FROM epochs WHERE strategy = ? ORDER BY rowid DESC LIMIT 1"
        if row := self._journal.db.execute(query, (name,)).fetchone():
            return msgspec.json.decode(row[0], type=Terms)
        runner = self._playback.engine.runners.get(name)
        return runner.state.terms if runner else None

    def _sum_up_tape(self, records: int, checkpoints: set[int]) -> None:
        """A stretch with no file gets a sum too, which none will match."""
        files = {one.first_record: one for one in list_segments(self._folder.tape)}
        starts = sorted(first for first in {*files, *self._old_sums} if first < records)
        for first, end in pairwise([*(starts or [0]), records]):
            old = self._old_sums.get(first)
            held, checksum = sum_up(files[first], end - first) if first in files else (0, 0)
            if old and old.records == end - first:
                self._journal.set_segment(old)
            elif held and first + held < end and first + held in checkpoints:  # it is the next that is gone
                self._journal.set_segment(SegmentSum(first, held, checksum))
                self._journal.set_segment(SegmentSum(first + held, end - first - held, 0))
            elif end > first:
                self._journal.set_segment(SegmentSum(first, end - first, checksum))
