"""Candles against what is known of their contract, and with nothing known."""

import json
from decimal import Decimal

import numpy as np
import pytest

from scripted import FREE, along, write_inputs
from support import replay
from tickpaper.bybit.instruments import Catalogue
from tickpaper.errors import InputError
from tickpaper.simulator import GeneratedMarket
from tickpaper.storage.journal import Journal

HOLD = f"[feed]\nrest_url = 'http://127.0.0.1:9'\n{FREE}[strategies.hold]\nkind = 'hold'\nnotional = 1000\n"
WALK = 20 + np.random.default_rng(1).integers(-3, 4, 301).cumsum() * 0.005


def run(folder, frames, listed=None, **changes):
    """The fills and warnings, with only `listed` in the instruments, or with no instruments at all."""
    (files, instruments), warnings = write_inputs(folder, frames), []
    reply = json.loads(instruments.read_text())
    reply["result"]["list"] = [row | changes for row in reply["result"]["list"] if row["symbol"] == listed]
    instruments.write_text(json.dumps(reply))
    replay(files, HOLD, folder / "state", listed and instruments, warn=warnings.append)
    with Journal(folder / "state" / "journal.sqlite") as journal:
        fills = journal.db.execute("SELECT symbol, side, price FROM fills").fetchall()
    return [(symbol, side, Decimal(price)) for symbol, side, price in fills], " ".join(warnings)


def test_candles_need_no_network_and_no_instruments(tmp_path):
    fills, warnings = run(tmp_path, {"OLDUSDT": along(WALK)})
    assert fills == [("OLDUSDT", "buy", Decimal(f"{WALK[1]:.3f}"))]
    assert "terms are worked out from the file for OLDUSDT (tick 0.005, lot 0.001)" in warnings


@pytest.mark.parametrize("listed", ["SOLUSDT", "MATICUSDT"])
def test_an_early_end_is_a_delisting_only_if_the_contract_is_gone(tmp_path, listed):
    fills, _ = run(tmp_path, {"SOLUSDT": along(WALK), "MATICUSDT": along(WALK[:200])}, listed)
    settled = [("MATICUSDT", "sell", Decimal(f"{WALK[199]:.3f}"))]
    assert [fill for fill in fills if fill[1] == "sell"] == (settled if listed == "SOLUSDT" else [])


@pytest.mark.parametrize(("hours", "settled"), [(9, True), (24, True), (33, True), (99, False)])
def test_an_announced_delisting_is_settled_at_the_last_close(tmp_path, hours, settled):
    frame = along([20, 20, 20, 20, 20, 20, 15])
    due_ms = frame.index[-1].value // 10**6 + hours * 3_600_000
    fills, _ = run(tmp_path, frame, "SOLUSDT", status="Closed", deliveryTime=str(due_ms))
    assert fills[1:] == [("SOLUSDT", "sell", 15)] * settled


def test_only_the_same_coin_is_suggested():
    rows = GeneratedMarket(["MAGICUSDT", "PEPUSDT", "1000PEPEUSDT", "SHIB1000USDT"]).instruments_reply()
    why_missing = Catalogue(rows["result"]["list"], "Bybit").why_missing
    assert "did you mean" not in why_missing("MATICUSDT")
    assert "did you mean MAGICUSDT?" in why_missing("MAGICUSD")
    assert "1000PEPEUSDT, whose price is that of 1000 PEPE" in why_missing("PEPEUSDT")
    assert "SHIB1000USDT?" in why_missing("1000SHIBUSDT")


def test_prices_of_one_coin_are_refused_for_a_contract_of_a_thousand(tmp_path):
    with pytest.raises(InputError, match="multiply the prices by 1000"):
        run(tmp_path, {"1000PEPEUSDT": along(WALK)}, "1000PEPEUSDT", priceFilter={"tickSize": "10"})


def test_rates_past_the_cap_are_refused(tmp_path):
    with pytest.raises(InputError, match=r"past its cap of 0\.0005.*funding_rate \(%\)"):
        run(tmp_path, along(WALK, funding_rate=0.001), "SOLUSDT", upperFundingRate="0.0005")
