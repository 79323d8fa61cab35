import json

import pytest

from browser import browser  # noqa: F401
from support import Bench, tickpaper
from tickpaper.errors import InputError
from tickpaper.report import summary
from tickpaper.report.build import build_report
from tickpaper.report.page import report_page
from tickpaper.storage.journal import Journal


@pytest.fixture(scope="module")
def written(mixed_run):
    page = mixed_run.parent / "pages" / "report.html"
    return page, json.loads(tickpaper("report", mixed_run, "-o", page, "--json").stdout)


def test_json_has_the_fixed_interface(written):
    for strategy in written[1]["strategies"].values():
        assert strategy["verdict"] in ("edge", "no_edge", "too_little_data")
        assert sum(strategy["breakdown"].values()) == pytest.approx(strategy["net_pnl"], abs=1e-9)
        assert strategy["months"] == {"2026-01": strategy["net_pnl"]}
        assert strategy["sharpe_interval"]["low"] < strategy["sharpe_interval"]["high"]
        causes = [stop["cause"] for stop in strategy["stops"]]
        assert causes == (["daily_loss"] if strategy["standing"] == "halted" else [])
    assert written[1]["simulated"] is False


def test_the_page_opens_offline_and_names_stay_text(written, browser):  # noqa: F811
    path, found = written
    page, troubles, fetched = browser.new_context(offline=True).new_page(), [], []
    for event in ("console", "pageerror", "dialog"):
        page.on(event, lambda trouble: troubles.append(trouble))
    page.on("request", lambda request: fetched.append(request.url))
    page.goto(path.as_uri())

    assert (troubles, fetched) == ([], [path.as_uri()])
    assert sorted(page.locator("td a").all_inner_texts()) == sorted(found["strategies"])
    assert page.locator("script").count() == 0
    charts = page.locator("#strategy-1 svg").all()
    assert len(charts) == 5 and all(chart.bounding_box()["height"] > 150 for chart in charts)
    page.set_viewport_size({"width": 390, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") == 390


def test_the_summary_while_a_writer_holds_the_journal(mixed_run):
    with Journal(mixed_run / "journal.sqlite", writable=True) as writer:
        writer.db.executescript("BEGIN IMMEDIATE; DELETE FROM fills;")
        lines = tickpaper("report", mixed_run, "--strategy", "online", "--trials", "50").stdout.splitlines()
    assert ["online", "edge"] in [line.split()[:2] for line in lines]
    assert not any(line.startswith("maker") for line in lines)
    assert "the best of 50 tried" in lines[-1]


def test_more_trials_widen_the_interval(mixed_run, mixed_report):
    with Journal(mixed_run / "journal.sqlite") as journal:
        wider = build_report(journal, ["online"], 1000).strategies["online"].interval
        with pytest.raises(InputError, match="did you mean online"):
            build_report(journal, ["onlin"])
    assert wider.low < mixed_report.strategies["online"].interval.low


def test_a_run_that_has_seen_nothing_yet(report_on, tmp_path):
    idle = report_on(Bench(), "live")
    assert list(summary.explanations(idle)) == ["test: It opened no position."]
    assert "It opened no position." in report_page(idle)
    with Journal(tmp_path / "new.sqlite", writable=True) as journal:
        assert "no strategies" in report_page(build_report(journal))


def test_mistakes_are_named(mixed_run, tmp_path):
    for arguments, message in [
        ([tmp_path], "is not a state folder"),
        ([mixed_run, "-o", mixed_run / "journal.sqlite"], "must end in .html"),
    ]:
        result = tickpaper("report", *arguments, check=False)
        assert result.returncode == 2 and message in result.stderr
