"""Signals and orders, through the table reader that candles use too."""

import gzip
from decimal import Decimal

import pandas as pd
import pytest

from tickpaper.data.orders import RealOrder, read_orders
from tickpaper.data.signals import read_signals
from tickpaper.errors import InputError
from tickpaper.units import HOUR, NEVER

T0 = 1_738_368_000 * 10**9  # 2025-02-01
SIGNALS = """time,symbol,exposure,stop_price,reason
2025-02-01 01:00,ETHUSDT,-1,,NA
2025-02-01 00:00,BTCUSDT,0.5,90000.5,"up, fast"
2025-02-01 01:00,BTCUSDT,0
"""
EXPECTED = [
    (T0, {"symbol": "BTCUSDT", "exposure": 0.5, "stop_price": 90000.5, "reason": "up, fast"}),
    (T0 + HOUR, {"symbol": "ETHUSDT", "exposure": -1.0, "reason": "NA"}),
    (T0 + HOUR, {"symbol": "BTCUSDT", "exposure": 0.0}),
]


def saved(tmp_path, content, name="table.csv"):
    (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return tmp_path / name


def as_frame():
    return pd.DataFrame([{"time": pd.Timestamp(time_ns), **signal} for time_ns, signal in EXPECTED])


SAVED_AS = {
    "plain.csv": lambda: SIGNALS,
    "excel.csv": lambda: ("sep=;\n" + as_frame().to_csv(sep=";", decimal=",")).encode("utf-16"),
    "spaces.csv": lambda: SIGNALS.replace(",", ", ").replace(",  fast", ", fast"),
    "title.csv": lambda: "My model, v2\n\n" + SIGNALS.replace("USDT", "/usdt:usdt") + "  \n,,,,\n",
    "percent.csv": lambda: SIGNALS.replace("sure", "sure (%)").replace("-1", "-100").replace("0.5,9", "50,9"),
    "offset.csv": lambda: SIGNALS.replace("time", "Time (UTC+8)").replace(" 01", " 09").replace(" 00", " 08"),
    "place.csv": lambda: (
        SIGNALS.replace("time", "time (Europe/Berlin)").replace(" 01", " 02").replace(" 00", " 01")
    ),
    "packed.csv.gz": lambda: gzip.compress(SIGNALS.encode()),
    "table.parquet": lambda: as_frame().to_parquet(),
    "lines.jsonl": lambda: as_frame().to_json(orient="records", lines=True, date_format="iso"),
}


@pytest.mark.parametrize("name", SAVED_AS)
def test_signals_come_in_order_with_the_fields_given(tmp_path, name):
    assert read_signals(saved(tmp_path, SAVED_AS[name](), name)) == EXPECTED


@pytest.mark.parametrize("spelled", [f"{T0 + 1}", f"{T0 + 1}.0", f'"{T0 + 1:,}"'])
def test_nanoseconds_are_exact(tmp_path, spelled):
    assert read_signals(saved(tmp_path, f"time_ns,symbol,exposure\n{spelled},XUSDT,1"))[0][0] == T0 + 1


@pytest.mark.parametrize(
    ("reason", "encoding"), [("café", "cp1252"), ("壶茶稠睫", "utf-8"), ("突破", "utf-16")]
)
def test_text_stays_text(tmp_path, reason, encoding):
    found = read_signals(saved(tmp_path, SIGNALS.replace("NA", reason).encode(encoding)))
    assert found[1][1]["reason"] == reason


@pytest.mark.parametrize(
    ("old", "new", "problem"),
    [
        ("2025-02-01", "01/02/2025", "line 2: '01/02/2025 01:00' may have the day or the month first"),
        ("2025-02-01", "01.02.2025", "line 2: .* day or the month first"),
        ("0.5,9", "50,9", "line 3: exposure is 50, and must be from -1 to 1"),
        ("0.5,9", "long,9", "line 3: exposure is 'long'"),
        ("0.5,9", ",9", "line 3: the exposure is missing"),
        ("90000.5", "0", "line 3: stop_price is 0"),
        ("ETHUSDT", "all coins", "line 2: 'all coins' is not a symbol"),
        (
            "time,symbol,exposure,stop_price,reason\n",
            "a\n\ntime,symbol,exposure,stop_price,reason\nx\n",
            "line 4: 'x'",
        ),
        ("ETHUSDT", "", "line 2: the symbol is missing"),
        (",NA", ',"NA', "line 2: .*(never closed|more than)"),
        (",NA\n2025-02-01 00:00", ',"two\nlines"\nsoon', "line 4: 'soon' is not a time"),
        ('"up, fast"', "up, fast", "line 3: it has more than the 5 cells"),
        ("stop_price", "stop_loss", "is stop_loss meant as stop_price"),
        ("stop_price", "stop_prize", "is stop_prize meant as stop_price"),
        ("stop_price", "exposure", "two different columns for exposure"),
        ("time", "open_time", "no column for time"),
        ("time", "time (EST)", "name the zone by offset or place"),
    ],
)
def test_doubtful_signals_are_refused(tmp_path, old, new, problem):
    with pytest.raises(InputError, match=problem):
        read_signals(saved(tmp_path, SIGNALS.replace(old, new)))


def test_the_size_limit_holds_for_what_is_unpacked(tmp_path):
    with pytest.raises(InputError, match="limit of 64 MiB"):
        read_signals(saved(tmp_path, gzip.compress(b"\n" * 2**20, 1) * 100, "signals.csv.gz"))


def test_bybits_order_history_is_read(tmp_path):
    rows = [
        "orderId,symbol,price,qty,side,orderStatus,orderType,createdTime,updatedTime",
        f"1,BTCUSDT,100.10,0.01,Buy,Cancelled,Limit,{T0 // 10**6},{(T0 + HOUR) // 10**6}",
        f"2,BTCUSDT,0,0.01,Buy,Filled,Market,{T0 // 10**6},{T0 // 10**6}",
        f"3,BTCUSDT,101,0.02,Sell,Filled,Limit,{T0 // 10**6},{(T0 + HOUR) // 10**6}",
    ]
    warnings = []
    found = read_orders(saved(tmp_path, "\n".join(rows)), warnings.append)
    assert found.orders == [
        RealOrder(T0, "buy", Decimal("100.1"), Decimal("0.01"), T0 + HOUR, "BTCUSDT", line=2),
        RealOrder(T0, "sell", Decimal(101), Decimal("0.02"), NEVER, "BTCUSDT", line=4),
    ]
    assert [",".join(row) for row in found.rows] == rows[1::2]
    assert "line 3: left out 1 order(s)" in warnings[0]


def test_a_misspelt_cancel_is_not_ignored(tmp_path):
    row = f"\n{T0},{T0 + 1},buy,100,1"
    [order] = read_orders(saved(tmp_path, "placed_ns,cancelled_ns,side,price,qty" + row), print).orders
    assert order.cancel_ns == T0 + 1
    with pytest.raises(InputError, match="is cancle_ns meant as cancel_ns"):
        read_orders(saved(tmp_path, "placed_ns,cancle_ns,side,price,qty" + row), print)
