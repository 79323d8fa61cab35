"""A tape written out as Tardis would sell it gives the tape's own fills."""

import gzip
import json
import tracemalloc
from collections import deque

import pytest

from support import replay
from tickpaper.data.inputs import Inputs
from tickpaper.errors import InputError
from tickpaper.storage.journal import Journal
from tickpaper.training.past import Past

START = "exchange,symbol,timestamp,local_timestamp,"
HEADERS = {
    "incremental_book_L2": START + "is_snapshot,side,price,amount",
    "trades": START + "id,side,price,amount",
    "derivative_ticker": START + "funding_timestamp,funding_rate,predicted_funding_rate,open_interest,"
    "last_price,index_price,mark_price",
}
CONFIG = """
[strategies.taker]
kind = "random"
every_s = 2
notional = 20000
[strategies.maker]
kind = "random"
every_s = 8
execution.style = "post_only"
"""
T0 = 1_767_225_600 * 10**6


def rows_of(frame):
    """The kind of file, the exchange's time in ms, and the remaining cells."""
    topic, data = frame.get("topic", ""), frame.get("data")
    if topic.startswith("orderbook"):
        snapshot = str(frame["type"] == "snapshot").lower()
        for side in ("ask", "bid"):
            for level in data[side[0]]:
                yield "incremental_book_L2", frame.get("cts", frame["ts"]), [snapshot, side, *level]
    elif topic.startswith("publicTrade"):
        for trade in data:
            yield "trades", trade["T"], [trade["i"], trade["S"].lower(), trade["p"], trade["v"]]
    elif topic.startswith("tickers"):
        due = data.get("nextFundingTime", "")
        names = ("fundingRate", "", "openInterest", "lastPrice", "indexPrice", "markPrice")
        yield "derivative_ticker", frame["ts"], [due and f"{due}000", *(data.get(name, "") for name in names)]


def copy_for_tardis(tape, folder):
    """Returns the tape itself with times in whole microseconds, as Tardis has them."""
    files, lines = {}, []
    for line in gzip.decompress(tape.read_bytes()).decode().splitlines(keepends=True):
        stamp, frame = line.split(" ", 1)
        lines.append(f"{stamp[:-3]}000 {frame}")
        for kind, time_ms, cells in rows_of(frame := json.loads(frame)):
            symbol = frame["topic"].split(".")[-1]
            rows = files.setdefault(f"bybit_{kind}_2026-01-01_{symbol}.csv.gz", [HEADERS[kind]])
            rows.append(",".join(["bybit", symbol, f"{time_ms}000", stamp[:-3], *map(str, cells)]))
    folder.mkdir()
    for name, rows in files.items():
        (folder / name).write_bytes(gzip.compress("\n".join([*rows, ""]).encode(), 1))
    folder.with_suffix(".tape").write_text("".join(lines))
    return folder.with_suffix(".tape")


@pytest.mark.parametrize(
    ("name", "venue"), [("bybit-btc-eth-2026-08-09", "bybit"), ("binance-btcusdt-2023-04-04", "other-venues")]
)
def test_the_same_fills_as_the_tape(shared_data, tmp_path, name, venue):
    tape = copy_for_tardis(shared_data / f"tapes/{name}.tape.gz", tmp_path / "tardis")
    found = []
    for source in (tape, tmp_path / "tardis"):
        state = tmp_path / f"state{len(found)}"
        outcome = replay(source, CONFIG, state, shared_data / f"tapes/instruments-{venue}.json")
        with Journal(state / "journal.sqlite") as journal:
            query = "SELECT time_ns, strategy, symbol, side, price, qty FROM fills"
            found.append((journal.db.execute(query).fetchall(), [each.funding for each in outcome.accounts]))
    assert found[0] == found[1]
    assert {fill[1] for fill in found[0][0]} == {"taker", "maker"}


def book_file(folder, messages, edit=str):
    rows = [
        f"bybit,XUSDT,{T0 + n * 1000},{T0 + n * 1000 + 7},{str(not n).lower()},{side},{price},{n + 1}"
        for n in range(messages)
        for side, price in (("ask", 101), ("bid", 100), ("ask", 102))
    ]
    (folder / "book.csv").write_text(edit("\n".join([HEADERS["incremental_book_L2"], *rows, ""])))
    return folder / "book.csv"


def test_memory_does_not_grow_with_the_file_and_no_message_is_split(tmp_path, monkeypatch):
    monkeypatch.setattr("tickpaper.data.decoded_cache.FRAMES_A_BLOCK", 500)  # so that both files have many
    peaks = []
    for messages in (6_000, 30_000):
        inputs = Inputs([book_file(tmp_path, messages)], print)
        tracemalloc.start()
        [(count, last)] = deque(enumerate(inputs.events(), 1), 1)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
        assert (count, last.time_ns) == (messages, (T0 + (messages - 1) * 1000 + 7) * 1000)
    assert peaks[1] < 1.2 * peaks[0]


@pytest.mark.parametrize(
    ("old", "new", "problem"),
    [
        ("bybit", "deribit", "Tardis's file of XUSDT on deribit"),
        ("bid,100,2", "bid,x,2", "line 6: .*'x'"),
        ("bid,100,2", "bid,,2", "line 6: price cannot be nan"),
        ("bid,100,2", "buy,100,2", "line 6: side cannot be buy"),
        ("is_snapshot,side", "ask_amount,ask_price", "use incremental_book_L2, trades and"),
    ],
)
def test_what_cannot_be_replayed_says_why(tmp_path, old, new, problem):
    with pytest.raises(InputError, match=problem):
        Inputs([book_file(tmp_path, 5, lambda text: text.replace(old, new))], print)


def test_two_exchanges_are_not_merged(tmp_path):
    bybit = book_file(tmp_path, 3).rename(tmp_path / "bybit.csv")
    binance = book_file(tmp_path, 3, lambda text: text.replace("bybit", "binance-futures"))
    with pytest.raises(InputError, match="binance-futures and bybit"):
        Inputs([bybit, binance], print)


def test_a_trainer_gets_only_the_past(tmp_path):
    copies = Past(Inputs([book_file(tmp_path, 9)], print)).files((0, (T0 + 4000) * 1000), tmp_path)
    assert len(list(Inputs(copies, print).events())) == 4


def test_trades_of_unknown_side_and_liquidations_are_left_out(tmp_path):
    rows = [
        f"bybit,BTCUSDT,{T0 + at},{T0 + at},{side},{side},100,1" for at, side in enumerate(("unknown", "buy"))
    ]
    for kind in ("trades", "liquidations"):  # their columns are the same, and here only the folder tells
        (folder := tmp_path / kind / "2026/01/01").mkdir(parents=True)
        (folder / "BTCUSDT.csv").write_text("\n".join([HEADERS["trades"], *rows, ""]))
    warnings = []
    assert [trades.ids for trades in Inputs([tmp_path], warnings.append).events()] == [["buy"]]
    assert "liquidations" in warnings[0] and "1 trade(s) whose side is unknown" in warnings[1]
