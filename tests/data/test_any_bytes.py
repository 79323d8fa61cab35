"""Any bytes give a result or an InputError, and soon. FUZZ_ROUNDS=20000 makes a long search of it."""

import gzip
import io
import json
import os
import re
import signal
import zipfile
from collections import deque
from contextlib import suppress
from itertools import chain
from pathlib import Path
from random import Random

import numpy as np
import pandas as pd
import pytest
import zstandard

from tickpaper.bybit.frames import decode_frame
from tickpaper.bybit.instruments import read_catalogue
from tickpaper.commands.setup import config_template
from tickpaper.config.load import load_config
from tickpaper.data.inputs import Inputs
from tickpaper.data.labelled import read_labelled_bars
from tickpaper.data.orders import read_orders
from tickpaper.data.signals import read_signals
from tickpaper.errors import InputError, ignore
from tickpaper.simulator import GeneratedMarket
from tickpaper.storage.lines import read_blocks

ROUNDS = int(os.environ.get("FUZZ_ROUNDS", 150))
SEED = int(os.environ.get("FUZZ_SEED", 0))
HANG_CPU_S = 10
TOKENS = [
    *b"0 -1 1e999 1e-999 nan inf null true 1,5 1.5 99999999999999999999 9223372036854775807".split(),
    *b"""" ' "" [ ] { } [] {} , ; | % - . / : # = \\ \\ud800""".split(),
    *b"time open symbol Ticker (UTC+99) (No/Where) 31/12/9999".split(),
    *(b"", b" ", b"\t", b"\n", b"\r", b"\0", b"\xff\xfe", "\u0663\u00e9".encode(), b"9" * 5000, b"[" * 5000),
]
T0 = 1_767_225_600
BAD_FRAME = (ValueError, RecursionError)  # what the daemon records as one, and a replay refuses


def mutated(content, random):
    if random.random() < 0.03:
        return random.randbytes(random.choice([1, 20, 2000]))
    for _ in range(random.choice([1, 1, 2, 5])):
        at, length = random.randrange(len(content) + 1), random.choice([1, 1, 8, 200])
        words = list(re.finditer(rb"[\w.+-]+", content)) or [re.match(b"", content)]
        word, token = random.choice(words), random.choice([*TOKENS, random.choice(words)[0]])
        match random.randrange(9):
            case 0:
                content = content[:at]
            case 1:
                content = content[:at] + content[at + length :]
            case 2:
                content = content[: at + length] + content[at:]
            case 3:
                content = content[:at] + random.randbytes(length) + content[at + length :]
            case 4:
                content = content[:at] + token + content[at:]
            case 5:
                content = content.replace(word[0], token)[: 1 << 20]
            case _:
                content = content[: word.start()] + token + content[word.end() :]
    return content


def search(read, samples, folder, refusal=InputError):
    def hang(*_):
        pytest.fail("it hangs")

    random, accepted = Random(SEED), 0
    signal.signal(signal.SIGVTALRM, hang)
    for number in range(-len(samples), ROUNDS):
        name, sample = list(samples.items())[number % len(samples)]
        sample = sample.encode() if isinstance(sample, str) else sample
        (path := folder / name).write_bytes(sample if number < 0 else mutated(sample, random))
        signal.setitimer(signal.ITIMER_VIRTUAL, HANG_CPU_S)
        try:
            with suppress(refusal if number >= 0 else ()):  # each sample is first read as it is
                read(path)
                accepted += number >= 0
        finally:
            signal.setitimer(signal.ITIMER_VIRTUAL, 0)
    assert 0 < accepted < ROUNDS


def read_input(path):
    inputs = Inputs([path], ignore)
    deque(inputs.candles or inputs.events(), 0)


def zipped(content):
    with zipfile.ZipFile(packed := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(zipfile.ZipInfo("rows"), content, zipfile.ZIP_DEFLATED)
    return packed.getvalue()


def frames():
    """One of each topic and type."""
    generated = (frame for _, frame in GeneratedMarket(["BTCUSDT"]).frames(3))
    kline = {"start": T0 * 1000, "interval": "1", "confirm": True, "volume": "1"}
    kline |= dict.fromkeys(("open", "high", "low", "close"), "100")
    others = [
        {"topic": "kline.1.BTCUSDT", "data": [kline], "ts": T0 * 1000},
        {"topic": "allLiquidation.BTCUSDT", "data": [{"S": "Buy", "v": "1"}], "ts": T0 * 1000},
        {"op": "subscribe", "success": True, "req_id": "1"},
    ]
    kinds = {(json.loads(frame)["topic"], json.loads(frame)["type"]): frame for frame in generated}
    return [*kinds.values(), *(json.dumps(frame).encode() for frame in others)]


def test_frames(tmp_path):
    samples = {str(number): frame for number, frame in enumerate(frames())}
    search(lambda path: decode_frame(T0 * 10**9, path.read_bytes()), samples, tmp_path, BAD_FRAME)


def recordings():
    files = sorted((Path(__file__).parents[1] / "stored/v2").rglob("*.tape.zst"))
    lines = (line for file in files for line in chain.from_iterable(read_blocks(file)))
    own = {kind[1]: line for line in lines if (kind := re.search(rb'\{"tickpaper":"(\w+)', line))}
    tape = b"".join(b"%d %b\n" % (T0 * 10**9, frame) for frame in frames())
    tardis, us = "exchange,symbol,timestamp,local_timestamp,", T0 * 10**6
    row = f"bybit,BTCUSDT,{us},{us},"
    return {
        "frames.tape": tape,
        "bare.jsonl": b"\n".join(frames()),
        "own.tape": b"".join(line for line in own.values() if len(line) < 10_000),
        "t.gz": gzip.compress(tape, mtime=0),
        "t.zst": zstandard.compress(tape),
        "t.zip": zipped(tape),
        "archive.csv": "timestamp,symbol,side,size,price\n" + f"{T0}.5,BTCUSDT,Buy,1,100\n" * 3,
        "book.csv": f"{tardis}is_snapshot,side,price,amount\n{row}true,bid,99,1\n{row}false,ask,101,1\n",
        "trades.csv": f"{tardis}id,side,price,amount\n{row}a,buy,99,1\n{row}b,sell,98,1\n",
        "ticker.csv": f"{tardis}funding_timestamp,funding_rate,open_interest,index_price,mark_price\n"
        f"{row}{us},0.0001,5,100,100\n",
    }


def test_recordings(tmp_path):
    search(read_input, recordings(), tmp_path)


def test_configs(tmp_path):
    other = """
        [feed.universe]
        top = 3
        [broker.symbols.BTCUSDT]
        taker_fee_bps = 1.5
        [strategies.a]
        kind = "momentum"
        trained_until = 2025-01-01
        limits = {max_drawdown_pct = 50}
        execution.style = "post_only"
    """
    search(load_config, {"template.toml": config_template(), "other.toml": other}, tmp_path)


def test_contracts(tmp_path):
    search(read_catalogue, {"i.json": json.dumps(GeneratedMarket(["BTCUSDT"]).instruments_reply())}, tmp_path)


def candle_files():
    close = 1000.5 + np.arange(6)
    frame = pd.DataFrame({"time": pd.date_range("2024-02-13", periods=6, freq="h", unit="ms")})
    frame = frame.assign(open=close - 1, high=close + 2, low=close - 3, close=close, volume=5)
    epoch = frame.assign(time=frame.time.astype("i8"))
    full = frame.assign(symbol="BTCUSDT", funding_rate=1e-4)
    full.to_feather(feather := io.BytesIO())
    return {
        "BTCUSDT.csv": full.to_csv(index=False),
        "local.csv": "A title\n"
        + frame.to_csv(sep=";", decimal=",", date_format="%d/%m/%Y %H:%M", quoting=1),
        "zone.csv": frame.rename(columns={"time": "date (UTC+8)"}).assign(time="00:00").iloc[:1].to_csv()
        + "1,2024-02-13,1,1,1,1,1,01:00\n",
        "bare.csv": epoch.to_csv(index=False, header=False),
        "yahoo.csv": "Price,Open,High,Low,Close,Volume\nTicker,A,A,A,A,A\nDate,,,,,\n"
        + frame.to_csv(index=False, header=False),
        "rows.json": epoch.to_json(orient="values"),
        "columns.json": json.dumps({"result": {"symbol": "BTCUSDT", "list": epoch.to_dict("list")}}),
        "lines.jsonl": full.to_json(orient="records", lines=True, date_format="iso"),
        "t.parquet": full.to_parquet(),
        "t.feather": feather.getvalue(),
        "t.csv.zip": zipped(epoch.to_csv(index=False)),
    }


def test_candles(tmp_path):
    search(read_input, candle_files(), tmp_path)


ROW_FILES = {
    "signals.csv": 'time,symbol,exposure,stop_price,reason\n2025-02-01 01:00,ETHUSDT,-1,90,"a, b"\n'
    "2025-02-01 02:00,BTCUSDT,0\n",
    "signals.json": f'[{{"time": {T0}, "symbol": "BTCUSDT", "exposure": 0.5, "reason": "a"}}]',
    "orders.csv": f"placed_ns,cancel_ns,side,price,qty\n{T0}000000000,{T0}000000001,buy,100.5,1\n"
    f"{T0},,sell,1,1\n",
    "examples.csv": "date;time;label;direction\n13.02.2025;0100;flag;up\n14.02.2025;0200;wedge;\n",
}
READERS = {
    "signals": read_signals,
    "orders": lambda path: read_orders(path, ignore),
    "examples": read_labelled_bars,
}


def test_signals_orders_and_examples(tmp_path):
    search(lambda path: READERS[path.stem](path), ROW_FILES, tmp_path)
