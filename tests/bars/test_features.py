import numpy as np
import pytest
import talib

from tickpaper.bars import (
    BAR_FEATURE_NAMES,
    FLOW_FEATURES,
    OHLCV_FEATURES,
    empty_bars,
    feature_table,
    latest_features,
    missing_columns,
    orient,
    required_columns,
    warm_up,
)
from tickpaper.data.candles import read_candles
from tickpaper.errors import InputError

PRICES = ("open", "high", "low", "close")


def walk(count=400, seed=0, step=0.01):
    rng = np.random.default_rng(seed)
    bars = empty_bars(count)
    path = 100 * np.exp(np.cumsum(rng.normal(0, step / 2, count * 4))).reshape(count, 4)
    bars["open"], bars["close"], bars["high"], bars["low"] = path[:, 0], path[:, -1], path.max(1), path.min(1)
    for name in ("volume", "open_interest", "long_short_ratio", "long_liquidations", "short_liquidations"):
        bars[name] = rng.lognormal(size=count)
    bars["taker_buy_volume"] = bars["volume"] * rng.random(count)
    bars["funding_rate"] = rng.normal(0, 1e-4, count)
    return bars


def by_talib(bars):
    o, h, lo, c, v = (np.ascontiguousarray(bars[name]) for name in (*PRICES, "volume"))
    upper, middle, lower = talib.BBANDS(c, 20)
    line, _, histogram = talib.MACD(c)
    k, d = talib.STOCHF(h, lo, c, 14, 3)
    mean_range, returns = talib.SMA(talib.TRANGE(h, lo, c), 14), np.log(talib.ROCR(c, 1))
    return {
        **{f"return_{n}": np.log(talib.ROCR(c, n)) for n in (1, 5, 10, 20)},
        **{f"sma_distance_{n}": np.log(c / talib.SMA(c, n)) for n in (10, 20, 50)},
        "trend": (talib.EMA(c, 5) - talib.EMA(c, 20)) / c,
        "resistance_distance": (np.roll(talib.MAX(h, 20), 1) - c) / mean_range,
        "support_distance": (c - np.roll(talib.MIN(lo, 20), 1)) / mean_range,
        "price_position": talib.WILLR(h, lo, c, 20) / 50 + 1,
        "bar_body": talib.BOP(o, h, lo, c),
        "bar_range": (h - lo) / mean_range,
        "atr": talib.NATR(h, lo, c) / 100,
        "bollinger_width": (upper - lower) / middle,
        "bollinger_position": (c - middle) / (upper - middle),
        "log_volatility": np.log(talib.STDDEV(returns * 1e4, 20) / 1e4),
        "volatility_ratio": talib.STDDEV(returns * 1e4, 5) / talib.STDDEV(returns * 1e4, 20),
        "rsi": talib.RSI(c) / 50 - 1,
        "macd": line / c,
        "macd_histogram": histogram / c,
        "stochastic_k": k / 50 - 1,
        "stochastic_d": d / 50 - 1,
        "relative_volume": np.log(v / talib.SMA(v, 20)),
    }


@pytest.fixture(params=["walk", "real"])
def bars(request):
    if request.param == "walk":
        return walk(2000)
    path = request.getfixturevalue("shared_data") / "candles/BTCUSDT-15m.parquet"
    return read_candles([path], print)[0].bars[-2000:]


def test_features_equal_talib_on_the_same_bars(bars):
    needed = warm_up(BAR_FEATURE_NAMES)
    for end in range(needed, len(bars), 37):
        expected = by_talib(bars[end - needed : end])
        ours = dict(zip(expected, latest_features(bars[:end], list(expected)), strict=True))
        assert ours == pytest.approx({name: values[-1] for name, values in expected.items()}, 1e-7, 1e-11)


def test_features_stay_near_talib_with_all_its_history(bars):
    for name, expected in by_talib(bars).items():
        error = abs(feature_table(bars, [name])[200:, 0] - expected[200:])
        assert error.max() < 0.01 * expected[200:].std(), name


def test_training_rows_are_the_rows_served_whatever_came_before():
    bars = walk()
    for names in (BAR_FEATURE_NAMES, *([name] for name in BAR_FEATURE_NAMES)):
        table, needed = feature_table(bars, names), warm_up(names)
        assert np.isnan(table[: needed - 1]).all()
        assert np.isfinite(table[needed - 1 :]).all()
        for end in range(needed, len(bars), 11):
            assert latest_features(bars[end - needed : end], names).tobytes() == table[end - 1].tobytes()


def test_features_are_free_of_units():
    bars, scaled = walk(), walk()
    for name in PRICES:
        scaled[name] *= 1e-7
    for name in ("volume", "taker_buy_volume", "open_interest", "long_liquidations", "short_liquidations"):
        scaled[name] *= 1e9
    expected = feature_table(bars, BAR_FEATURE_NAMES)
    np.testing.assert_allclose(feature_table(scaled, BAR_FEATURE_NAMES), expected, atol=1e-9)


def test_orienting_matches_the_chart_upside_down():
    bars = walk(step=2e-5)
    flipped = bars.copy()
    for name, source in zip(PRICES, ("open", "low", "high", "close"), strict=True):
        flipped[name] = 200 - bars[source]
    flipped["taker_buy_volume"] = bars["volume"] - bars["taker_buy_volume"]
    flipped["funding_rate"], flipped["long_short_ratio"] = -bars["funding_rate"], 1 / bars["long_short_ratio"]
    flipped["long_liquidations"] = bars["short_liquidations"]
    flipped["short_liquidations"] = bars["long_liquidations"]
    table, expected = (feature_table(each, BAR_FEATURE_NAMES)[130:] for each in (bars, flipped))
    turned = orient(table, BAR_FEATURE_NAMES, np.full(len(table), -1))
    assert (abs(turned - expected).max(axis=0) < 0.05 * expected.std(axis=0)).all()
    assert (orient(table[0], BAR_FEATURE_NAMES, 1) == table[0]).all()


def test_features_that_talib_lacks():
    bars = walk(128)
    bars["close"] = np.r_[np.linspace(100, 110, 118), 108, 106, 105, 106, 107, 108, 109, 109.5, 109.8, 110.1]
    bars["high"], bars["low"], bars["volume"] = bars["close"] + 0.01, bars["close"] - 0.01, 10
    bars["taker_buy_volume"], bars["long_liquidations"], bars["short_liquidations"] = 7.5, 3, 1
    bars["open_interest"], bars["long_short_ratio"], bars["funding_rate"] = np.arange(1, 129), 2, 1e-4
    expected = {
        "higher_highs": 0.7,
        "lower_lows": 0.3,
        "rsi_divergence": (talib.RSI(bars["close"].copy())[-1] - 100) / 50,
        "volume_profile": 49 / 50,
        "taker_buy_share": 0.5,
        "funding_rate": 1e-4,
        "open_interest_change": np.log(128 / 123),
        "long_short_ratio": np.log(2),
        "liquidation_flow": -0.2,
    }
    assert list(latest_features(bars, list(expected))) == pytest.approx(list(expected.values()))
    assert expected.keys() | by_talib(bars).keys() == set(BAR_FEATURE_NAMES)


@pytest.mark.parametrize("price", [0.1, 3.0, 61234.7])
def test_flat_bars_without_volume_are_neutral(price):
    bars = walk(128)
    for name in PRICES:
        bars[name] = price
    bars["volume"] = bars["taker_buy_volume"] = 0
    features = dict(zip(OHLCV_FEATURES, latest_features(bars, OHLCV_FEATURES), strict=True))
    assert features.pop("log_volatility") == pytest.approx(np.log(1e-5))
    assert list(features.values()) == pytest.approx([0] * len(features), abs=1e-12)
    assert np.isfinite(latest_features(bars, BAR_FEATURE_NAMES)).all()


@pytest.mark.parametrize("column", required_columns(BAR_FEATURE_NAMES))
def test_an_unknown_value_is_never_zero(column):
    bars = walk(128)
    bars[column] = np.nan
    unknown = np.isnan(latest_features(bars, BAR_FEATURE_NAMES))
    assert list(unknown) == [column in required_columns([name]) for name in BAR_FEATURE_NAMES]
    assert missing_columns(bars, BAR_FEATURE_NAMES) == (column,)


def test_mistakes_are_named():
    with pytest.raises(InputError, match="'rsy' is not a bar feature"):
        warm_up(["rsy"])
    with pytest.raises(ValueError, match="need 128 bars"):
        latest_features(walk(127), FLOW_FEATURES)
    with pytest.raises(InputError, match="pairs"):
        orient(np.zeros(1), ["support_distance"], -1)
    assert np.isnan(feature_table(walk(5), FLOW_FEATURES)).all()
