import gzip
import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from tickpaper.data.candles import common_interval, is_candle_file, read_candles
from tickpaper.errors import InputError
from tickpaper.units import DAY, HOUR

PRICES = ["open", "high", "low", "close", "volume"]
HEADER = "time,open,high,low,close,volume\n"


def candles(count=72, start="2024-02-01", every="h"):
    close = 1000.25 + np.arange(count)
    frame = pd.DataFrame({"time": pd.date_range(start, periods=count, freq=every, unit="ns")})
    return frame.assign(open=close - 1, high=close + 2, low=close - 3, close=close, volume=close / 2)


def read(tmp_path, content, name="BTCUSDT.csv", **options):
    path, warnings = tmp_path / name, []
    content = content if isinstance(content, str | bytes) else csv(content)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    assert is_candle_file(path)
    [found] = read_candles([path], warnings.append, **options)
    return found, " ".join(warnings)


def csv(frame, **options):
    return frame.to_csv(index=False, **options)


def epoch(frame, unit_ns):
    return frame.assign(time=frame.time.astype("i8") // unit_ns)


def spelled(layout):
    return lambda frame: csv(frame, date_format=layout)


def split(date_layout, time_layout):
    return lambda f: csv(f.assign(date=f.time.dt.strftime(date_layout), time=f.time.dt.strftime(time_layout)))


def grouped(frame):
    return frame.assign(**{name: frame[name].map("{:,}".format) for name in PRICES})


def bybit_reply(frame):
    rows = epoch(frame, 10**6).astype(str).to_numpy()[::-1].tolist()
    return json.dumps({"retCode": 0, "result": {"symbol": "BTCUSDT", "list": rows}})


def yfinance(frame):
    titles = "Price,Open,High,Low,Close,Volume\nTicker" + ",BTC-USDT" * 5 + "\nDate,,,,,\n"
    return titles + csv(frame, header=False)


SAVED_AS = {
    "plain.csv": csv,
    "semicolons.csv": lambda f: csv(f, sep=";", decimal=","),
    "tabs.txt": lambda f: csv(f, sep="\t", lineterminator="\r\n").encode("utf-16"),
    "bom.csv": lambda f: csv(f.rename(columns=str.upper)).encode("utf-8-sig"),
    "title.csv": lambda f: "Prices, hourly\n\n" + csv(f).replace("\n", "\n,,,,,\n\n", 3),
    "newest-first.csv": lambda f: csv(f[::-1]),
    "joined.csv": lambda f: csv(f[:30]) + csv(f[30:]),
    "two-volumes.csv": lambda f: csv(
        f.assign(**{"Volume USDT": 7}).rename(columns={"volume": "Volume BTC"}).iloc[:, ::-1]
    ),
    "bars.csv": lambda f: csv(f.rename(columns={"time": "open time"}), sep="|"),
    "spaces.txt": lambda f: csv(epoch(f, 10**9), sep=" "),
    "headerless-commas.csv": lambda f: csv(f, header=False, sep=";", decimal=","),
    "reordered.csv": lambda f: csv(f[f.columns[::-1]]),
    "index.csv": lambda f: f.to_csv(),
    "time-as-index.csv": lambda f: f.set_index("time").rename_axis(None).to_csv(),
    "thousands.csv": lambda f: csv(grouped(f)),
    "headerless.csv": lambda f: csv(epoch(f, 10**6), header=False),
    "numbered.csv": lambda f: epoch(f, 10**6).set_axis(range(6), axis=1).to_csv(),
    "yfinance.csv": yfinance,
    **{f"epoch-{unit}.csv": lambda f, unit=unit: csv(epoch(f, 10**unit)) for unit in (0, 3, 6, 9)},
    "serial.csv": lambda f: csv(f.assign(time=(f.time.astype("i8") / DAY + 25569).round(8))),
    "close-time.csv": lambda f: csv(
        f.assign(close_time=f.time + pd.Timedelta("3599.999s")).drop(columns="time")
    ),
    "zone.csv": lambda f: csv(f.assign(time=f.time.dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo"))),
    "gmt.csv": lambda f: csv(f.assign(time=f.time + pd.Timedelta("2h")), date_format="%d.%m.%Y %X GMT+0200"),
    "day-first.csv": spelled("%d/%m/%Y %H:%M"),
    "month-first.csv": spelled("%m/%d/%y %I:%M %p"),
    "half-converted.csv": lambda f: csv(f[:9]) + csv(f[9:], header=False, date_format="%d/%m/%Y %H:%M"),
    "month-name.csv": spelled("%b %d, %Y %H:%M"),
    "compact.csv": spelled("%Y%m%d%H%M"),
    "split.csv": split("%Y.%m.%d", "%H:%M"),
    "split-compact.csv": split("%Y%m%d", "%H%M%S"),
    "packed.csv.gz": lambda f: gzip.compress(csv(f).encode()),
    "table.parquet": lambda f: f.to_parquet(),
    "indexed.parquet": lambda f: f.set_index("time").to_parquet(),
    "arrays.json": lambda f: epoch(f, 10**6).to_json(orient="values"),
    "reply.json": bybit_reply,
    "lines.jsonl": lambda f: f.to_json(orient="records", lines=True, date_format="iso"),
    **{
        f"{orient}.json": lambda f, orient=orient: f.to_json(orient=orient, date_format="iso", indent=1)
        for orient in ("records", "columns", "split", "index", "table")
    },
    "time-as-index.json": lambda f: f.set_index("time").to_json(date_format="iso"),
    "split-index.json": lambda f: f.set_index("time").to_json(orient="split", date_format="iso"),
}


@pytest.mark.parametrize("name", SAVED_AS)
def test_every_spelling_gives_the_same_bars(tmp_path, name):
    frame = candles()
    found, warnings = read(tmp_path, SAVED_AS[name](frame), f"btc_usdt-{name}")
    assert (found.symbol, found.interval, warnings) == ("BTCUSDT", "1h", "")
    assert list(found.bars["open_ns"]) == list(frame.time.astype("i8")) == list(found.close_ns - HOUR)
    assert [list(found.bars[name]) for name in PRICES] == [list(frame[name]) for name in PRICES]


def with_cell(column, value):
    frame = candles().astype(str)
    frame.loc[3, column] = value
    return frame


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (with_cell("close", "12x"), "line 5: close is '12x', which is not a number"),
        (with_cell("close", ""), "line 5: close is missing"),
        (with_cell("low", "0"), "line 5: low is 0.0"),
        (with_cell("high", "inf"), "line 5: high is infinite"),
        (with_cell("high", "2e22"), "line 5: high is 2e.22, which is too high"),
        (with_cell("high", "5"), "line 5: the high 5.0 is below the low"),
        (with_cell("open", "5000"), "line 5: the open 5000.0 or close"),
        (with_cell("open", "1002,25"), "line 5: .* different decimal marks"),
        (with_cell("time", "soon"), "line 5: 'soon' is not a time"),
        (csv(candles(), date_format="%d.%m.%Y %H:%M").replace("01.02", "31.02", 1), "line 2: '31.02.2024"),
        (with_cell("time", ""), "line 5: the time is missing"),
        (with_cell("time", "2024-02-01 00:00:00"), "two different candles open at 2024-02-01T00:00:00Z"),
        (
            csv(candles(5, every="D"), date_format="%d/%m/%Y"),
            "line 2: '01/02/2024' may have the day or the month",
        ),
        (HEADER + '2024-01-01,"1,234","1,234","1,234","1,234",1\n' * 2, "line 2: the comma in 1,234"),
        (HEADER + "2024-01-01,1,2,1,2,5\n2024-01-02,1,2,1,2,5,000\n", "line 3"),
        (HEADER + "2024-01-01,1,2,1,2,5,000,000\n2024-01-02,1,2,1,2,5,000,000\n", "line 2"),
        (HEADER + "1.70027E+12,1,2,1,2,5\n" * 3, "line 2: the time 1.70027E.12 has lost"),
        (candles().assign(time=range(72)), "line 2: '0' is not a time"),
        (candles().drop(columns="low"), "no column for low"),
        (candles(1), "single candle"),
        (HEADER, "has no candles"),
        (",,,,\n,,,\n", "no column for open"),
        ('[{"time": 1, "open": 1', "is damaged"),
        (candles().to_parquet()[:-9], "is damaged"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_an_ambiguous_or_damaged_file_says_why(tmp_path, content, message):
    with pytest.raises(InputError, match=f"BTCUSDT.csv.*{message}"):
        read(tmp_path, content)


@pytest.mark.parametrize(
    ("content", "count", "warning"),
    [
        (candles().drop([5, 6]), 70, "1 gap(s) between candles, the first at 2024-02-01T05:00:00Z"),
        (candles(start="2024-02-01 00:30"), 72, "72 candle(s) off Bybit's 1h grid"),
        (with_cell("volume", "0"), 72, "1 candle(s) with zero volume"),
        (with_cell("volume", "-1"), 72, "read as unknown"),
        (with_cell("close", "1006"), 72, "widened 1 candle(s)"),
        (with_cell(PRICES, "null"), 71, "skipped 1 row(s) that are not candles, the first at line 5"),
        (csv(candles()) + "Total,5,5,5,5,5\n", 72, "the first at line 74"),
        (csv(candles()).replace("\n", "\n,USD,USD,USD,USD,BTC\n", 1), 72, "the first at line 2"),
        (csv(candles())[:-12], 71, "skipped 1 row(s)"),
        (pd.concat([candles(), candles(3)]), 72, "dropped 3 repeated"),
        (candles(every="10min"), 24, "aggregated to 30m"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_oddities_are_accepted_with_a_warning(tmp_path, content, count, warning):
    found, warnings = read(tmp_path, content)
    assert len(found.bars) == count
    assert warning in warnings


def test_a_missing_volume_is_unknown(tmp_path):
    found, _ = read(tmp_path, candles().drop(columns="volume"), interval="4h")
    assert np.isnan(found.bars["volume"]).all()


def test_months_close_by_the_calendar(tmp_path):
    found, warnings = read(tmp_path, candles(3, "2024-01-01", "MS"))
    assert found.interval == "1M"
    assert list((found.close_ns - found.bars["open_ns"]) // DAY) == [31, 29, 31]
    assert "calendar months" in warnings


def test_finer_candles_are_aggregated_and_coarser_refused(tmp_path):
    found, _ = read(tmp_path, candles(start="2024-02-01 05:00"), interval="1d")
    assert list(found.bars["open"]) == [1018.25, 1042.25]
    off_grid, _ = read(tmp_path, candles(start="2024-02-01 00:30"), interval="2h")
    assert len(off_grid.bars) == 36
    with pytest.raises(InputError, match="1h candles, and 15m bars cannot be made"):
        read(tmp_path, candles(), interval="15m")


def test_a_repeated_rate_is_paid_three_times_a_day(tmp_path):
    found, _ = read(tmp_path, candles(22, "2024-02-01 03:00").assign(funding_rate=np.arange(22) / 1e4))
    assert list(found.funding["time_ns"] % DAY // HOUR) == [8, 16, 0]
    assert list(found.funding["rate"]) == [5e-4, 13e-4, 21e-4]


@pytest.mark.parametrize("gap", [None, 0])
def test_a_rate_on_its_own_row_is_paid_then_and_never_known_earlier(tmp_path, gap):
    found, _ = read(tmp_path, candles(6).assign(funding_rate=[gap, 1e-4, gap, gap, 2e-4, gap]))
    assert list(found.funding["time_ns"] % DAY // HOUR) == [1, 4]
    np.testing.assert_array_equal(found.bars["funding_rate"], [np.nan, 1e-4, 1e-4, 1e-4, 2e-4, 2e-4])


def test_marked_settlements_may_be_on_adjacent_rows_for_a_while(tmp_path):
    hours = [0, 8, 16, 24, 25, 26, 27, 28, 32, 36]
    rates = [1e-4 if hour in hours else None for hour in range(40)]
    found, _ = read(tmp_path, candles(40).assign(funding_rate=rates))
    assert list((found.settlements(4 * HOUR)["time_ns"] - found.bars["open_ns"][0]) // HOUR) == hours


@pytest.mark.parametrize(
    ("changes_every_h", "contract_h", "paid_every_h"),
    [(999, 4, 4), (1, 4, 4), (1, 8, 8), (8, 4, 8), (4, 8, 4)],
)
def test_a_repeated_rate_follows_the_contract_unless_its_changes_show_another_interval(
    tmp_path, changes_every_h, contract_h, paid_every_h
):
    found, _ = read(tmp_path, candles(200).assign(funding_rate=(1 + np.arange(200) // changes_every_h) / 1e6))
    assert set(np.diff(found.settlements(contract_h * HOUR)["time_ns"][-12:])) == {paid_every_h * HOUR}


def test_files_are_joined_by_symbol(tmp_path):
    both = pd.concat([candles().assign(symbol="BTC/USDT")[:40], candles().assign(symbol="ethusdt")])
    files = {"BTCUSDT-late.csv": candles()[30:], "all.csv": both}
    for name, frame in files.items():
        (tmp_path / name).write_text(csv(frame))
    paths = [tmp_path / name for name in files]
    found = read_candles(paths, print)
    assert [(each.symbol, len(each.bars)) for each in found] == [("BTCUSDT", 72), ("ETHUSDT", 72)]
    assert [each.symbol for each in read_candles(paths, print, "ETHUSDT")] == ["ETHUSDT"]
    assert [each.symbol for each in read_candles(paths[:1], print, "SOLUSDT")] == ["SOLUSDT"]
    with pytest.raises(InputError, match="none of SOLUSDT"):
        read_candles(paths, print, "SOLUSDT")
    paths[0].write_text(csv(candles(every="D")))
    with pytest.raises(InputError, match="one interval for each symbol"):
        read_candles(paths, print)


def test_telling_a_tape_apart_does_not_import_pandas(tmp_path):
    tape = tmp_path / "klines.tape"
    tape.write_text('1767225600000000000 {"topic":"kline.1.BTCUSDT","data":[{"open":"1","close":"1"}]}\n')
    script = (
        "import sys, pathlib; from tickpaper.data.candles import is_candle_file;"
        "sys.exit(is_candle_file(pathlib.Path(sys.argv[1])) or 'pandas' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script, tape]).returncode == 0


def test_real_recordings_are_not_candles(shared_data):
    recordings = [*shared_data.glob("bybit-files/*"), *shared_data.glob("*/*.tape.gz")]
    assert len(recordings) > 10
    assert not any(map(is_candle_file, recordings))


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("BTCUSDT-1h.parquet", ("BTCUSDT", "1h", 46166)),
        ("EURUSD_H1.csv", ("EURUSD", "1h", 8337)),
        ("csi300.csv", ("CSI300", "1d", 4036)),
        ("as-saved/binance_headerless*", ("ADABTC", "1m", 10)),
        ("as-saved/cryptodatadownload*", ("BTCUSDT", "1d", 300)),
        ("as-saved/freqtrade*.json", ("BTCUSDT", "1h", 300)),
        ("as-saved/freqtrade*.feather", ("BTCUSDT", "5m", 300)),
        ("as-saved/mt5*", ("EURUSD", "1h", 300)),
        ("as-saved/tradingview*", ("BTCUSDT", "1h", 300)),
        ("as-saved/yahoo*", ("BTCUSD", "1d", 300)),
        ("as-saved/binance_excel*", "lost its last digits"),
        ("as-saved/investing_es*", "open, high, low and close"),
    ],
)
def test_real_files(shared_data, pattern, expected):
    [path] = (shared_data / "candles").glob(pattern)
    assert is_candle_file(path)
    if isinstance(expected, str):
        with pytest.raises(InputError, match=expected):
            read_candles([path], print)
        return
    [found] = read_candles([path], print)
    assert (found.symbol, found.interval, len(found.bars)) == expected
    assert np.nanmedian(found.bars["volume"]) > 0


@pytest.mark.parametrize("stamp", ["1700000000000000000 ", ""])
def test_a_recording_is_not_called_a_damaged_table(tmp_path, stamp):
    path = tmp_path / "day.tape"
    path.write_text(f'{stamp}{{"topic":"orderbook.50.BTCUSDT","ts":1,"data":{{}}}}\n' * 3)
    with pytest.raises(InputError, match="is a recording, and this needs candles"):
        read_candles([path], print)


def test_series_of_two_intervals_have_none_in_common(tmp_path):
    hourly, daily = (read(tmp_path, candles(every=every))[0] for every in "hD")
    assert common_interval([hourly, hourly]) == "1h"
    with pytest.raises(InputError, match="1d and 1h; choose one with --interval"):
        common_interval([hourly, daily], "--interval")


def test_an_oddity_in_a_file_of_many_symbols_is_told_once_and_names_them(tmp_path):
    frames = [candles().assign(symbol=f"{coin}USDT") for coin in "ABCDEFGH"]
    table = pd.concat([frames[0], *(frame.drop(columns="volume") for frame in frames[1:])])
    table.to_csv(path := tmp_path / "all.csv", index=False)
    read_candles([path], (warnings := []).append)
    [warning] = warnings
    assert "504 candle(s) without a volume" in warning
    assert warning.endswith("in BUSDT, CUSDT, DUSDT, EUSDT, FUSDT and 2 more")
