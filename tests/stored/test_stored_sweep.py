"""`sweep-v1` was made by 0.1.0 and is never made again. It ranked first a variant that had been halted."""

import json
import shutil
from pathlib import Path

from scripted import report_of
from support import tickpaper


def test_a_released_sweep_resumes_with_todays_results_and_keeps_its_runs(tmp_path):
    folder = shutil.copytree(Path(__file__).with_name("sweep-v1"), tmp_path / "stored")
    then = json.loads((folder / "sweep" / "results.json").read_text())["variants"]
    with (folder / "config.toml").open("a") as config:
        config.write("leverage = 20\n")  # changes every variant's name, as a new default would
    options = ["-c", "config.toml", "--instruments", "instruments.json", "-o", "sweep", "--jobs=1", "--json"]
    result = tickpaper("sweep", "SOLUSDT.csv", *options, "--vary=notional=1000,10000,2000", cwd=folder)

    ranking = json.loads(result.stdout)
    assert "replayed again" in result.stderr and ranking["trials"] == 3
    assert [variant["values"]["notional"] for variant in ranking["variants"]] == [1000, 2000, 10000]
    assert then[0]["values"] == {"notional": 10000}

    old = report_of(folder / "sweep" / then[0]["runs"][0])
    assert old.trials == 3
    assert [stop.cause for stop in old.strategies[then[0]["name"]].stops] == ["drawdown"]
