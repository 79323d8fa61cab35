"""Tables, features and named inputs in the daemon, across kill -9."""

import json
from pathlib import Path

import numpy as np
import pytest

from service.rig import BTC
from service.test_live_bars import BarRig
from tickpaper import notebook
from tickpaper.units import MINUTE

OWN = Path(__file__).parents[1] / "features" / "own_features.py"
ON_BARS, ON_BOOKS = ["shape.stretch", "return_5"], ["flow.move", "flow.count", "shape.range"]


def test_what_is_fed_live_is_what_the_dataset_of_its_tape_holds(bare_rig):
    bars, rig = BarRig(bare_rig), bare_rig
    strategies = {
        "table": {"kind": f"{OWN}:Momentum"},
        "bars": {"kind": f"{OWN}:Echo", "inputs": ON_BARS, "interval": "1m", "window": 2},
        "books": {"kind": f"{OWN}:Echo", "inputs": ON_BOOKS},
    }
    features = {"shape": {"kind": f"{OWN}:Shape", "interval": "1m"}, "flow": {"kind": f"{OWN}:Flow"}}
    rig.configure(strategies, features=features, storage={"checkpoint_every_s": 0.3})
    closes_ns = []
    for stop in (rig.kill, rig.finish):
        bars.start()
        closes_ns.append(bars.close_a_bar() + MINUTE)
        rig.until(lambda: len(rig.rows("signals", strategy="bars")) == len(closes_ns))
        stop()
        bars.close_a_bar()  # while it is down
    assert not rig.rows("notices", event="restated")

    table = notebook.features(rig.state, config=rig.config, interval="1m").set_index("time_ns")
    found = zip(
        closes_ns, rig.rows("signals", strategy="bars"), rig.rows("signals", strategy="table"), strict=True
    )
    for close_ns, echoed, signal in found:
        known = table.loc[:close_ns]
        np.testing.assert_allclose(json.loads(echoed["reason"]), known[ON_BARS][-2:], atol=1e-10)
        assert signal["exposure"] == pytest.approx(
            np.clip(known.close.pct_change(2).iloc[-1] * 100, -0.5, 0.5) + 0.5
        )
    table = notebook.features(rig.state, config=rig.config, symbols=BTC)[ON_BOOKS].dropna()
    fed = [json.loads(row["reason"])[0] for row in rig.rows("signals", strategy="books")]
    assert len(fed) > 10 and fed == table.values.tolist()
