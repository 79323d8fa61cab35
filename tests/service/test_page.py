"""The status page in a real browser."""

import json
import shutil
import subprocess
import urllib.error
import urllib.request

import pytest

from browser import browser  # noqa: F401
from service import sabotage
from service.long_run import LONG_NAME, SLOW_REASON, long_run_board
from service.rig import BTC, COIN, ETH, HOLD, LEARNER, direct, fetch, free_port, plugin
from tickpaper.config.schema import Metrics
from tickpaper.service.web import serve_http
from tickpaper.simulator import GeneratedMarket

# What sticks out of the window or of its own box, and so cannot be read without scrolling sideways.
CUT_OFF = """() => [...document.querySelectorAll("header *, main, main *:not(.u-wrap *, option, select)")]
    .filter((each) => each.getBoundingClientRect().right > innerWidth + 1
        || (each.clientWidth && each.scrollWidth > each.clientWidth + 1))
    .map((each) => each.outerHTML.slice(0, 100))"""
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


def test_the_page_follows_the_run_through_a_restart(rig, page):
    requested = []
    page.on("request", lambda request: requested.append(request.url))
    strategies = {"hold": HOLD, "learner": LEARNER, "maker": plugin("Quoter"), "basket": plugin("Rotates")}
    rig.configure(strategies, metrics={"listen": f"127.0.0.1:{free_port()}"})
    rig.start(sabotage=sabotage.hurry_verdicts)
    page.goto(rig.url)
    page.locator("#models td", has_text="learner").first.wait_for()
    page.locator("#quotes td", has_text="maker").first.wait_for()
    page.locator("article", has_text="a portfolio").get_by_text("1 symbol worth").wait_for()
    page.locator("#ranking a", has_text="hold").click()
    page.locator("#models", has_text="no model has reported").wait_for()
    page.locator("#positions tbody tr").nth(1).wait_for()
    assert column(page, "positions", 2) == column(page, "feed", 1) == [BTC, ETH]
    assert set(column(page, "signals", 6)) == set(column(page, "fills", 7)) == {"hold"}
    assert f"{rig.account('hold')['fees']:.2f}" in page.inner_text("article .totals")
    assert page.is_hidden("#simulated")

    rig.tell("reset", "hold")
    page.locator("#fills td", has_text="closed by tickpaper reset").first.wait_for()
    page.locator("article", has_text="epoch 2").wait_for()
    rig.configure(feed={"depth": 3}).tell("reload", status=2)
    page.locator("#alerts", has_text="feed.depth cannot be 3").wait_for()
    page.locator("#judged", has_text="those of tickpaper report").wait_for()

    page.set_viewport_size({"width": 390, "height": 800})
    page.locator("footer").scroll_into_view_if_needed()
    rig.kill()
    page.locator("#state", has_text="offline").wait_for()
    assert 0 <= page.locator("#state").bounding_box()["y"] < 100
    rig.configure(feed={"depth": 50}).start(trading=False, sabotage=sabotage.hurry_notifications)
    page.locator("#notices td", has_text="downtime").wait_for()  # though it is filtered
    assert "offline" not in page.inner_text("#state") and "refused" not in page.inner_text("#alerts")
    assert "not judged" not in page.inner_text("#ranking")  # the first daemon's verdicts
    page.reload()
    page.locator("article").wait_for()
    assert page.locator("article h3").all_inner_texts() == ["hold"]
    assert all(url.startswith(rig.url) for url in requested)


@pytest.fixture(scope="module")
def long_run_url(long_folder):
    with serve_http(lambda: Metrics("127.0.0.1:0"), long_run_board(), long_folder) as url:
        yield url


def open_long_run(page, url):
    page.goto(url)
    page.locator("article", has_text=SLOW_REASON).wait_for()
    page.locator("#partial", has_text="Reading").wait_for(state="hidden")


@pytest.mark.parametrize("width", [1440, 390])
def test_a_long_run_says_who_is_ahead_and_why_a_slow_strategy_traded(long_run_url, page, width):
    page.set_viewport_size({"width": width, "height": 800})
    open_long_run(page, long_run_url)
    assert page.inner_text("#lead") == "slow is ahead, at +50.00 USDT. No edge is confirmed."
    assert column(page, "ranking", 4) == ["edge, unconfirmed", "not judged yet", "no edge"]
    assert "1 run in 40" in page.inner_text("#judged")
    assert column(page, "feed", 4) == ["51 min"]
    assert page.evaluate(CUT_OFF) == []

    page.locator("#ranking a", has_text="slow").click()
    page.locator("article").nth(1).wait_for(state="detached")
    assert column(page, "fills", 7) == [SLOW_REASON]
    assert "3 days ago: bought 1 BTCUSDT at 100" in page.inner_text("article")
    page.select_option("[name=strategy]", "fast")
    page.locator("article h3", has_text="fast").wait_for()
    assert page.url.endswith("#strategy=fast")
    chart = page.locator(".u-over")
    chart.scroll_into_view_if_needed()
    box, seen = chart.bounding_box(), set()
    for x in range(-4, 5):
        page.mouse.move(box["x"] + box["width"] / 2 + x, box["y"] + 20)
        seen.add(page.inner_text(".readout b"))
    assert "" in seen  # half-way through, the daemon was down


@pytest.mark.skipif(not shutil.which("pdftotext"), reason="needs pdftotext")
def test_on_a4_nothing_is_cut_off(long_run_url, page, tmp_path):
    open_long_run(page, long_run_url)
    cells = page.locator("td, dd, h3").all_inner_texts()
    page.pdf(path=tmp_path / "page.pdf", format="A4")
    printed = subprocess.check_output(["pdftotext", "-raw", tmp_path / "page.pdf", "-"], text=True)
    letters = "".join(printed.split())
    assert LONG_NAME in cells and len(cells) > 600
    assert [cell for cell in cells if "".join(cell.split()) not in letters] == []
    page.emulate_media(media="print")
    page.set_viewport_size({"width": 703, "height": 1000})  # A4 less its margins
    page.wait_for_function(f"() => !({CUT_OFF})().length")


def test_names_and_reasons_with_markup_stay_text(rig, page):
    strategies = {MARKUP: plugin("Says", reason=MARKUP, gates=[MARKUP]), "__proto__": HOLD}
    rig.configure(strategies, gates={MARKUP: plugin("Half")}).start().await_log("fill", strategy=MARKUP)
    rig.tell("pause", MARKUP)
    page.goto(rig.url)
    page.select_option("[name=strategy]", MARKUP)
    page.locator("article").nth(1).wait_for(state="detached")
    assert page.inner_text("article h3") == MARKUP
    assert set(column(page, "fills", 7)) == {MARKUP}
    for table in ("ranking", "positions", "models", "signals", "feed", "notices"):
        assert MARKUP in page.inner_text(f"#{table}")
    assert page.locator("img, b:not(.readout b)").count() == 0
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
    page.locator("#positions p", has_text="the first 200 of").wait_for()
    assert page.locator("article").count() == 10 and len(column(page, "feed", 1)) == 100
    for width in (1440, 390):
        page.set_viewport_size({"width": width, "height": 900})
        page.wait_for_function(f"() => !({CUT_OFF})().length")
    page.fill("[name=symbol]", "c42")
    page.locator("#feed tbody tr").nth(1).wait_for(state="detached")
    assert set(column(page, "positions", 2)) == set(column(page, "signals", 3)) == {"C42USDT"}


def test_http_is_read_only_and_serves_only_its_own_files(rig):
    rig.start()
    with direct.open(rig.url) as response:
        policy = response.headers["Content-Security-Policy"]
    assert "default-src 'none'" in policy and "unsafe" not in policy
    for path in ("figures.py", "../config.toml", "journal.sqlite"):
        assert fetch(rig.url + path)[0] == 404
    for method in ("POST", "PUT", "DELETE"):
        with pytest.raises(urllib.error.HTTPError, match="501"):
            direct.open(urllib.request.Request(rig.url, method=method))
    assert json.loads(fetch(f"{rig.url}status.json?strategy='+OR+1=1--&span=%ff")[1])["signals"] == []
