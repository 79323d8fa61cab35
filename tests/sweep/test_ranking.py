"""What ranks first must have run, and what is known against a result is said beside it."""

import json

import numpy as np
import pandas as pd
import pytest
from msgspec import structs
from pytest import approx

from scripted import along, scripted, write_inputs
from support import tickpaper
from tickpaper.report.doubts import doubt
from tickpaper.report.verdict import Evidence
from tickpaper.sweep import outputs
from tickpaper.sweep.folder import Piece
from tickpaper.sweep.ranking import rank
from tickpaper.sweep.variants import Variant


@pytest.fixture(scope="module")
def swept(tmp_path_factory):
    """The price falls by 30% in the first span, drifts down, and jumps up by 20% in the last."""
    folder = tmp_path_factory.mktemp("stopped")
    frame = along(np.interp(np.arange(41), [0, 3, 6, 35, 36, 40], [100, 100, 70, 60, 72, 50]))
    files, instruments = write_inputs(folder, frame)
    strategies = [
        scripted([], "idle"),
        scripted([1], "halted_early", "notional = 10000\nlimits = { max_daily_loss_pct = 90 }"),
        scripted([-1], "halted_late", "notional = 15000"),
        scripted([1], "loser"),
        "[strategies.control]\nkind = 'hold'\nnotional = 10000\n[limits]\nmax_drawdown_pct = 25\n",
    ]
    (folder / "config.toml").write_text("".join(strategies))
    options = ["-c", folder / "config.toml", "--instruments", instruments, "-o", folder / "out", "--jobs=1"]
    return folder / "out", tickpaper("sweep", *files, *options).stdout


def test_the_stopped_and_the_idle_rank_below_a_loser_that_ran(swept):
    ranking = json.loads((swept[0] / "results.json").read_text())
    found = {one["strategy"]: one for one in ranking["variants"]}
    assert next(iter(found)) == "loser" and list(found)[-1] == "idle"
    assert found["loser"]["net_pnl"] < found["halted_early"]["net_pnl"] == 0
    causes = {name: [stop["cause"] for stop in one["stops"]] for name, one in found.items()}
    assert (causes.pop("halted_late"), causes.pop("halted_early")) == (["daily_loss"], ["drawdown"])
    assert causes == {"loser": [], "control": [], "idle": []}  # shared limits do not halt a control
    assert found["halted_early"]["stops"][0]["time_ns"] < ranking["start_ns"]
    assert "stopped" in found["halted_early"]["reason"]
    # Its halt lay in the future each time that a leader was picked.
    assert {pick["name"] for pick in ranking["walk_forward"]} == {found["halted_late"]["name"]}


def test_a_stop_shows_in_the_table_on_the_page_and_in_the_csv(swept):
    output, printed = swept
    assert "halted for drawdown" in next(line for line in printed.splitlines() if "halted_early" in line)
    assert "<small>halted for drawdown" in (output / "results.html").read_text()
    table = pd.read_csv(output / "results.csv", index_col="strategy", keep_default_na=False)
    assert (table.stops["halted_early"], table.stops["loser"]) == ("halted for drawdown", "")


def ranked(*pieces):
    return rank([(Variant("a-1", "a", {}, None, {}), list(pieces))], [], 1)


def winning_span(**changes):
    evidence = Evidence(100, 400, 100, 400, 50, 86_400, 0)
    return structs.replace(Piece("run", 0, 10**15, None, [100 / 64] * 64, 50, evidence, True), **changes)


def test_swings_add_up_over_the_spans_and_withhold_the_verdict(tmp_path):
    span = winning_span(caveats=[doubt("bounce", 70, 0, "the same in each")])
    assert ranked(span, winning_span()).variants[0].verdict == "edge"
    ranking = ranked(span, span)
    assert ranking.variants[0].verdict == "too_little_data"
    outputs.write_outputs(ranking, tmp_path)
    assert pd.read_csv(tmp_path / "results.csv").worse_usdt[0] == approx(140)
    assert "140.00 USDT lower" in (tmp_path / "results.html").read_text()


def test_a_sweep_of_simulated_prices_says_so(tmp_path):
    outputs.write_outputs(ranked(winning_span(simulated=True)), tmp_path)
    assert json.loads((tmp_path / "results.json").read_text())["simulated"]
    assert pd.read_csv(tmp_path / "results.csv").simulated[0]
    assert "SIMULATED" in (tmp_path / "results.html").read_text()
