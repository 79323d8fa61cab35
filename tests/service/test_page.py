"""The status page in a real browser, and the HTTP server under it."""

import json
import urllib.error
import urllib.request
from decimal import Decimal

import pytest

from browser import browser  # noqa: F401
from service.rig import BTC, COIN, ETH, HOLD, LEARNER, direct, fetch, plugin
from tickpaper.rows import EquityRow, Fill, OrderRow, SignalRow
from tickpaper.service.page import history
from tickpaper.service.page.history import CURVE_POINTS, equity_curves, recent_rows
from tickpaper.simulator import GeneratedMarket
from tickpaper.storage.journal import Journal

MARKUP = "<img src=x onerror=alert(1)><b>&amp;\"'\\"


@pytest.fixture
def page(browser):  # noqa: F811
    """Fails the test on a script error or a breach of the page's policy."""
    with browser.new_context(viewport={"width": 1440, "height": 900}) as context:
        opened, problems = context.new_page(), []
        opened.set_default_timeout(60_000)
        opened.on("pageerror", lambda error: problems.append(error))
        opened.on("console", lambda said: "ERR_CONNECTION" in said.text or problems.append(said.text))
        yield opened
    assert not problems


def column(page, table, number):
    return page.locator(f"#{table} tbody td:nth-child({number})").all_inner_texts()


def test_the_page_shows_the_run_and_follows_it(rig, page):
    requested = []
    page.on("request", lambda request: requested.append(request.url))
    rig.configure({"hold": HOLD, "learner": LEARNER}).start()
    page.goto(rig.url)
    page.locator("#models td", has_text="learner").first.wait_for()
    page.select_option("#strategy", "hold")
    page.locator("#models", has_text="no model reports").wait_for()
    page.locator("#positions tbody tr").nth(1).wait_for()
    assert column(page, "positions", 2) == column(page, "feed", 1) == [BTC, ETH]
    assert set(column(page, "signals", 6)) == set(column(page, "fills", 7)) == {"hold"}
    assert f"{rig.account('hold')['fees']:.2f}" in page.inner_text("article dl")
    assert page.is_hidden("#simulated")

    rig.tell("reset", "hold")
    page.locator("#fills td", has_text="reset").first.wait_for()
    page.locator("article", has_text="epoch 2").wait_for()
    assert page.get_attribute("path.curve", "d").count("M") == 2  # it breaks where money was paid in
    rig.stop()
    page.locator("#state", has_text="offline").wait_for()
    assert all(url.startswith(rig.url) for url in requested)


def test_names_and_reasons_with_markup_stay_text(rig, page):
    strategies = {MARKUP: plugin("Says", reason=MARKUP, gates=[MARKUP]), "__proto__": HOLD}
    rig.configure(strategies, gates={MARKUP: plugin("Half")}).start().await_log("fill", strategy=MARKUP)
    rig.tell("pause", MARKUP)
    page.goto(rig.url)
    page.select_option("#strategy", MARKUP)
    page.locator("article").nth(1).wait_for(state="detached")
    assert page.inner_text("article h3") == MARKUP
    assert set(column(page, "fills", 7)) == {MARKUP}
    for table in ("positions", "models", "signals", "feed", "notices"):
        assert MARKUP in page.inner_text(f"#{table}")
    assert page.locator("img, b").count() == 0
    assert rig.metric("tickpaper_equity_usdt", strategy=MARKUP) > 0


def test_a_simulated_run_is_marked(bare_rig, page):
    bare_rig.start_demo()
    assert bare_rig.url in bare_rig.daemon.stdout.read_text()
    page.goto(bare_rig.url)
    page.locator("#simulated").wait_for()
    assert "SIMULATED" in page.title()


def test_ten_strategies_and_a_hundred_symbols_fit_and_can_be_filtered(bare_rig, page):
    symbols = [f"C{number}USDT" for number in range(100)]
    rig = bare_rig.serve(GeneratedMarket(symbols), symbols, speed=0.02)
    strategies = {
        f"coin{seed}": {**COIN, "every_s": 600, "seed": seed, "notional": 300} for seed in range(10)
    }
    rig.configure(strategies, feed={"stale_after_s": 600}).start()
    page.goto(rig.url)
    page.locator("#positions h2", has_text="the first 200 of").wait_for()
    assert page.locator("article").count() == 10 and len(column(page, "feed", 1)) == 100
    for width in (1440, 390):
        page.set_viewport_size({"width": width, "height": 900})
        assert page.evaluate("document.documentElement.scrollWidth") <= width
    page.fill("#symbol", "c42")
    page.locator("#feed tbody tr").nth(1).wait_for(state="detached")
    assert set(column(page, "positions", 2)) == set(column(page, "signals", 3)) == {"C42USDT"}


def test_http_is_read_only_and_serves_only_its_own_files(rig):
    rig.start()
    with direct.open(rig.url) as response:
        policy = response.headers["Content-Security-Policy"]
    assert "default-src 'none'" in policy and "unsafe" not in policy
    for path in ("history.py", "../config.toml", "journal.sqlite"):
        assert fetch(rig.url + path)[0] == 404
    for method in ("POST", "PUT", "DELETE"):
        with pytest.raises(urllib.error.HTTPError, match="501"):
            direct.open(urllib.request.Request(rig.url, method=method))
    assert json.loads(fetch(f"{rig.url}status.json?strategy='+OR+1=1--&span=%ff")[1])["signals"] == []


def journal_of(path, trades):
    one, journal = Decimal(1), Journal(path, writable=True)
    with journal.transaction():
        for n in range(trades):
            journal.append(
                [
                    SignalRow(10 * n, "a", BTC, 1, 1, f"why {n}", None, None, None, None, 1, 1, one, "", 1),
                    OrderRow(10 * n, "a", str(n), BTC, "buy", "", one, None, None, "", 0, "signal", 1, 1),
                    Fill(
                        10 * n + 15,
                        "a",
                        BTC,
                        str(n),
                        "buy",
                        one,
                        one,
                        one,
                        "taker",
                        one,
                        one,
                        "signal",
                        1,
                        1,
                        1,
                    ),
                    EquityRow(10 * n, "a", one, one, Decimal(n), one, one, 1),
                    EquityRow(10 * n, "b", one, one, Decimal(-n), one, one, 1),
                ]
            )
    return journal


def test_a_fill_carries_the_reason_that_stood_when_its_order_was_sent(tmp_path):
    with journal_of(tmp_path / "journal", 3) as journal:
        assert [fill["reason"] for fill in recent_rows(journal, "", "")["fills"]] == [
            "why 2",
            "why 1",
            "why 0",
        ]
        assert equity_curves(journal, 2, since_ns=10)["b"] == [(10, -1, 1), (20, -2, 1)]


def test_the_pages_queries_cost_no_more_on_an_older_journal(tmp_path, monkeypatch):
    monkeypatch.setattr(history, "LOOK_BACK_ROWS", 1000)

    def hundreds_of_steps(trades):
        steps = []
        with journal_of(tmp_path / str(trades), trades) as journal:
            journal.db.set_progress_handler(lambda: steps.append(1), 100)
            assert not recent_rows(journal, "quiet", "")["fills"] and recent_rows(journal, "", "")["fills"]
            curve = equity_curves(journal, 2, 0)["a"]
        assert 0.9 * CURVE_POINTS < len(curve) <= CURVE_POINTS and curve[-1][1] > 0.99 * trades
        return len(steps)

    assert hundreds_of_steps(6000) < 1.1 * hundreds_of_steps(1500)
