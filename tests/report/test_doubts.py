"""Where the data cannot tell, the swing is given, and the verdict that it could reverse is withheld."""

import shutil
import typing

import numpy as np
import pytest
from pytest import approx

from scripted import FREE, along, replayed, report_of, scripted
from support import tickpaper
from tickpaper.report import summary
from tickpaper.report.doubts import DOUBTS, doubt, merged
from tickpaper.report.page import report_page
from tickpaper.rows import DoubtKind, DoubtRow
from tickpaper.storage.journal import Journal


@pytest.fixture
def foresight(tmp_path):
    """Replays a strategy that is always right, or always wrong. Returns it, and what adds doubts to it."""

    def make(sign):
        moves = np.random.default_rng(0).choice([-1, 1], 101)
        frame = along(200 + np.append(0, moves.cumsum()))
        report = replayed(tmp_path, frame, FREE + scripted((sign * moves[1:]).tolist()))

        def doubted(*rows, strategy="test"):
            with Journal(tmp_path / "state" / "journal.sqlite", writable=True) as journal:
                journal.append(DoubtRow(report.end_ns, strategy, "SOLUSDT", *row, 1) for row in rows)
            return report_of(tmp_path / "state")

        return report.strategies["test"], doubted

    return make


@pytest.mark.parametrize(("sign", "verdict"), [(1, "edge"), (-1, "no_edge")])
def test_swings_withhold_only_the_verdict_that_together_they_could_reverse(foresight, sign, verdict):
    clean, doubted = foresight(sign)
    assert (clean.verdict, clean.caveats) == (verdict, [])
    ends = [clean.interval, clean.beyond_market]
    room = min(end.low for end in ends) if sign > 0 else -min(end.high for end in ends)
    against, in_favour = (0.4 * room, 0)[::sign], (0, 100 * room)[::sign]

    doubted(("jump", 1e9, 1e9, "another's"), strategy="another")
    rows = [
        ("both_exits", *against, "one"),
        ("both_exits", *in_favour, "<two>"),
        ("bounce", *against, "three"),
    ]
    assert doubted(*rows).strategies["test"].verdict == verdict

    report = doubted(("bounce", *against, "four"))
    found = report.strategies["test"]
    assert (found.verdict, found.epochs[0].verdict) == ("too_little_data", "too_little_data")
    assert f"{1.2 * room:,.2f} USDT {'lower' if sign > 0 else 'higher'}" in found.reason
    assert found.sharpe_interval.low < 0 < found.sharpe_interval.high
    both_exits, bounce = found.caveats
    assert (bounce.worse_usdt, bounce.better_usdt) == approx((0.8 * room, 0)[::sign])
    assert both_exits.largest == "<two>"
    for text in ("\n".join(summary.explanations(report)), report_page(report)):
        assert f"{0.8 * room:,.2f} USDT" in text and "finer candles" in text and "candle_spread_bps" in text
    assert "<two>" not in report_page(report)


def test_more_of_the_same_data_settles_no_swing_that_outweighs_the_result(foresight):
    clean, doubted = foresight(1)
    found = doubted(("bounce", 1.1 * clean.net_pnl, 0, "")).strategies["test"]
    assert (found.verdict, found.data_needed) == ("too_little_data", None)


def test_a_bounce_that_rounds_to_nothing_is_not_flagged(foresight):
    _, doubted = foresight(1)
    assert not doubted(("bounce", 0.004, 0, "slight")).strategies["test"].caveats
    assert [one.kind for one in doubted(("bounce", 0.004, 0, "slight")).strategies["test"].caveats] == [
        "bounce"
    ]


def test_every_kind_that_the_engine_knows_has_its_words():
    assert set(DOUBTS) == set(typing.get_args(DoubtKind))


def test_the_doubts_of_several_spans_add_up():
    spans = [doubt("hole", 1, 2, "small"), doubt("jump", 5, 0, "split"), doubt("hole", 10, 20, "large")]
    assert merged(spans + spans[:1]) == [doubt("hole", 12, 24, "large"), doubt("jump", 5, 0, "split")]


def test_missing_candles_are_a_gap(tmp_path):
    frame = along(np.linspace(100, 110, 101))
    report = replayed(tmp_path, frame.drop(frame.index[20:81]), FREE + scripted([1]))
    gaps = report.outages.gaps["SOLUSDT"]
    assert (gaps.count, gaps.total_s) == (1, approx(61 * 86_400))
    assert "no gaps" not in report_page(report) and "61 days" in "".join(summary.footnotes(report))


def test_a_simulated_folder_says_so_on_every_output(tmp_path):
    real = replayed(tmp_path, along([100, 101, 102]), scripted([1]))
    assert not real.simulated and "simulated" not in report_page(real).lower()
    with Journal(tmp_path / "state" / "journal.sqlite", writable=True) as journal:
        journal.set_facts(simulated=1, source="live")
    shutil.rmtree(tmp_path / "state" / "checkpoints")  # a live run's would have a tape beside it
    report = report_of(tmp_path / "state")
    assert report.simulated
    for text in (report_page(report), tickpaper("report", tmp_path / "state").stdout):
        assert "SIMULATED" in text and "A simulated run" in text and "A live run" not in text
