import shutil
from datetime import date
from pathlib import Path

import pandas as pd
import pytest

from support import tickpaper
from tickpaper.bars.bar import REST_COLUMNS
from tickpaper.bybit.history import closed_bars
from tickpaper.bybit.rest import BybitRest, RestError
from tickpaper.commands.history import history
from tickpaper.data.candles import is_candle_file, read_candles
from tickpaper.data.downloads import archives, retry
from tickpaper.data.downloads.archives import book_urls, fetch_archive
from tickpaper.data.downloads.candle_file import CandleFile
from tickpaper.data.readers import read_recording
from tickpaper.errors import InputError, TickpaperError
from tickpaper.simulator import GeneratedMarket, GivenPast, serve_in_thread
from tickpaper.units import HOUR

NOW_NS = pd.Timestamp("2025-09-01 10:20", tz="UTC").value
SAMPLE = Path(__file__).with_name("history-v1.parquet")


@pytest.fixture
def exchange(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("tickpaper.bybit.rest.PAUSE_S", 0)
    monkeypatch.setattr(retry, "waits", lambda: iter([0.0] * 10))
    with serve_in_thread(GeneratedMarket(["BTCUSDT", "ETHUSDT"]), clock=lambda: NOW_NS) as running:
        yield running


def download(exchange, symbol="BTCUSDT", **options):
    urls = dict.fromkeys(("rest_url", "books_url", "trades_url"), exchange.rest_url)
    history([symbol], **urls | {"since": "2025-05-01"} | options)


def read(path="history/BTCUSDT-1h.parquet"):
    [candles] = read_candles([Path(path)], lambda message: None)
    return candles


def assert_complete(exchange, since="2025-05-01"):
    since_ns, candles = pd.Timestamp(since, tz="UTC").value, read()
    expected = closed_bars(BybitRest(exchange.rest_url), "BTCUSDT", "1h", since_ns, NOW_NS, REST_COLUMNS)
    assert candles.bars.tobytes() == expected.tobytes()
    assert list(candles.funding["time_ns"]) == list(range(since_ns, NOW_NS, 8 * HOUR))


def test_the_command_takes_symbols_and_address_from_the_config(exchange):
    Path("config.toml").write_text(
        f'[feed]\nsymbols = ["BTCUSDT", "ETHUSDT"]\nrest_url = "{exchange.rest_url}"\n'
    )
    result = tickpaper("history", "--since", "2025-08-01")
    assert result.stdout.split() == ["history/BTCUSDT-1h.parquet", "history/ETHUSDT-1h.parquet"]
    assert "754 candles (754 new)" in result.stderr
    assert_complete(exchange, "2025-08-01")


def test_a_file_grows_at_both_ends_and_nothing_is_fetched_twice(exchange):
    download(exchange, since="2025-06-10", until="2025-06-20T05:30")
    assert len(read().bars) == 245
    download(exchange)
    calls = exchange.counters.rest_calls["kline"]
    download(exchange)
    assert exchange.counters.rest_calls["kline"] == calls == 4
    assert_complete(exchange)


def test_a_ban_stops_at_once_and_the_next_run_resumes(exchange):
    exchange.faults.fail_rest(status=403, after=15)
    with pytest.raises(TickpaperError, match=r"HTTP 403.*same command"):
        download(exchange)
    assert exchange.counters.rest_calls.total() == 16
    assert len(read().bars) == 1000
    download(exchange)
    assert_complete(exchange)


def test_passing_failures_are_retried(exchange, capsys):
    exchange.faults.fail_rest(3, status=502, after=4)
    download(exchange)
    assert capsys.readouterr().err.count("HTTP 502; trying again") == 3
    assert_complete(exchange)


def test_a_rate_limit_is_waited_out(exchange, monkeypatch):
    waits = []
    monkeypatch.setattr(retry, "time", type("Time", (), {"sleep": waits.append}))
    exchange.faults.fail_rest(ret_code=10006)
    download(exchange, since="2025-08-30")
    assert waits == [5.0]


def test_a_long_bar_keeps_every_settlement(exchange):
    download(exchange, interval="1M", since="2025-06-01")
    candles = read("history/BTCUSDT-1mo.parquet")
    assert (candles.interval, len(candles.bars), len(candles.funding)) == ("1M", 3, 92 * 3)


def test_a_halt_is_crossed_and_the_listing_ends_the_download(exchange):
    minutes = [(NOW_NS // 10**6 - n * 60_000, 1, 1, 1, 1, 1) for n in (1, 2, 3500, 3501)]
    market, past = GeneratedMarket(["BTCUSDT"]), {"BTCUSDT": GivenPast(minutes)}
    with serve_in_thread(market, clock=lambda: NOW_NS + 5 * 10**9, history=past) as halted:
        download(halted, interval="1m", since="2019-01-01")
    assert len(read("history/BTCUSDT-1m.parquet").bars) == 4
    assert halted.counters.rest_calls["kline"] < 15


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"symbol": "NOPEUSDT"}, "refused NOPEUSDT"),
        ({"symbol": "BTC/USDT"}, "did you mean BTCUSDT"),
        ({"interval": "7m"}, "--interval is '7m'"),
        ({"since": "01/02/2025"}, "--since is '01/02/2025'"),
        ({"until": "2025-04-01"}, "before --until"),
        ({"since": "2019-01-01", "until": "2019-02-01"}, "no closed 1h candles"),
        ({"rest_url": "127.0.0.1"}, "--rest-url must start with"),
        ({"symbol": "NOPEUSDT", "trades": True, "until": "2025-05-02"}, "no trade archive"),
    ],
)
def test_mistakes_are_named(exchange, options, message):
    with pytest.raises(InputError, match=message):
        download(exchange, **options)
    assert not list(Path().glob("history/*"))


def test_a_file_from_elsewhere_is_not_overwritten(exchange):
    path = Path("BTCUSDT-1h.parquet")
    pd.DataFrame({"close": [1.0]}).to_parquet(path)
    before = path.read_bytes()
    with pytest.raises(InputError, match="move it away"):
        download(exchange, output=Path())
    assert path.read_bytes() == before


def test_a_version_1_file_is_read_and_extended(tmp_path):
    candles = read(SAMPLE)
    assert (candles.symbol, candles.interval, len(candles.bars)) == ("BTCUSDT", "1h", 3)
    assert list(candles.bars["close"]) == [101, 102, 103]
    assert candles.funding.tolist() == [(1_767_225_600 * 10**9, 0.0001)]
    shutil.copy(SAMPLE, tmp_path / "BTCUSDT-1h.parquet")
    assert len(CandleFile(tmp_path, "BTCUSDT", "1h")) == 3


def test_a_later_version_is_refused(exchange, monkeypatch):
    monkeypatch.setattr("tickpaper.data.downloads.candle_file.HISTORY_VERSION", 2)
    download(exchange, since="2025-09-01")
    with pytest.raises(InputError, match="version 2; upgrade"):
        read()


def test_archives_of_either_depth_are_fetched_once_and_can_be_replayed(exchange):
    span = {"since": "2025-08-20", "until": "2025-08-22", "books": True, "trades": True}
    download(exchange, **span)
    files = sorted(Path("history").iterdir())
    assert [file.name for file in files] == [
        "2025-08-20_BTCUSDT_ob500.data.zip",
        "2025-08-21_BTCUSDT_ob200.data.zip",
        "BTCUSDT2025-08-20.csv.gz",
        "BTCUSDT2025-08-21.csv.gz",
    ]
    for file in files:
        assert not is_candle_file(file)
        assert len(list(read_recording(file, pytest.fail))) > 100
    sent = exchange.counters.archive_bytes
    download(exchange, **span)
    assert exchange.counters.archive_bytes == sent


def test_a_day_without_an_archive_is_a_warning(exchange, capsys):
    download(exchange, trades=True, since="2019-12-31", until="2020-01-02")
    assert "no trade archive for 1 day(s), from 2019-12-31" in capsys.readouterr().err
    assert [file.name for file in Path("history").iterdir()] == ["BTCUSDT2020-01-01.csv.gz"]


def fetch(exchange, folder):
    urls = book_urls(exchange.rest_url, "BTCUSDT", date(2025, 8, 25))
    return fetch_archive(urls, Path(folder), print, lambda share: None)


def test_a_cut_download_resumes_and_never_has_the_final_name(exchange, monkeypatch):
    monkeypatch.setattr(archives, "BLOCK_BYTES", 256)
    monkeypatch.setattr(retry, "RETRIES", 1)
    whole = fetch(exchange, "whole")
    exchange.faults.cut_downloads(2)
    with pytest.raises(RestError):
        fetch(exchange, "cut")
    assert [file.name for file in Path("cut").iterdir()] == [f".{whole.name}.partial"]
    assert fetch(exchange, "cut").read_bytes() == whole.read_bytes()
    assert exchange.counters.archive_bytes <= 2 * (whole.stat().st_size + 256)


@pytest.mark.parametrize("size", [100, 10**6])
def test_a_damaged_half_is_thrown_away(exchange, size):
    whole = fetch(exchange, "whole")
    Path(f".{whole.name}.partial").write_bytes(b"x" * size)
    assert fetch(exchange, ".").read_bytes() == whole.read_bytes()
