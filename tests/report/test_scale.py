"""A journal too large for memory is read in pieces, and must give what it would if read at once."""

import sqlite3
import tracemalloc
from collections import defaultdict
from itertools import pairwise

import msgspec
import numpy as np
from pytest import approx

from tickpaper.grid import MID
from tickpaper.report import excursions, reading, records, spool, trades
from tickpaper.report.build import build_report
from tickpaper.report.durations import Durations
from tickpaper.report.prices import Prices
from tickpaper.storage.journal import Journal


def figures(value):
    if isinstance(value, dict | list | tuple):
        return [
            leaf for part in (value.values() if isinstance(value, dict) else value) for leaf in figures(part)
        ]
    return [value] if isinstance(value, int | float) else []


def test_small_pieces_on_disk_give_the_same_report(mixed_run, mixed_report, monkeypatch):
    monkeypatch.setattr(spool, "MOST_HELD_BYTES", 2000)
    monkeypatch.setattr(records, "ROWS_AT_ONCE", 37)
    monkeypatch.setattr(reading, "MOST_ROWS", 7)
    monkeypatch.setattr(excursions, "FILLS_AT_ONCE", 20)
    monkeypatch.setattr(trades, "SLICES", 1)
    with Journal(mixed_run / "journal.sqlite") as journal:
        in_pieces = build_report(journal)
    found, expected = (figures(msgspec.to_builtins(report)) for report in (in_pieces, mixed_report))
    assert found == approx(expected, rel=1e-12)


def test_rows_joined_by_sqlite_are_those_that_a_cursor_gives(mixed_run):
    with Journal(mixed_run / "journal.sqlite") as journal:
        for query in (records.SIGNALS, records.ORDERS, records.FILLS, records.LEDGER, records.EQUITY):
            journal.db.create_function("blocker", 1, len)
            cells = ", ".join([*query.key, "time_ns", *(sql for _, sql in query.columns.values())])
            expected = defaultdict(list)
            for row in journal.db.execute(f"SELECT {cells} FROM {query.table} WHERE {query.where}"):
                expected[row[: len(query.key)]].append(row[len(query.key) :])
            piles = reading.read_rows(journal.db, query)
            assert set(piles.keys) == expected.keys() != set()
            for key, rows in expected.items():
                assert np.array_equal(piles.read(key), np.array(rows, query.fields))


def test_mids_keep_their_order_across_rows_of_any_length_and_holes_between_them():
    db, random, expected = sqlite3.connect(":memory:"), np.random.default_rng(0), defaultdict(bytes)
    db.execute("CREATE TABLE mids (symbol TEXT, points BLOB)")
    for rowid in random.integers(1, 30, 500).cumsum().tolist():
        symbol, points = f"COIN{random.integers(12)}", random.bytes(MID.itemsize * random.integers(4))
        db.execute("INSERT INTO mids (rowid, symbol, points) VALUES (?, ?, ?)", [rowid, symbol, points])
        expected[symbol] += points
    piles = reading.read_mids(db)
    assert {symbol: piles.read(symbol).tobytes() for symbol in piles.keys} == expected


def test_compiled_look_ups_are_numpys():
    random = np.random.default_rng(0)
    points = np.array(
        list(zip(random.integers(0, 4, 5000).cumsum() + 1, random.random(5000), strict=True)), MID
    )
    prices, times, mids = Prices(np.array_split(points, 7), 6000, 7000), points["time"], points["mid"]
    for when in (np.arange(4, 9000, 3), np.arange(4, 9000, 700), random.integers(4, 9000, 500)):
        expected = mids[np.searchsorted(times, when, "right") - 1]
        assert np.array_equal(prices.last(when), expected)
        later = when + np.array([[0], [1], [90]])
        expected = np.where(later <= 7000, mids[np.searchsorted(times, later, "right") - 1], np.nan)
        assert np.array_equal(prices.seen(when, (0, 1, 90)), expected, equal_nan=True)
    moments = np.sort(random.integers(4, 9000, 300))
    spans = [mids[start : end + 1] for start, end in pairwise(np.searchsorted(times, moments, "right") - 1)]
    assert np.array_equal(prices.ranges(moments), [list(map(min, spans)), list(map(max, spans))])


def test_a_spool_holds_little_in_memory(monkeypatch):
    monkeypatch.setattr(spool, "MOST_HELD_BYTES", 100_000)
    piles = spool.Spool(np.dtype("i8"))
    tracemalloc.start()
    for start in range(0, 10**6, 5000):
        rows = np.arange(start, start + 5000)
        piles.share_out(rows, rows % 3, "abc")
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 10**6 and np.array_equal(piles.read("b"), np.arange(1, 10**6, 3))


def test_the_median_is_numpys_to_half_a_millisecond():
    lengths_ns, durations = np.random.default_rng(0).integers(0, 10**10, 1000), Durations()
    for end in (1, 2, 501, 1000):
        durations.add(lengths_ns[durations.count : end])
        assert durations.median_s == approx(np.median(lengths_ns[:end]) / 1e9, abs=5e-4)
