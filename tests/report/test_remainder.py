"""`mark_to_mid` takes what the other parts leave, so it is what shows whether they are right."""

import re

import numpy as np
import pandas as pd
import pytest
from pytest import approx

from support import export, replay, write_market
from tickpaper.report.build import build_report
from tickpaper.report.records import Records
from tickpaper.simulator import GeneratedMarket
from tickpaper.storage.journal import Journal

TAKERS = "[strategies.hold]\nkind = 'hold'\n[strategies.taker]\nkind = 'random'\nnotional = 15000\n"
MAKER = "every_s = 2\n[strategies.maker]\nkind = 'imbalance'\nexecution = { style = 'post_only' }"
MARK = re.compile(rb'"markPrice":"([\d.]+)",?')


def reported(state):
    with Journal(state / "journal.sqlite") as journal:
        records = Records(journal.db)
        [symbol] = records.symbols()
        return build_report(journal).strategies, records.mids.read(symbol)["mid"][-1]


@pytest.mark.parametrize("marked", [False, True])
def test_on_a_tape_only_the_mark_is_left_over(tmp_path, marked):
    market = GeneratedMarket(["BTCUSDT"], seed=3, edge_bps=1.5, funding_interval_s=30)
    tape, instruments = write_market(tmp_path, market, 80)
    if not marked:
        tape.write_bytes(MARK.sub(b"", tape.read_bytes()).replace(b",}", b"}"))
    replay(tape, TAKERS + MAKER, tmp_path / "state", instruments)

    found, mid = reported(tmp_path / "state")
    gap = float(MARK.findall(tape.read_bytes())[-1]) - mid if marked else 0
    assert bool(gap) == marked
    positions = {fill["strategy"]: float(fill["position"]) for fill in export(tmp_path / "state", "fills")}
    for name, strategy in found.items():
        assert strategy.breakdown.mark_to_mid == approx(positions[name] * gap, abs=1e-6)
    assert (
        found["hold"].breakdown.funding and found["taker"].breakdown.fees and found["maker"].markouts["maker"]
    )


def test_on_candles_nothing_is_left_over(tmp_path):
    prices = (100 + np.random.default_rng(0).normal(0, 0.3, 201).cumsum()).round(2)
    opens, closes = prices[:-1], prices[1:]
    columns = {"open": opens, "high": np.maximum(opens, closes), "low": np.minimum(opens, closes)}
    times = pd.date_range("2025-01-01", periods=200, freq="h", name="time")
    frame = pd.DataFrame(columns | {"close": closes, "volume": 1e6, "funding_rate": 1e-4}, times)
    frame.to_csv(tmp_path / "x.csv")
    _, instruments = write_market(tmp_path, GeneratedMarket(["SOLUSDT"]), 1)
    replay(tmp_path / "x.csv", TAKERS, tmp_path / "state", instruments, ["SOLUSDT"])

    for strategy in reported(tmp_path / "state")[0].values():
        assert strategy.breakdown.mark_to_mid == 0
        assert strategy.breakdown.fees and strategy.breakdown.funding and strategy.breakdown.depth
