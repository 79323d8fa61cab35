"""What a trainer is shown of the input. The reference is the whole input, read plainly."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from support import write_market
from tickpaper import notebook
from tickpaper.config.load import load_config, load_features
from tickpaper.data import inputs as inputs_module
from tickpaper.data.inputs import Inputs
from tickpaper.datasets import read_inputs, read_rows, resolve_inputs
from tickpaper.datasets import rows as rows_module
from tickpaper.events import Trades
from tickpaper.simulator import GeneratedMarket
from tickpaper.training.past import Past, time_range
from tickpaper.training.refit import plan_of
from tickpaper.units import HOUR, MILLISECOND, MINUTE, SECOND

OWN = Path(__file__).parents[1] / "features" / "own_features.py"


@pytest.fixture(scope="module")
def two_books(tmp_path_factory):
    market = GeneratedMarket(["BTCUSDT", "ETHUSDT"], seed=1)
    return Inputs([write_market(tmp_path_factory.mktemp("two"), market, 20)[0]], pytest.fail)


@pytest.fixture(scope="module")
def minutes(tmp_path_factory):
    market = GeneratedMarket(["BTCUSDT"], seed=1)
    return Inputs([write_market(tmp_path_factory.mktemp("minutes"), market, 330)[0]], pytest.fail)


@pytest.fixture
def readings(monkeypatch):
    """The files that are decoded from now on."""
    opened, read = [], inputs_module.read_frames
    monkeypatch.setattr(inputs_module, "read_frames", lambda *given: opened.append(given[0]) or read(*given))
    return opened


def overlapping_spans(inputs):
    first_ns = time_range(inputs)[0]
    return [(first_ns + start * SECOND, first_ns + (start + 6) * SECOND) for start in (3, 7, 11)]


def own_inputs(folder, names):
    tables = f"features.flow.kind = '{OWN}:Flow'\n"
    tables += f"features.shape = {{kind = '{OWN}:Shape', interval = '1m', bars = 3}}"
    (folder / "config.toml").write_text(tables)
    return resolve_inputs(names, None, 1, load_features(folder / "config.toml"))


def test_a_copy_of_a_tape_holds_all_of_the_past_and_nothing_else(two_books, tmp_path):
    end_ns = sum(time_range(two_books)) // 2
    copied = list(Inputs(Past(two_books).files((0, end_ns), tmp_path), pytest.fail).events())
    assert copied == [event for event in two_books.events() if event.time_ns < end_ns] != []


def test_each_copy_starts_with_the_book_as_it_stood_and_the_tape_is_decoded_once(
    two_books, tmp_path, readings
):
    (whole,) = read_rows(two_books, pytest.fail, symbols=["ETHUSDT"])
    past, spans = Past(two_books), overlapping_spans(two_books)
    readings.clear()
    for span in [*spans, spans[0]]:
        (part,) = read_rows(past.files(span, tmp_path, ["ETHUSDT"]), pytest.fail)
        inside = (whole.time_ns >= span[0]) & (whole.time_ns < span[1])
        assert part.symbols == ["ETHUSDT"] and inside.sum() > 20
        np.testing.assert_array_equal(part.raw[1:, 0], whole.raw[inside, 0])
    assert readings.count(two_books.files[0]) == 2  # the second for going back


def test_tables_of_books_are_the_datasets_own_rows_from_one_pass(two_books, tmp_path, readings, monkeypatch):
    monkeypatch.setattr(rows_module, "ROWS_PER_BLOCK", 50)
    wanted = own_inputs(tmp_path, ["flow.count", "z_imbalance"])
    whole = read_inputs(two_books, wanted, 0.5, pytest.fail)
    past, spans = Past(two_books), overlapping_spans(two_books)
    readings.clear()
    for span, symbol in zip([*spans, spans[-1]], ["ETHUSDT", "ETHUSDT", "BTCUSDT", "ETHUSDT"], strict=True):
        inside = whole[whole.time_ns.between(*span) & (whole.symbol == symbol)]
        found = past.table(wanted, 0.5, span, [symbol])
        pd.testing.assert_frame_equal(found.reset_index(drop=True), inside.reset_index(drop=True))
        assert len(found) > 20
    assert len(readings) == 2  # the second for a new member of the universe


def test_a_models_rows_have_the_gaps_that_its_configs_feed_gives(two_books, tmp_path):
    config = tmp_path / "config.toml"
    config.write_text(
        "feed.stale_after_s = 0.1\n[strategies.m]\nkind = 'onnx'\ninputs = ['mid']\n"
        "retrain = {trainer = 'gbm', every_days = 1, window_days = 1}"
    )
    labels = notebook.features(two_books.files, horizons_s=[0.2], config=config)["return_bps_0.2s"]
    settings = load_config(config).settings
    plan = plan_of(settings.strategies["m"], settings, tmp_path)
    retrained = Past(two_books, plan.feed).table(plan.inputs, 0.2, time_range(two_books))
    trained = read_inputs(two_books, plan.inputs, 0.2, pytest.fail, config=config)
    by_default = read_inputs(two_books, plan.inputs, 0.2, pytest.fail)
    assert retrained.return_bps.count() == trained.return_bps.count() == labels.count()
    assert 0 < labels.count() < by_default.return_bps.count()


def test_a_short_window_of_the_book_has_features_of_the_bars_before_it(minutes, tmp_path):
    end_ns = time_range(minutes)[1]
    table = Past(minutes).table(own_inputs(tmp_path, ["shape.stretch"]), 1, (end_ns - 10 * SECOND, end_ns))
    assert len(table) > 20 and table["shape.stretch"].notna().all()


def test_a_bar_trainer_gets_a_recording_as_candles(minutes, tmp_path):
    span = 0, minutes.first_ns + 4 * MINUTE + 30 * SECOND
    (candles,) = Inputs(Past(minutes).files(span, tmp_path, interval="1m"), print).candles
    assert span[1] - MINUTE < candles.close_ns[-1] <= span[1] and len(candles.bars) >= 3
    prints = [each for event in minutes.events() if type(event) is Trades for each in event.prints()]
    last = [each.price for each in prints if each.exchange_ms * MILLISECOND < candles.close_ns[-1]][-1]
    assert candles.bars["close"][-1] == last


def test_a_copy_holds_the_trades_of_bybits_archive(tmp_path):
    newest_first = [
        f"{1_600_000_000 + n}.25,BTCUSDT,{('Buy', 'Sell')[n % 2]},0.00{n},9.5" for n in range(9, 0, -1)
    ]
    (tmp_path / "trades.csv").write_text("\n".join(["timestamp,symbol,side,size,price", *newest_first]))
    inputs = Inputs([tmp_path / "trades.csv"], pytest.fail)
    copies = Past(inputs).files((1_600_000_003 * SECOND, 1_600_000_007 * SECOND), tmp_path)
    assert list(Inputs(copies, pytest.fail).events()) == list(inputs.events())[2:6]


def test_a_copy_of_candles_holds_only_those_that_had_closed(tmp_path):
    prices = np.arange(100.0, 148)
    columns = {"open": prices, "high": prices + 2, "low": prices - 1, "close": prices + 1, "volume": 5.0}
    times = pd.date_range("2025-01-01", periods=48, freq="h", name="time")
    pd.DataFrame(columns | {"funding_rate": 1e-4, "open_interest": prices}, times).to_csv(tmp_path / "x.csv")
    inputs = Inputs([tmp_path / "x.csv"], pytest.fail, "ETHUSDT")

    (copy,) = Inputs(Past(inputs).files((0, inputs.first_ns + 20 * HOUR + 1), tmp_path), pytest.fail).candles
    (whole,) = inputs.candles
    assert (copy.symbol, copy.bars.tobytes()) == ("ETHUSDT", whole.bars[:20].tobytes())
    assert copy.funding.tolist() == whole.funding[:3].tolist()
