"""Input far beyond a stated limit is refused soon, and in little memory."""

import gzip
import json
import lzma
import re
import resource
import subprocess
import sys
import zipfile
from pathlib import Path

import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet as pq
import pytest
import zstandard

from tickpaper import input_limits
from tickpaper.errors import InputError
from tickpaper.input_limits import MIB, SizeLimit, check_nesting

GIB = 1024 * MIB
FRAME = b'1767225600000000000 {"op":"pong"}\n'
CANDLES = b"time,open,high,low,close\n"
TRADES = b"timestamp,symbol,side,size,price\n"
TRADE = b"1767225600,BTCUSDT,Buy,1,1\n"
SIGNALS = b"time,symbol,exposure\n"
DEEP = "[" * 50_000
REPLAY = "replay {} --state-dir state --instruments none.json"
# One interpreter serves every case, since starting it takes longer than they do.
RUN_EACH = """
import contextlib, io, json, shlex, sys, time
from tickpaper.cli import main
for line in sys.stdin:
    sys.argv[1:], started = shlex.split(line), time.process_time()
    with contextlib.redirect_stderr(io.StringIO()) as errors, contextlib.redirect_stdout(io.StringIO()):
        try:
            main()
        except SystemExit as exit:
            status = exit.code
    print(json.dumps([status, errors.getvalue(), time.process_time() - started]), flush=True)
"""


def bomb(compress, start, repeated):
    """4 GiB, as many members of one file."""
    return compress(start) + compress(repeated * (4 * MIB // len(repeated))) * 1024


def write_inputs(folder):
    strategy = "[feed]\nrest_url = 'http://127.0.0.1:1'\n[strategies.a]\n"
    files = {
        "config.toml": strategy + 'kind = "hold"',
        "none.json": '{"result": {"list": []}}',
        "pong.tape": FRAME,
        "brackets.toml": f"a = {DEEP}",
        "dots.toml": "a." * 400_000 + "a = 1",
        "symbols.toml": f"[feed]\nsymbols = {[f'C{number}USDT' for number in range(50_000)]}",
        "model.toml": strategy + 'kind = "onnx"\nmodel = "huge.onnx"',
        "plugin.toml": strategy + 'kind = "huge.py:A"',
        "weights.toml": strategy + 'kind = "online_softmax"\nwarm_start = "deep.json"',
        "signals.toml": strategy + 'kind = "outside"\nfile = "signals.csv.zst"',
        "deep.json": '{"result": {"a": ' + DEEP,
        "deep-candles.json": '{"open": ' + DEEP,
        "deep.tape": FRAME.decode().replace("}", ', "a": ' + DEEP),
        "keys.json": json.dumps([{"open": 1, f"{number}": 1} for number in range(20_000)]),
        "wide.csv": CANDLES[:-1] + b",x" * 20_000 + b"\n" * 20_000,
        "newlines.zst": bomb(zstandard.compress, FRAME, b"\n"),
        "frames.zst": bomb(zstandard.compress, FRAME, FRAME),
        "line.gz": bomb(lambda text: gzip.compress(text, 1), FRAME[:-3], b"x"),
        "candles.csv.gz": bomb(lambda text: gzip.compress(text, 1), CANDLES, b"\n"),
        "candles.csv.xz": bomb(lambda text: lzma.compress(text, preset=0), CANDLES, b"\n"),
        "signals.csv.zst": bomb(zstandard.compress, SIGNALS, b"\n"),
        "trades.csv": TRADES + TRADE * 200_001,
    }
    for name, content in files.items():
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    for name in ("huge.onnx", "huge.py", "huge.csv"):
        with (folder / name).open("wb") as file:
            file.write(CANDLES)
            file.truncate(8 * GIB)
    with zipfile.ZipFile(folder / "candles.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("rows.csv", CANDLES + b"\n" * 16 * MIB)
    repeated = pa.DictionaryArray.from_arrays(pa.repeat(0, 10_000), ["x" * MIB])
    pq.write_table(pa.table({"symbol": repeated}), folder / "text.parquet", store_schema=False)
    pyarrow.feather.write_feather(
        pa.table({"open": pa.nulls(2 * 10**8)}), folder / "rows.feather", chunksize=10**9
    )


CASES = {
    "check -c /dev/zero": "1 MiB",
    "check -c brackets.toml": "32 levels",
    "check -c dots.toml": "32 levels",
    "check -c symbols.toml": "1000",
    "check -c model.toml": "512 MiB",
    "check -c plugin.toml": "16 MiB",
    "check -c weights.toml": "32 levels",
    "check -c signals.toml": "64 MiB",
    "replay pong.tape --state-dir state --instruments /dev/zero": "16 MiB",
    "replay pong.tape --state-dir state --instruments deep.json": "32 levels",
    "shadow pong.tape --orders /dev/zero": "64 MiB",
    f"sweep pong.tape -o swept --vary notional={DEEP}": "32 levels",
    "sweep pong.tape -o swept " + " ".join(f"--vary {key}=1,2,3,4,5,6,7" for key in "abcdefghijkl"): "10,000",
    f"train gbm pong.tape -o m.onnx --set a={DEEP}": "32 levels",
    REPLAY.format("/dev/zero"): "is empty",
    REPLAY.format("huge.csv"): "1,024 MiB",
    REPLAY.format("newlines.zst"): "blank lines",
    REPLAY.format("frames.zst"): "500 times",
    REPLAY.format("line.gz"): "8 MiB",
    REPLAY.format("deep.tape"): "recursion depth",
    REPLAY.format("deep-candles.json"): "recursion depth",
    REPLAY.format("trades.csv"): "200,000 rows",
    REPLAY.format("candles.csv.gz"): "1,024 MiB",
    REPLAY.format("candles.csv.xz"): "500 times",
    REPLAY.format("candles.zip"): "500 times",
    REPLAY.format("keys.json"): "150,000,000 cells",
    REPLAY.format("wide.csv"): "150,000,000 cells",
    REPLAY.format("rows.feather"): "150,000,000 cells",
    REPLAY.format("text.parquet"): "1,024 MiB",
}


def test_under_a_memory_cap(tmp_path):
    write_inputs(tmp_path)
    run = subprocess.run(
        [sys.executable, "-c", RUN_EACH],
        input="\n".join(CASES),
        cwd=tmp_path,
        capture_output=True,
        text=True,
        timeout=300,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (GIB, GIB)),
    )
    results = dict(zip(CASES, map(json.loads, run.stdout.splitlines()), strict=False))
    wrong = {
        case[:70]: found for case, found in results.items() if found[0] != 2 or CASES[case] not in found[1]
    }
    assert (wrong, len(results)) == ({}, len(CASES)), run.stderr


def test_a_file_of_many_blocks_is_read_whole(tmp_path, monkeypatch):
    monkeypatch.setattr(input_limits, "_BLOCK_BYTES", 7)
    (path := tmp_path / "file").write_bytes(bytes(range(100)))
    assert SizeLimit("a test", 100).read(path) == bytes(range(100))


@pytest.mark.parametrize("quote", ['"', "'", '"""', "'''", "#"])
def test_only_brackets_and_dots_outside_strings_nest(quote):
    check_nesting("it", f"a = {quote}{'[.a' * 40}{quote}\nb = {'[' * 32}{'1.5, ' * 40}")
    with pytest.raises(InputError, match="32 levels"):
        check_nesting("it", f"a = {quote}{']' * 40}{quote}\nb = {'[' * 33}")


def test_the_docs_state_every_limit():
    table = (Path(__file__).parents[2] / "docs/config.md").read_text().partition("## Size limits")[2]
    for name, limit in vars(input_limits).items():
        if isinstance(limit, SizeLimit):
            assert re.search(rf"(?i)\| {limit.of_what}\b.*\| {limit}", table), name
        elif name.startswith("MOST_"):
            assert f"| {limit:,}" in table, name
