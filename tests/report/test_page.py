"""The report in Chromium, as a new user would use it."""

import numpy as np
import pytest

from browser import browser  # noqa: F401
from offline_pages import assert_fits_screens_and_paper, open_offline
from scripted import along, replayed, scripted
from tickpaper.report import chart_data, plots
from tickpaper.report.page import _environment, report_page
from tickpaper.report.results import Interval

HOSTILE = "</script><img src=x onerror=alert(1)><!--"


@pytest.fixture(scope="module")
def year(tmp_path_factory):
    """Large amounts over 400 days. It is long from 2 to 12 March, when the price falls by a fifth."""
    folder, random = tmp_path_factory.mktemp("year"), np.random.default_rng(0)
    moves = random.normal(0, 0.005, 400)
    moves[65] = -0.2
    script = np.repeat(random.choice([-1, 1], 40), 10)
    script[49:59], script[59:69], script[69:79] = 0, 1, 0
    config = scripted(script.tolist(), more="balance = 1e7\nnotional = 1e6")
    report = replayed(folder, along(60_000 * np.cumprod(np.append(1, 1 + moves))), config)
    (folder / "report.html").write_text(report_page(report))
    return folder / "report.html", report.strategies["test"]


def clock(figure):
    return figure.locator("time").last.inner_text()


def test_a_reader_finds_the_worst_month_and_trip_and_zooms_to_it(year, browser, tmp_path):  # noqa: F811
    path, found = year
    page, troubles = open_offline(browser, path)
    assert "The worst month was 2025-03" in page.inner_text("main") and "SOLUSDT.csv" in page.inner_text(
        "header"
    )
    worst = page.locator("h3:text('Worst trips') + table tbody tr").first
    assert worst.inner_text().split()[:2] == ["long", "SOLUSDT"] and "2025-03-02" in worst.inner_text()

    prices, pnl = page.locator(".prices"), page.locator(".pnl")
    assert clock(prices) == "to 2026-02-05 00:00:00"
    worst.get_by_role("button").click()
    assert clock(prices).startswith("to 2025-03-17") and clock(pnl) == clock(prices)
    box = prices.locator(".u-over").bounding_box()
    page.mouse.move(box["x"] + box["width"] / 4, box["y"] + 50)
    assert (
        f"long entry{found.trips.worst[0].entry_price:,.3f}"[:-1] in prices.locator(".readout").inner_text()
    )
    page.mouse.down()
    page.mouse.move(box["x"] + box["width"] / 2.1, box["y"] + 50, steps=2)
    page.mouse.up()
    page.mouse.move(0, 0)
    assert clock(prices).startswith("to 2025-03-06")
    prices.get_by_role("button", name="all").click()
    assert f"net PnL{found.net_pnl:,.2f}" in pnl.locator(".readout").first.inner_text()

    printed = assert_fits_screens_and_paper(page, tmp_path)
    assert "50,000" in printed.split("Entries and exits")[1].split()  # on the price chart's axis
    assert not troubles


def test_a_tick_run_fits_and_names_stay_text(mixed_report, browser, tmp_path):  # noqa: F811
    (path := tmp_path / "report.html").write_text(report_page(mixed_report))
    page, troubles = open_offline(browser, path)
    assert sorted(page.locator("td a").all_inner_texts()) == sorted(mixed_report.strategies)
    assert "Sharpe ratio" not in page.inner_text("main")  # five minutes would give bounds in the thousands
    prices = page.locator(".prices").first
    prices.locator("select").select_option("ETHUSDT")
    assert "price2," in prices.locator(".readout").inner_text()
    assert_fits_screens_and_paper(page, tmp_path)
    assert not troubles


def test_text_inside_a_charts_data_stays_text(browser, tmp_path):  # noqa: F811
    chart = chart_data.over_time(HOSTILE, [0, 10**9], chart_data.series(HOSTILE, "accent", [1, 2]))
    template = _environment("tickpaper.report").from_string(
        '{% extends "base.html" %}{% from "parts.html" import time_chart %}'
        "{% block content %}<section>{{ time_chart(chart) }}</section>{% endblock %}"
    )
    (path := tmp_path / "page.html").write_text(template.render(chart=chart))
    page, troubles = open_offline(browser, path)
    assert HOSTILE in page.inner_text(".readout") and not page.locator("img").count() and not troubles


def test_zero_is_inside_the_ruler_when_all_intervals_are_negative():
    on = plots.ruler([Interval(-5, -9, -2)])
    assert 0 < on.at(-9) < on.at(0) < 99
