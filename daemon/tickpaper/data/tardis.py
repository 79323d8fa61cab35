"""Tardis's CSV files of Bybit's books, trades and tickers, as the events that a tape would give."""

import re
import struct
from collections.abc import Iterable, Iterator
from itertools import count, pairwise
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv

from tickpaper.arrays import Array
from tickpaper.errors import InputError, Warn
from tickpaper.events import BOOK_HEADER, BookUpdate, Event, Ticker, Trades
from tickpaper.input_limits import MOST_ROWS_AT_ONE_TIME

# Elsewhere an amount counts contracts or dollars, not coins.
EXCHANGES = ("bybit", "binance-futures")
DEPTHS = (50, 200, 500, 1000)  # the first snapshot shows which, and that tells how often the book was sent
EARLIEST_US, LATEST_US = 10**15, 9 * 10**15
Columns = dict[str, Array]

_TICKER_NUMBERS = ("mark_price", "index_price", "funding_rate", "funding_timestamp", "open_interest")
_WORD = pa.dictionary(pa.int32(), pa.string())
_TYPES = {
    **dict.fromkeys(("exchange", "symbol", "side"), _WORD),
    **dict.fromkeys(("timestamp", "local_timestamp", "price", "amount", *_TICKER_NUMBERS), pa.float64()),
    "is_snapshot": pa.bool_(),
    "id": pa.string(),
}
_pack_header = struct.Struct(f"{BOOK_HEADER}q").pack


def read_tardis(header: bytes, blocks: Iterable[list[bytes]], path: Path, warn: Warn) -> Iterator[Event]:
    """Rows that share a receive time were one message."""
    names = header.decode("utf-8-sig", "replace").strip().split(",")
    update_ids = count(2)  # the files have none, and Tardis itself reconnects at a skipped one
    depths: dict[str, int] = {}
    if names[4:] == ["is_snapshot", "side", "price", "amount"]:
        for rows, starts in _whole_messages(names, blocks, path, warn):
            yield from _books(rows, starts, update_ids, depths)
    elif names[4:] == ["id", "side", "price", "amount"]:
        sideless = 0
        for rows, starts in _whole_messages(names, blocks, path, warn):
            sideless += int((~rows["sided"]).sum())
            kept = {name: column[rows["sided"]] for name, column in rows.items()}
            yield from _trades(kept, np.unique(np.r_[0, rows["sided"].cumsum()][starts]).tolist())
        if sideless:
            warn(f"{path}: left out {sideless:,} trade(s) whose side is unknown")
    elif set(_TICKER_NUMBERS) <= set(names):
        for rows, _ in _whole_messages(names, blocks, path, warn):
            yield from _tickers(rows)
    else:
        raise InputError(f"{path}: of Tardis's files, use incremental_book_L2, trades and derivative_ticker")


def _whole_messages(
    names: list[str], blocks: Iterable[list[bytes]], path: Path, warn: Warn
) -> Iterator[tuple[Columns, list[int]]]:
    """A block's rows, and the bounds of its messages. The last message waits for the next block."""
    waiting: list[bytes] = []
    line, last_us = 2, 0.0

    def parse(lines: list[bytes]) -> tuple[Columns, list[int]]:
        rows = _parse(names, lines, path, line)
        rows["received_us"] = np.maximum.accumulate(np.maximum(rows["local_timestamp"], last_us))
        changed = np.diff(rows["local_timestamp"]) != 0
        changed |= rows["symbol"][1:] != rows["symbol"][:-1]
        if (snapshot := rows.get("is_snapshot")) is not None:
            changed |= np.diff(snapshot) | ((np.diff(rows["timestamp"]) != 0) & ~snapshot[1:])
        return rows, [0, *(np.flatnonzero(changed) + 1).tolist(), len(lines)]

    for block in blocks:
        if block and not block[-1].endswith(b"\n") and block[-1].count(b",") < len(names) - 1:
            warn(f"{path}, line {line + len(waiting)}: this torn last line is skipped")
        elif lines := waiting + [row for row in block if not row.isspace()]:
            rows, starts = parse(lines)
            whole = starts[-2]
            yield {name: column[:whole] for name, column in rows.items()}, starts[:-1]
            waiting, line, last_us = lines[whole:], line + whole, rows["received_us"][whole]
            if len(waiting) > MOST_ROWS_AT_ONE_TIME:
                raise InputError(f"{path}, line {line}: over {MOST_ROWS_AT_ONE_TIME:,} rows share one time")
    if waiting:
        yield parse(waiting)


def _parse(names: list[str], lines: list[bytes], path: Path, first_line: int) -> Columns:
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(b"".join(lines)),
            pyarrow.csv.ReadOptions(column_names=names, use_threads=False),
            pyarrow.csv.ParseOptions(quote_char=False),
            pyarrow.csv.ConvertOptions(
                column_types=_TYPES, include_columns=[n for n in names if n in _TYPES]
            ),
        )
    except pa.ArrowInvalid as error:
        row = re.search(r"Row #(\d+): (.*)", str(error))
        line, problem = (first_line + int(row[1]) - 1, row[2]) if row else (first_line, error)
        raise InputError(f"{path}, line {line}: {problem}") from None
    rows: Columns = {name: table[name].to_numpy() for name in table.column_names}
    exchange, symbol = rows["exchange"][0], rows["symbol"][0]
    if exchange not in EXCHANGES:
        raise InputError(
            f"{path} is Tardis's file of {symbol} on {exchange}; use one of a Bybit USDT perpetual"
        )
    sound = {
        name: (rows[name] >= EARLIEST_US) & (rows[name] <= LATEST_US)
        for name in ("timestamp", "local_timestamp")
    }
    if "side" in rows:
        buy, sell = ("bid", "ask") if "is_snapshot" in rows else ("buy", "sell")
        rows["buys"] = rows["side"] == buy
        rows["sided"] = rows["buys"] | (rows["side"] == sell)
        sound["side"] = rows["sided"] | ((rows["side"] == "unknown") & ("id" in rows))
        sound["price"] = np.isfinite(rows["price"]) & (rows["price"] > 0)
        sound["amount"] = np.isfinite(rows["amount"]) & (rows["amount"] >= 0)
    else:
        sound |= {name: ~(np.isinf(rows[name]) | (rows[name] < 0)) for name in _TICKER_NUMBERS}
        sound["funding_rate"] = ~(abs(rows["funding_rate"]) > 1)
    if "is_snapshot" in rows:
        sound["is_snapshot"] = table["is_snapshot"].is_valid().to_numpy()
    for name, fits in sound.items():
        for at in np.flatnonzero(~fits):
            raise InputError(f"{path}, line {first_line + at}: {name} cannot be {rows[name][at]}")
    return rows


def _stamps(rows: Columns, at: Array) -> tuple[list[int], list[str], list[int]]:
    """The receive time in nanoseconds, the symbol, and the exchange's time in milliseconds."""
    times_ns, exchange_ms = (
        rows["received_us"][at].astype("i8") * 1000,
        rows["timestamp"][at].astype("i8") // 1000,
    )
    return times_ns.tolist(), rows["symbol"][at].tolist(), exchange_ms.tolist()


def _books(
    rows: Columns, starts: list[int], update_ids: Iterator[int], depths: dict[str, int]
) -> Iterator[BookUpdate]:
    firsts, sizes = np.array(starts[:-1], int), np.diff(starts)
    bids_first = np.argsort(np.repeat(2 * firsts, sizes) + ~rows["buys"], kind="stable")
    levels = np.stack([rows["price"], rows["amount"]], axis=1)[bids_first].tobytes()
    bid_counts = np.diff(np.r_[0, rows["buys"].cumsum()][starts]).tolist()
    facts = (*_stamps(rows, firsts), rows["is_snapshot"][firsts].tolist(), bid_counts)
    for (start, end), time_ns, symbol, exchange_ms, snapshot, bids in zip(
        pairwise(starts), *facts, strict=True
    ):
        asks = end - start - bids
        if snapshot and symbol not in depths:
            depths[symbol] = next((depth for depth in DEPTHS if depth >= max(bids, asks)), DEPTHS[-1])
        header = _pack_header(
            time_ns, exchange_ms, 0, next(update_ids), depths.get(symbol, 0), snapshot, bids, asks
        )
        yield BookUpdate(time_ns, symbol, exchange_ms, header + levels[16 * start : 16 * end])


def _trades(rows: Columns, starts: list[int]) -> Iterator[Trades]:
    times_ns, symbols, exchange_ms = _stamps(rows, np.arange(starts[-1]))
    sizes, unknown = np.where(rows["buys"], rows["amount"], -rows["amount"]), np.zeros(starts[-1])
    prints = np.stack([exchange_ms, unknown, rows["price"], sizes, unknown], axis=1)
    for start, end in pairwise(starts):
        ids, message = rows["id"][start:end].tolist(), prints[start:end].tobytes()
        yield Trades(times_ns[start], symbols[start], exchange_ms[start], exchange_ms[end - 1], ids, message)


def _tickers(rows: Columns) -> Iterator[Ticker]:
    numbers = (np.where(np.isnan(rows[name]), None, rows[name]).tolist() for name in _TICKER_NUMBERS)  # type: ignore[call-overload]
    stamps = _stamps(rows, np.arange(len(rows["symbol"])))
    for time_ns, symbol, exchange_ms, mark, index, rate, due_us, interest in zip(
        *stamps, *numbers, strict=True
    ):
        yield Ticker(
            time_ns, symbol, exchange_ms, mark, index, rate, due_us and int(due_us) // 1000, interest
        )
