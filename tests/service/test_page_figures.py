"""What the page is sent of a long journal."""

import json
import shutil
from itertools import pairwise

import numpy as np
import pytest
from msgspec import structs

from service import long_run
from service.long_run import DOWN_NS, EQUITIES, LONG_NAME, NOW_NS, SLOW_REASON, START_NS, TIMES, UP_NS
from service.made_up import ONE, fill
from tickpaper.rows import EpochRow, Notice
from tickpaper.service.page import figures
from tickpaper.service.page.figures import Figures
from tickpaper.storage.journal import Journal
from tickpaper.units import DAY, HOUR, MILLISECOND, MINUTE


@pytest.fixture
def path(long_folder, tmp_path):
    return shutil.copy(long_folder.journal, tmp_path / "journal")


def view(source, **query):
    while (found := json.loads(source.encode(query)))["share_read"] < 1:
        pass
    return found


def curve(source, strategy, span=""):
    drawn = view(source, strategy=strategy, span=span)["cards"][0]["curve"]
    return np.array(drawn["time_ms"]) * MILLISECOND, np.array(drawn["equity"], float)


def value_at(times, values, when):
    return values[np.searchsorted(times, when, "right") - 1]


def test_curves_keep_every_extreme_break_in_downtime_and_go_on_while_idle(long_folder):
    source = Figures(long_run.long_run_board(), long_folder.journal)
    for span, since_ns in {"": START_NS, "day": NOW_NS - DAY, "hour": NOW_NS - HOUR}.items():
        times, values = curve(source, "fast", span)
        assert (times[0], times[-1]) == (since_ns, NOW_NS) and len(times) < 1100 and all(np.diff(times) > 0)
        real = np.isin(times, TIMES) & ~np.isnan(values)
        assert real.sum() > len(times) - 6
        assert np.array_equal(values[real], value_at(TIMES, EQUITIES, times[real]))
        edges = np.linspace(since_ns, NOW_NS, 11).astype(int)
        slack_ns = (NOW_NS - since_ns) // 128
        for start, end in pairwise(edges):
            inside = EQUITIES[(start < TIMES) & (end > TIMES)]
            near = values[(times > start - slack_ns) & (times < end + slack_ns)]
            assert np.nanmin(near) <= inside.min() and np.nanmax(near) >= inside.max()

    for name in ("fast", "slow", LONG_NAME):
        times, values = curve(source, name)
        probes = [DOWN_NS - MINUTE, DOWN_NS + MINUTE, UP_NS - MINUTE, UP_NS + MINUTE]
        assert np.isnan(value_at(times, values, probes)).tolist() == [False, True, True, False]
        assert values[0] == 10_000
    times, values = curve(source, "slow", "hour")
    assert times.tolist() == [NOW_NS - HOUR, NOW_NS] and values.tolist() == [10_050, 10_050]


def test_the_newest_rows_come_first_and_each_row_is_read_once(path, monkeypatch):
    monkeypatch.setattr(figures, "READING_S", 0)
    source = Figures(long_run.long_run_board(), path)
    first = json.loads(source.encode({}))
    assert 0 < first["share_read"] < 1
    assert [row["reason"] for row in first["fills"]] == [f"why {len(TIMES) - n}" for n in range(1, 51)]
    assert [row["reason"] for row in view(source, strategy="slow")["fills"]] == [SLOW_REASON]

    read = []
    reader = figures.Latest.read
    monkeypatch.setattr(figures.Latest, "read", lambda *given: read.append(given[2:]) or reader(*given))
    with Journal(path, writable=True) as journal:
        journal.append([fill(NOW_NS, "slow", purpose="stop")])
    assert [row["purpose"] for row in view(source, strategy="slow")["fills"]] == ["stop", "signal"]
    assert read == [(len(TIMES) + 1, len(TIMES) + 2)]


def test_a_reset_and_an_outage_under_way_break_the_curve_in_a_journal_with_holes(path):
    board, reset_ns, lost_ns = long_run.long_run_board(), NOW_NS - 40 * MINUTE, NOW_NS - 10 * MINUTE
    board.status.accounts[1] = structs.replace(board.status.accounts[1], epoch=2, equity=10_000)
    source = Figures(board, path)
    view(source)
    with Journal(path, writable=True) as journal:
        for table in ("equity", "signals", "orders", "fills"):
            journal.db.execute(f"DELETE FROM {table} WHERE strategy = 'fast' AND rowid != 30000")
        journal.append([EpochRow(reset_ns, "slow", 2, "reset", 10_000 * ONE, "{}")])
        journal.append([Notice(lost_ns, "warning", "disconnected", "", "", "")])
    times, values = curve(source, "slow", "hour")
    probes = [reset_ns - 1, reset_ns + MILLISECOND, reset_ns + MINUTE, lost_ns + MINUTE]
    assert np.array_equal(value_at(times, values, probes), [10_050, np.nan, 10_000, np.nan], equal_nan=True)
    filtered = view(source, strategy="slow", symbol="BTC")
    assert filtered["fills"][0]["reason"] == SLOW_REASON
    assert [row["event"] for row in filtered["notices"]] == ["disconnected", "connected", "downtime"]
    assert len(view(source, strategy="fast")["fills"]) == 1
