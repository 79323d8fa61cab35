"""The market's share of a result: coins, at the strategy's own size, with their funding."""

import numpy as np
import pytest
from pytest import approx

from scripted import FREE, along, replayed, report_of, scripted
from tickpaper.storage.journal import Journal

NO_HALTS = "balance = 100000\nlimits = { max_drawdown_pct = 100, max_daily_loss_pct = 100 }"


def tenfold_and_back(count=300):
    noise = np.random.default_rng(0).normal(0, 0.02, count + 1).cumsum()
    return 100 * np.exp(np.interp(np.arange(count + 1), [0, count * 0.7, count], [0, 2.3, 1]) + noise)


def per_coin(frame):
    """What a coin bought at the first close made in each later candle, and the funding that it paid."""
    settles = (frame.index.hour % 8 == 4) & (frame.index < frame.index[-1])
    return frame.close.diff().iloc[1:], (frame.funding_rate * frame.close * settles).iloc[1:]


@pytest.mark.parametrize("exposure", [1, -1])
@pytest.mark.parametrize("sizing", ["notional", "equity_fraction"])
def test_a_strategy_that_only_holds_shows_no_timing(tmp_path, exposure, sizing):
    frame = along(tenfold_and_back(), interval="4h", funding_rate=3e-4)
    terms = f"exposure = {exposure}\nsizing = {{ method = '{sizing}', equity_pct = 4 }}\n{NO_HALTS}"
    found = replayed(tmp_path, frame, f"[strategies.test]\nkind = 'hold'\n{terms}").strategies["test"]

    coins = (1000 if sizing == "notional" else 4000) / frame.close.iloc[0]
    moves, funding = per_coin(frame)
    holding = coins * (moves - funding).sum()
    parts = found.breakdown
    assert found.comparisons.holding == approx(holding, rel=1e-4)
    assert found.comparisons.average_exposure == approx(exposure * holding, rel=1e-4)
    assert found.beyond_market.estimate == approx(parts.fees + parts.spread + parts.depth, abs=1e-3)
    assert found.beyond_market.low < 0 < found.beyond_market.high
    assert found.comparisons.random_timings_beaten is None
    assert found.comparisons.random_timing.estimate == approx(found.net_pnl, abs=1e-3)


def test_holding_many_symbols_that_list_one_by_one_is_not_called_bad_timing(tmp_path):
    frame = along(tenfold_and_back(70))
    frames = {f"COIN{day}USDT": frame.iloc[day:] for day in range(60)}
    found = replayed(tmp_path, frames, f"[strategies.test]\nkind = 'hold'\n{NO_HALTS}").strategies["test"]
    assert found.trading.fills == 60
    assert found.beyond_market.low < 0 < found.beyond_market.high


def test_always_long_shows_no_timing_however_often_it_is_sized_anew(tmp_path):
    script = [0.99 + 0.01 * (turn // 20 % 2) for turn in range(300)]
    config = FREE + scripted(script, more=f"execution = {{ dead_band_pct = 0 }}\n{NO_HALTS}")
    found = replayed(tmp_path, along(tenfold_and_back()), config).strategies["test"]
    assert found.trading.fills == 15 and found.net_pnl > 1000
    assert abs(found.beyond_market.estimate) < 0.01 * found.net_pnl


@pytest.fixture
def mostly_long(tmp_path):
    """Funding is dear, and the strategy sits out every tenth candle, in which the price falls a little."""
    out = np.arange(400) % 10 == 9
    moves = np.where(out, -0.01, 0.01 / 9) + np.random.default_rng(0).normal(0, 0.01, 400)
    frame = along(100 + np.append(0, moves.cumsum()), interval="4h", funding_rate=2e-3)
    script = (~out[1:]).astype(int).tolist()
    return frame, out, replayed(tmp_path, frame, FREE + scripted(script)).strategies["test"]


def test_the_benchmark_pays_funding_even_while_the_strategy_is_flat(mostly_long):
    frame, out, found = mostly_long
    moves, funding = per_coin(frame)
    holding = 1000 / frame.close.iloc[0] * (moves - funding).sum()
    assert found.comparisons.holding == approx(holding, rel=1e-4) and holding < -390
    assert found.comparisons.average_exposure == approx(holding * (1 - out.mean()), rel=0.005)
    assert found.net_pnl > holding and found.beyond_market.estimate > 0
    assert found.comparisons.random_timing.estimate == approx(found.comparisons.average_exposure, abs=1)


def test_a_journal_without_settlements_gives_the_benchmark_those_that_were_paid(mostly_long, tmp_path):
    frame, out, _ = mostly_long
    with Journal(tmp_path / "state" / "journal.sqlite", writable=True) as journal:
        journal.db.execute("DELETE FROM settlements")
    moves, funding = per_coin(frame)
    holding = 1000 / frame.close.iloc[0] * (moves - funding * ~out[1:]).sum()
    found = report_of(tmp_path / "state").strategies["test"]
    assert found.comparisons.holding == approx(holding, rel=1e-4)
