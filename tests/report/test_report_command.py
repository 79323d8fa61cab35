import json

import pytest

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
    assert written[1]["simulated"] is False and written[1]["inputs"] == ["market.tape"]
    assert "Worst trips" in written[0].read_text()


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
    assert list(summary.explanations(idle)) == ["test: It opened no position.", "  Why: it gave no signal."]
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
