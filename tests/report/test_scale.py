"""A journal too large for memory is read in pieces, and must give what it would if read at once."""

import tracemalloc

import msgspec
import numpy as np
from pytest import approx

from tickpaper.report import records, spool, trades
from tickpaper.report.build import build_report
from tickpaper.report.durations import Durations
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
    monkeypatch.setattr(records, "MIDS_ROWS_AT_ONCE", 1)
    monkeypatch.setattr(trades, "SLICES", 1)
    with Journal(mixed_run / "journal.sqlite") as journal:
        in_pieces = build_report(journal)
    found, expected = (figures(msgspec.to_builtins(report)) for report in (in_pieces, mixed_report))
    assert found == approx(expected, rel=1e-12)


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
