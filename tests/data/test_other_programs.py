"""Candles and funding as Freqtrade, Binance, yfinance and other exchanges' APIs save them."""

import re
import zipfile

import numpy as np
import pandas as pd
import pytest

from tickpaper.data.candles import read_candles
from tickpaper.data.inputs import Inputs
from tickpaper.errors import InputError
from tickpaper.units import HOUR

PRICES = ["open", "high", "low", "close", "volume"]
RATES = [1e-4, -2e-4, 3e-4, 4e-4]  # at 8-hour steps, from 8 hours before the candles


def walk(count=24, start="2024-02-01", every="h", level=1000.0):
    closes = level + np.random.default_rng(0).integers(-9, 10, count + 1).cumsum()
    frame = pd.DataFrame({"date": pd.date_range(start, periods=count, freq=every, unit="ns")})
    frame = frame.assign(open=closes[:-1], high=np.maximum(closes[:-1], closes[1:]) + 1)
    return frame.assign(low=np.minimum(closes[:-1], closes[1:]) - 1, close=closes[1:], volume=5.0)


def in_ms(frame):
    return frame.assign(date=frame.date.astype("i8") // 10**6)


def settlements():
    return walk(4, "2024-01-31 16:00:00.017", "8h").assign(open=RATES, high=0, low=0, close=0, volume=0)


def assert_same(candles, frame):
    assert list(candles.bars["open_ns"]) == list(frame.date.astype("i8"))
    assert [list(candles.bars[name]) for name in PRICES] == [list(frame[name]) for name in PRICES]


def assert_funded(candles):
    start_ns = candles.bars["open_ns"][0]
    assert candles.funding.tolist() == [(start_ns + n * 8 * HOUR, rate) for n, rate in enumerate(RATES[1:])]
    assert list(candles.bars["funding_rate"]) == list(np.repeat(RATES[1:], 8))  # never before it was paid


@pytest.mark.parametrize("suffix", ["feather", "json"])
def test_a_freqtrade_folder(tmp_path, suffix):
    (tmp_path / "futures").mkdir()
    files = {
        "BTC_USDT-5m": walk(level=900, every="5min"),
        "futures/BTC_USDT_USDT-1h-futures": walk(),
        "futures/BTC_USDT_USDT-4h-futures": walk(6, every="4h"),
        "futures/BTC_USDT_USDT-1h-mark": walk(level=1001),
        "futures/BTC_USDT_USDT-8h-funding_rate": settlements(),
        "futures/ETH_USDT_USDT-4h-futures": walk(every="4h"),
    }
    for name, frame in files.items():
        path = tmp_path / f"{name}.{suffix}"
        frame.to_feather(path) if suffix == "feather" else in_ms(frame).to_json(path, orient="values")
    (tmp_path / "futures/ETH_USDT_USDT-1h-funding_rate.json").write_text("[]")
    (tmp_path / "futures/leverage_tiers_USDT.json").write_text("{}")
    btc, eth = Inputs([tmp_path], print).candles
    assert_same(btc, walk())
    assert_funded(btc)
    assert list(btc.marks["low"]) == list(walk(level=1001).low)
    assert (eth.symbol, eth.interval, len(eth.funding)) == ("ETHUSDT", "4h", 0)
    with pytest.raises(InputError, match="funding rates only"):
        read_candles(list(tmp_path.glob("*/BTC*funding*")), print)


def test_binances_zips(tmp_path):
    klines = in_ms(walk()).assign(a=0, b=0, c=0, taker=2.0, d=0, e=0)
    rates = in_ms(settlements()).assign(hours=8)[["date", "hours", "open"]]
    files = {
        "klines/BTCUSDT-1h-2024-02-01": klines[:12].to_csv(index=False, header=False, lineterminator=",\n"),
        "klines/BTCUSDT-1h-2024-02-02": klines[12:]
        .assign(date=klines.date * 1000)
        .to_csv(index=False, header=False),
        "markPriceKlines/BTCUSDT-1h-2024-02-01": in_ms(walk(level=1001)).to_csv(index=False, header=False),
        "aggTrades/BTCUSDT-aggTrades-2024-02": "1,100.0,2.0,1,1,1706745600000,true\n",
        "fundingRate/BTCUSDT-fundingRate-2024-02": rates.to_csv(
            index=False, header=["calc_time", "funding_interval_hours", "last_funding_rate"]
        ),
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / f"{name}.zip.CHECKSUM").write_text("0")
        with zipfile.ZipFile(tmp_path / f"{name}.zip", "w") as archive:
            archive.writestr("rows.csv", text)
    for paths in ([tmp_path], sorted(tmp_path.glob("*/*"))):
        [btc] = Inputs(paths, print).candles
        assert_same(btc, walk())
        assert_funded(btc)
        assert list(btc.marks["high"]) == list(walk(level=1001).high)
        assert set(btc.bars["taker_buy_volume"]) == {2.0}


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
@pytest.mark.parametrize("ticker_on_top", [False, True])
def test_tickers_side_by_side(tmp_path, suffix, ticker_on_top):
    frames = {"BTC-USD": walk(level=5000), "ETH-USD": walk()}
    indexed = {name: frame.set_index("date").rename(columns=str.title) for name, frame in frames.items()}
    wide = pd.concat(indexed, axis=1, names=["Ticker", "Price"])
    wide = wide if ticker_on_top else wide.swaplevel(axis=1).sort_index(axis=1)
    getattr(wide, f"to_{suffix}")(path := tmp_path / f"crypto.{suffix}")
    assert [each.symbol for each in read_candles([path], print)] == ["BTCUSD", "ETHUSD"]
    assert_same(read_candles([path], print, "ETHUSDT")[0], frames["ETH-USD"])


@pytest.mark.parametrize(
    "order", ["low high open close", "open close high low", "close high low open", "open high low close mean"]
)
def test_prices_without_a_header_show_their_order(tmp_path, order):
    rows = in_ms(walk()).assign(mean=walk().low + 0.5)[::-1][["date", *order.split(), "volume"]]
    rows.to_csv(tmp_path / "BTCUSDT.csv", index=False, header=False)
    assert_same(read_candles([tmp_path / "BTCUSDT.csv"], print)[0], walk())


def test_a_volume_among_the_prices_is_not_taken_for_the_high(tmp_path):
    rows = in_ms(walk()).assign(volume=1e6)[["date", "volume", "close", "high", "low", "open"]]
    rows.to_csv(tmp_path / "BTCUSDT.csv", index=False, header=False)
    with pytest.raises(InputError, match="check the order of the columns"):
        read_candles([tmp_path / "BTCUSDT.csv"], print)


def local(start, zone):
    frame = walk(48, start)
    return frame.assign(date=frame.date.dt.tz_localize("UTC").dt.tz_convert(zone).dt.tz_localize(None))


@pytest.mark.parametrize(
    ("frame", "problem"),
    [
        (walk().rename(columns={"high": "close", "close": "high"}), "of the candles; check the order"),
        (walk().assign(**{"close.1": 5}), "two different columns for close"),
        (walk().assign(funding_rate=0.01), r"`funding_rate \(%\)` or `funding_rate \(fraction\)`"),
        (
            walk().assign(funding_rate=1e-4)[["date", "funding_rate"]],
            "may be settlements, or one rate repeated",
        ),
        (local("2024-03-09 12:00", "America/New_York"), "02:00 is missing, as at a clock change"),
        (local("2024-10-26", "Europe/London"), "01:00 comes twice, as at a clock change"),
    ],
)
def test_two_readings_are_refused(tmp_path, frame, problem):
    frame.to_csv(tmp_path / "BTCUSDT.csv", index=False)
    with pytest.raises(InputError, match=problem):
        read_candles([tmp_path / "BTCUSDT.csv"], print)


@pytest.mark.parametrize(("title", "rate"), [("funding (%)", 1e-4), ("funding_rate (fraction)", 0.01)])
def test_a_title_gives_the_unit(tmp_path, title, rate):
    walk().assign(**{title: 0.01}).to_csv(tmp_path / "BTCUSDT.csv", index=False)
    assert set(read_candles([tmp_path / "BTCUSDT.csv"], print)[0].funding["rate"]) == {rate}


def test_a_folder_leaves_out_dated_futures_and_other_quote_coins(tmp_path):
    walk().to_csv(tmp_path / "BTCUSDT-1h-2024-01.csv", index=False)
    for name in ("BTCUSDT_240329-15m-2024-01", "BTC_USDC_USDC-15m-futures"):
        walk(level=900, every="15min").to_csv(tmp_path / f"{name}.csv", index=False)
    warnings = []
    [btc] = Inputs([tmp_path], warnings.append).candles
    assert_same(btc, walk())
    assert ["not in USDT" in warnings[0], "dated futures" in warnings[1]] == [True, True]


@pytest.mark.parametrize(
    ("line", "hour"), [("Time zone: UTC+8", 0), ("Bitcoin (SPOT), saved at 9:00 UTC+8", 8)]
)
def test_a_zone_above_the_header(tmp_path, line, hour):
    rows = "".join(f"2024-01-01 0{at}:00,1,1,1,1,1\n" for at in (8, 9))
    (file := tmp_path / "BTCUSDT.csv").write_text(f"{line}\ntime,open,high,low,close,volume\n{rows}")
    [btc] = Inputs([file], print).candles
    assert pd.Timestamp(int(btc.bars["open_ns"][0])) == pd.Timestamp(2024, 1, 1, hour)


@pytest.mark.parametrize(
    ("fine_hours", "wanted", "chosen"), [(23, None, "15m"), (6, None, "1h"), (6, "30m", "30m")]
)
def test_the_finest_interval_wins_only_if_it_covers_nearly_as_much(tmp_path, fine_hours, wanted, chosen):
    walk().to_feather(tmp_path / "BTC_USDT_USDT-1h-futures.feather")
    walk(4 * fine_hours, every="15min").to_feather(tmp_path / "BTC_USDT_USDT-15m-futures.feather")
    warnings = []
    [btc] = read_candles([tmp_path], warnings.append, interval=wanted)
    assert btc.interval == chosen
    assert re.search(r"using the [\d.]+ days of (15m|1h) candles, and not [\d.]+ of (1h|15m)", warnings[0])


def test_marks_of_another_scale_are_refused(tmp_path):
    walk().to_feather(tmp_path / "BTC_USDT_USDT-1h-futures.feather")
    walk(level=10**6).to_feather(tmp_path / "BTC_USDT_USDT-1h-mark.feather")
    with pytest.raises(InputError, match="marks are far from the prices"):
        read_candles([tmp_path], print)
