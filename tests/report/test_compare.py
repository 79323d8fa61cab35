"""Each stage is tested with a difference that was planted in it, and in no other."""

import json

import numpy as np
import pytest
from pytest import approx

from browser import browser  # noqa: F401
from offline_pages import assert_fits_screens_and_paper, open_offline
from scripted import FREE, along, replayed, scripted
from support import Bench, tickpaper
from tickpaper.engine.summary import summarise_accounts
from tickpaper.errors import InputError
from tickpaper.report.compare import outputs
from tickpaper.report.compare.build import compare
from tickpaper.report.compare.difference import leader
from tickpaper.report.doubts import doubt
from tickpaper.report.results import Interval
from tickpaper.settings import BrokerSettings
from tickpaper.storage.journal import Journal

RANDOM = np.random.default_rng(0)
PRICES = 100 + RANDOM.normal(0, 1, 121).cumsum()
SCRIPT = RANDOM.choice([-1, 1], 120)
NAME = "<i>a</i>"


def compared(a, b, *names):
    with Journal(a / "state" / "journal.sqlite") as first, Journal(b / "state" / "journal.sqlite") as second:
        return compare(first, second, *names)


def run(folder, script=SCRIPT, broker=FREE, rows=slice(None), funding_rate=1e-4):
    frame = along(PRICES, funding_rate=funding_rate)[rows]
    return replayed(folder, frame, broker + scripted(script[rows].tolist(), f"'{NAME}'")).strategies[NAME]


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    folder = tmp_path_factory.mktemp("base")
    return folder, run(folder)


def parts(shared):
    assert sum(stage.pnl for stage in shared.stages.values()) == approx(shared.difference.estimate)
    return [name for name, stage in shared.stages.items() if stage.differs]


def test_a_run_is_the_same_as_itself(base):
    [pair] = compared(base[0], base[0]).pairs
    assert (pair.settings, pair.shared.ahead, pair.shared.parts_at) == ({}, "same", None)


def test_other_signals(base, tmp_path):
    script = SCRIPT.copy()
    script[50] *= -1
    other = run(tmp_path, script)
    shared = compared(base[0], tmp_path).pairs[0].shared
    assert shared.parts_at == "signals" and "2025-02-21" in shared.stages["signals"].detail
    assert shared.difference.estimate == approx(other.net_pnl - base[1].net_pnl)
    assert shared.stages["signals"].pnl == approx(shared.difference.estimate, rel=0.05)
    # What they share cancels, and one day's luck is no lead.
    assert shared.difference.high - shared.difference.low < (other.interval.high - other.interval.low) / 2
    assert shared.ahead == "unknown" and shared.independent_bets < 3


@pytest.mark.parametrize(("key", "stage"), [("candle_slippage_bps", "fills"), ("taker_fee_bps", "costs")])
def test_other_fills_or_fees(base, tmp_path, key, stage):
    other = run(tmp_path, broker=FREE.replace(f"{key} = 0", f"{key} = 10"))
    [pair] = compared(base[0], tmp_path).pairs
    assert {name: (one.a, one.b) for name, one in pair.settings.items()} == {f"broker.{key}": (0, 10)}
    assert parts(pair.shared) == [stage] and pair.shared.ahead == "a"
    assert pair.shared.stages[stage].pnl == approx(-other.trading.traded * 10 / 1e4, rel=0.01)


def test_other_funding(base, tmp_path):
    other = run(tmp_path, funding_rate=5e-4)
    shared = compared(base[0], tmp_path).pairs[0].shared
    assert parts(shared) == ["costs"] and "funding in SOLUSDT" in shared.stages["costs"].detail
    assert shared.stages["costs"].pnl == approx(other.breakdown.funding - base[1].breakdown.funding)


def test_only_the_shared_time_counts(base, tmp_path):
    late = run(tmp_path / "late", rows=slice(60, None))
    shared = compared(base[0], tmp_path / "late").pairs[0].shared
    assert shared.start_ns == late.start_ns + 1 and shared.b.net_pnl == approx(late.net_pnl)
    assert abs(shared.difference.estimate) < 30 < abs(base[1].net_pnl - late.net_pnl)
    run(tmp_path / "early", rows=slice(50))
    apart = compared(tmp_path / "early", tmp_path / "late")
    assert apart.pairs[0].shared is None and "share no time" in outputs.comparison_page(apart)


def ticks(folder, source, lag_ms=0, skipped=None, **broker):
    """A price that rises after each buy and falls after each sale, so that any delay costs."""
    bench, bid = Bench(broker=BrokerSettings(**broker)), 100.0
    bench.quote(bid)
    for turn in range(12):
        side, began_ns = (-1) ** turn, bench.now_ns
        bench.wait(lag_ms)
        if turn != skipped:
            bench.signal(side)
        for after_ms in (500, 3000):
            bench.wait(after_ms - (bench.now_ns - began_ns) / 1e6)
            bench.quote(bid := round(bid + side / 10, 1))
    bench.engine.journal_mids()
    bench.table("fills")
    (folder / "state").mkdir(parents=True)
    with Journal(folder / "state" / "journal.sqlite", writable=True) as journal, journal.transaction():
        journal.append(bench.rows)
        journal.set_accounts(summarise_accounts(bench.engine))
        journal.set_facts(source=source, time_ns=bench.now_ns)
    return folder


@pytest.mark.parametrize(
    ("planted", "stages"),
    [
        ({}, []),
        ({"skipped": 5}, ["signals"]),
        ({"latency_ms": 700}, ["fills"]),
        ({"taker_fee_bps": 7}, ["costs"]),
    ],
)
def test_a_live_run_beside_its_backtest(tmp_path, planted, stages):
    """The live signals come 40 ms later, which is no difference."""
    backtest, live = ticks(tmp_path / "a", "replay"), ticks(tmp_path / "b", "live", 40, **planted)
    shared = compared(backtest, live).pairs[0].shared
    assert parts(shared) == stages
    if stages == ["fills"]:
        assert "filled 490 ms later" in shared.stages["fills"].detail


def test_doubts_that_could_reverse_a_lead_withhold_it():
    lead, bounce = Interval(100, 60, 140), [doubt("bounce", 70, 0, "")]
    assert [leader(lead, [], []), leader(lead, bounce, []), leader(lead, [], bounce)] == ["b", "b", "unknown"]


def test_names_that_cannot_be_paired(base, mixed_run):
    with pytest.raises(InputError, match="name A's with --strategy"):
        compared(base[0], mixed_run.parent)
    with pytest.raises(InputError, match="did you mean online"):
        compared(base[0], mixed_run.parent, None, "onlin")


def test_the_command_and_its_page(base, tmp_path, browser):  # noqa: F811
    run(tmp_path, -SCRIPT)
    result = tickpaper("compare", base[0] / "state", tmp_path / "state", "--json", "-o", tmp_path / "c.html")
    [pair] = json.loads(result.stdout)["pairs"]
    curves = pair["shared"]["curves"]
    assert (curves["a"][-1], curves["b"][-1]) == approx((base[1].net_pnl, -base[1].net_pnl), abs=1e-3)
    page, troubles = open_offline(browser, tmp_path / "c.html")
    assert page.inner_text("h2") == NAME and "first differ in their signals" in page.inner_text("main")
    assert_fits_screens_and_paper(page, tmp_path)
    assert not troubles


def test_fills_that_agree_are_not_blamed_for_missing_candles(base, tmp_path):
    kept = np.r_[:40, 70:120]
    replayed(tmp_path, along(PRICES, funding_rate=1e-4).iloc[kept], FREE + scripted([1], f"'{NAME}'"))
    replayed(
        whole := tmp_path / "whole",
        along(PRICES, funding_rate=1e-4),
        FREE + scripted([1] * 50 + [-1] * 5 + [1], f"'{NAME}'"),
    )
    shared = compared(whole, tmp_path).pairs[0].shared
    assert "fills" not in parts(shared) and shared.stages["fills"].pnl == 0 != shared.stages["signals"].pnl
