import json

import pandas as pd
import pytest

from support import export, tickpaper, write_market
from tickpaper.serving import load_model
from tickpaper.simulator import GeneratedMarket


def test_each_span_is_traded_by_a_model_of_its_past(tmp_path):
    pytest.importorskip("torch")
    tape, instruments = write_market(tmp_path, GeneratedMarket(["BTCUSDT"], seed=4, edge_bps=2), 900)
    config, output = tmp_path / "config.toml", tmp_path / "out"
    config.write_text("[strategies.net]\nkind = 'onnx'")
    options = ["--train=mlp", "--folds=2", "--vary=train.epochs=8", "--vary=broker.taker_fee_bps=0,20"]
    files = [tape, "-c", config, "--instruments", instruments, "-o", output]
    free, costly = json.loads(tickpaper("sweep", *files, *options, "--jobs=1", "--json").stdout)["variants"]

    assert (free["verdict"], costly["verdict"]) == ("edge", "no_edge")
    assert len(list(output.glob("trained/*.onnx"))) == 2  # the variants share them
    learned_until = []
    for run in free["runs"]:
        (model,) = (output / run).glob("models/*/*.onnx")
        learned_until.append(load_model(model).contract.trained_on[1])
        assert learned_until[-1] < min(int(row["time_ns"]) for row in export(output / run, "signals"))
    assert learned_until[0] < learned_until[1]


def test_what_was_trained_on_the_input_is_not_called_out_of_sample(tmp_path):
    tape, instruments = write_market(tmp_path, GeneratedMarket(["BTCUSDT"], seed=4, edge_bps=2), 400)
    (tmp_path / "seen.py").write_text(
        "from tickpaper_strategies.controls import Imbalance\n"
        "class Seen(Imbalance):\n    trained_on = (0, 2 * 10**18)\n"
    )
    config, output = tmp_path / "config.toml", tmp_path / "out"
    config.write_text(
        "[broker]\ntaker_fee_bps = 0\nlatency_ms = 0\n"
        "[strategies.seen]\nkind = 'seen.py:Seen'\n[strategies.fresh]\nkind = 'imbalance'"
    )
    files = [tape, "-c", config, "--instruments", instruments, "-o", output]
    for resumed in (False, True):
        result = tickpaper("sweep", *files, "--jobs=1")
        assert ("Resuming" in result.stderr) == resumed
        for text in (result.stdout, (output / "results.html").read_text()):
            assert "in sample" in text and "out of sample" not in text
        found = {
            variant["strategy"]: (variant["verdict"], [caveat["kind"] for caveat in variant["caveats"]])
            for variant in json.loads((output / "results.json").read_text())["variants"]
        }
        assert found == {"seen": ("too_little_data", ["in_sample"]), "fresh": ("edge", [])}
        table = pd.read_csv(output / "results.csv", index_col="strategy", keep_default_na=False)
        assert table.caveats.to_dict() == {"seen": "in sample", "fresh": ""}
