"""Thins the journal's old rows, a slice of time after another, in steps that fit between commits."""

import json
import sqlite3
import time
from collections import defaultdict
from collections.abc import Callable, Generator, Iterable, Iterator
from itertools import compress, pairwise
from typing import Any

import numpy as np

from tickpaper.execution.quotes import PURPOSE as QUOTE
from tickpaper.grid import ADVERSE_AFTER_NS, MID, Times
from tickpaper.rows import WARMING_UP
from tickpaper.storage.journal import Journal
from tickpaper.storage.restating import ENDED
from tickpaper.storage.retention import picks
from tickpaper.units import MINUTE, NEVER

SLICE_NS = 15 * MINUTE
PAGE_ROWS = 1000
REASONS_KEPT = 50  # for each strategy and symbol, the status page shows this many fills
SPARE_PAGES = 1024  # free ones that are left in the file, for the next rows
PAGES_A_STEP = 64

Values = tuple[Any, ...]
Steps = Iterator[None]  # each `yield` is a point at which the work may be committed, and put off
Groups = dict[Values, list[Values]]


class Thinner:
    """Owns the slice in hand. Thinning rows again changes nothing, so a kill only means doing it over."""

    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._steps: Steps | None = None
        self._limit: tuple[int, dict[str, int]] | None = None

    def allow(self, until_ns: int, row_counts: dict[str, int]) -> None:
        """Rows before both that time and those rowids may go."""
        self._limit = until_ns, row_counts
        self._steps = self._steps or self._all_steps()

    @property
    def has_work(self) -> bool:
        return self._steps is not None

    def work(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        with self._journal.transaction():
            for _ in self._steps or ():
                if time.monotonic() >= deadline:
                    return
        self._steps = None

    def _all_steps(self) -> Steps:
        journal = self._journal
        done_ns = journal.facts().get("thinning_done_ns", 0)
        while self._limit and (next_ns := self._next_row_ns(done_ns)) <= self._limit[0]:
            until_ns = min(-(-next_ns // SLICE_NS) * SLICE_NS, self._limit[0])
            journal.set_facts(thinned_until_ns=max(until_ns, journal.facts().get("thinned_until_ns", 0)))
            yield from _Slice(journal, next_ns - 1, until_ns, self._limit[1]).thin()
            journal.set_facts(thinning_done_ns=(done_ns := until_ns))
            yield from self._give_pages_back()
        expired = journal.facts().get("expired_segment", -1)
        journal.db.execute("DELETE FROM segments WHERE first_record <= ?", (expired,))

    def _next_row_ns(self, after_ns: int) -> int:
        """So that a long downtime costs nothing."""
        journal, times = self._journal, [NEVER]
        for table, rows in journal.row_counts().items():
            query = f"SELECT time_ns FROM {table} WHERE rowid > ? ORDER BY rowid LIMIT 1"
            times += journal.db.execute(query, (journal.rowid_at(table, after_ns, rows),)).fetchone() or ()
        return max(min(times), after_ns + 1)

    def _give_pages_back(self) -> Steps:
        journal = self._journal
        while journal.pragma("auto_vacuum") and journal.pragma("freelist_count") > SPARE_PAGES:
            for _ in range(PAGES_A_STEP):
                journal.db.execute("PRAGMA incremental_vacuum(1)").fetchall()
            yield


class _Slice:
    """The rows after one time and up to another."""

    def __init__(self, journal: Journal, after_ns: int, until_ns: int, row_counts: dict[str, int]) -> None:
        self._journal = journal
        self._after_ns, self._until_ns, self._row_counts = after_ns, until_ns, row_counts
        self._starts: dict[str, list[int]] = defaultdict(list)
        for name, time_ns in self._db.execute("SELECT strategy, time_ns FROM epochs ORDER BY rowid"):
            self._starts[name].append(time_ns if self._starts[name] else time_ns - 1)
        self._end_ns = max(journal.facts().get("time_ns", 0), until_ns)

    @property
    def _db(self) -> sqlite3.Connection:
        return self._journal.db  # which is another once a deleted journal has been written again

    def thin(self) -> Steps:
        yield from self._thin_prices()
        yield from self._thin_orders()
        yield from self._thin_signals()
        yield from self._thin("equity", "strategy", "time_ns, equity + 0.0", self._pick_equity)
        yield from self._thin(
            "health", "strategy, symbol", "0", lambda _, rows: (one is rows[-1] for one in rows)
        )
        yield from self._thin(
            "refusals", "strategy, symbol, cause", "0", lambda _, rows: (one is rows[0] for one in rows)
        )

    def _windows(self, *names: str) -> set[picks.Window]:
        lives = {(self._starts[name][0], self._end_ns) for name in names if self._starts.get(name)}
        return lives.union(*(pairwise([*self._starts.get(name, ()), self._end_ns]) for name in names))

    def _rowids(self, table: str) -> range:
        """Never the last that a checkpoint counted: were that the table's last, its rowid would be reused."""
        most = self._row_counts.get(table, 0) - 1
        after, until = (self._journal.rowid_at(table, at, most) for at in (self._after_ns, self._until_ns))
        return range(after + 1, until + 1)

    def _read(self, table: str, key: str, columns: str, rowids: range) -> Generator[None, None, Groups]:
        """By key, each row's rowid and these columns."""
        groups, width = defaultdict(list), key.count(",") + 1
        query = f"SELECT {key}, rowid, {columns} FROM {table} WHERE rowid >= ? AND rowid < ? ORDER BY rowid"
        for start in rowids[::PAGE_ROWS]:
            for row in self._db.execute(query, (start, min(start + PAGE_ROWS, rowids.stop))).fetchall():
                groups[row[:width]].append(row[width:])
            yield
        return groups

    def _delete(self, table: str, rowids: list[int]) -> None:
        query = f"DELETE FROM {table} WHERE rowid IN (SELECT value FROM json_each(?))"
        self._db.execute(query, (json.dumps(rowids),))

    def _thin(
        self, table: str, key: str, columns: str, pick: Callable[[Values, list[Values]], Iterable[bool]]
    ) -> Steps:
        groups = yield from self._read(table, key, columns, self._rowids(table))
        doomed: list[int] = []
        for owner, rows in groups.items():
            doomed += (row[0] for row in compress(rows, (not keep for keep in pick(owner, rows))))
            yield
        doomed.sort()
        for start in range(0, len(doomed), PAGE_ROWS):
            self._delete(table, doomed[start : start + PAGE_ROWS])
            yield

    def _pick_equity(self, owner: Values, rows: list[Values]) -> Iterable[bool]:
        _, times, equity = map(np.array, zip(*rows, strict=True))
        return picks.pick_equity(times, equity, np.array(self._starts[owner[0]], np.int64))

    def _thin_signals(self) -> Steps:
        # A failure may lie before this slice, but then the first signal in it, which stays, is the next.
        notices = yield from self._read(
            "notices", "strategy, event", "time_ns", self._around("notices", self._after_ns, self._until_ns)
        )
        # The orders that are left have filled, and the signal before each is that fill's reason.
        orders = yield from self._read("orders", "strategy, symbol", "time_ns", self._rowids("orders"))
        moments: dict[str, Times] = {}

        def pick(owner: Values, rows: list[Values]) -> Iterable[bool]:
            name = owner[0]
            if name not in moments:
                moments[name] = picks.sizing_moments(self._windows(name), self._after_ns, self._until_ns)
            stops = [
                row[1]
                for event in ("strategy_failed", "strategy_removed")
                for row in notices.get((name, event), ())
            ]
            _, times, exposures, ready, sized = map(np.array, zip(*rows, strict=True))
            keep = picks.pick_signals(
                times, exposures, ready, sized, moments[name], np.array(stops, np.int64)
            )
            keep[
                np.searchsorted(times, [row[1] for row in orders.get(owner, [])[-REASONS_KEPT:]], "right") - 1
            ] = True
            return keep

        ready = f"reason != '{WARMING_UP}' AND held_back_by != 'sizing'"
        columns = f"time_ns, exposure, {ready}, target_qty * exposure * gate_scale > 0"
        yield from self._thin("signals", "strategy, symbol", columns, pick)

    def _around(self, table: str, after_ns: int, until_ns: int) -> range:
        """The rowids of a table that is only read."""
        (most,) = self._db.execute(f"SELECT coalesce(max(rowid), 0) FROM {table}").fetchone()
        after, until = (self._journal.rowid_at(table, at, most) for at in (after_ns - 1, until_ns))
        return range(after + 1, until + 1)

    def _thin_prices(self) -> Steps:
        """Each symbol's rows become one, in the place of its last."""
        groups = yield from self._read("mids", "symbol", "points", self._rowids("mids"))
        points = {key: np.frombuffer(b"".join(row[1] for row in rows), MID) for key, rows in groups.items()}
        if not points:
            return
        from_ns = min(int(own["time"].min()) for own in points.values())
        rowids = self._around("fills", from_ns - ADVERSE_AFTER_NS, self._until_ns)
        fills = yield from self._read("fills", "symbol", "time_ns, purpose", rowids)
        windows = self._windows(*self._starts)
        for key, rows in groups.items():
            times, own = points[key]["time"], fills.get(key, ())
            filled = [at for _, at, _ in own] + [at + ADVERSE_AFTER_NS for _, at, why in own if why == QUOTE]
            grids = picks.price_moments(windows, times)
            kept = picks.pick_prices(points[key], np.append(grids, np.array(filled, np.int64)))
            self._delete("mids", [row[0] for row in rows[:-1]])
            self._db.execute("UPDATE mids SET points = ? WHERE rowid = ?", (kept.tobytes(), rows[-1][0]))
            yield

    def _thin_orders(self) -> Steps:
        """Of orders that began and ended in the slice, keep those with fills, and what their fills omit."""
        orders = yield from self._read("orders", "order_id", "qty + 0.0", self._rowids("orders"))
        columns = "status, filled_qty + 0.0, reason"
        updates = yield from self._read("order_updates", "order_id", columns, self._rowids("order_updates"))
        ended = [key for key in orders if key in updates and updates[key][-1][1] in ENDED]
        for start in range(0, len(ended), PAGE_ROWS):
            unfilled, superseded = [], []
            for key in ended[start : start + PAGE_ROWS]:
                _, status, filled_qty, reason = updates[key][-1]
                is_news = filled_qty and (status, filled_qty, reason) != ("filled", orders[key][0][1], "")
                superseded += [row[0] for row in (updates[key][:-1] if is_news else updates[key])]
                unfilled += [] if filled_qty else [orders[key][0][0]]
            self._delete("orders", unfilled)
            self._delete("order_updates", superseded)
            yield
