"""What a long run costs afterwards, and what the very first start costs."""

import os
import re
import subprocess
import sys
import time
from datetime import UTC, datetime
from pathlib import Path

import goals
import live
from sender import generate, symbol_names
from tapes import BYBIT_INSTRUMENTS, INSTRUMENTS, REAL_TAPE


def _wall_seconds(*arguments, **options):
    started = time.monotonic()
    subprocess.run(
        [sys.executable, "-m", "tickpaper", *map(str, arguments)], check=True, capture_output=True, **options
    )
    return time.monotonic() - started


def _report_cost(kind, symbols):
    """CPU seconds and peak gigabytes, for 90 days."""
    command = [sys.executable, Path(__file__).parents[1] / "report_scale.py", kind, f"--symbols={symbols}"]
    said = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
    print(said, end="")
    seconds, megabytes = map(float, re.search(r"([\d.]+) s of CPU.* (\d+) MB at", said).groups())
    return seconds, megabytes / 1000


def report(options, scratch):
    """Fifty busy symbols would take 48 GB and half an hour, so their time is drawn on from one and three."""
    costs = {
        "1-minute candles": _report_cost("candles", 50),
        "a live run": _report_cost("ticks", 50),
    }
    (one_s, _), (three_s, gigabytes) = _report_cost("busy", 1), _report_cost("busy", 3)
    costs["a busy live run, extrapolated from 3 symbols"] = one_s + 49 * (three_s - one_s) / 2, gigabytes
    for run, (seconds, gigabytes) in costs.items():
        goals.note(f"`report` on 50 symbols for 90 days of {run}", seconds, "s", goal=60)
        goals.note("Its memory", gigabytes, "GB", goal=1)


def verify(options, scratch, rate=40_000, rounds=3):
    """50 symbols, with a new tape file every three seconds."""
    symbols = symbol_names(50)
    frames = generate(symbols, options.frames, options.seed)
    with live.Receiver(
        options, scratch, symbols, f"[storage]\nrotate_every_s = 3\n{live.LEARNER}"
    ) as receiver:
        for _ in range(rounds):
            receiver.sender.flood(frames, rate)
        middle = datetime.fromtimestamp(time.time() - rounds * len(frames) / rate / 2, UTC).isoformat()
    state = receiver.folder / "state"
    files, alone_s = len(list(state.glob("tape/*"))), _wall_seconds("verify", state, "--jobs", 1)
    goals.note(f"`verify` of {rounds * len(frames):,} frames in {files} files, on one core", alone_s, "s")
    goals.note(
        f"The same on {os.cpu_count()} cores", _wall_seconds("verify", state, "--jobs", os.cpu_count()), "s"
    )
    goals.note("One moment of it", _wall_seconds("verify", state, "--since", middle, "--until", middle), "s")


def first_start(options, scratch):
    """With nothing compiled yet."""
    (scratch / "config.toml").write_text('[strategies.hold]\nkind = "hold"\n')
    data = options.data.absolute()
    for name, arguments in {
        "a candle replay": [
            "replay",
            data / "candles/BTCUSDT-1h.parquet",
            "--instruments",
            data / BYBIT_INSTRUMENTS,
        ],
        "a tape replay": ["replay", data / REAL_TAPE, "--instruments", data / INSTRUMENTS],
        "the demo, with every kind": ["demo", "--seconds", 0, "--listen", "127.0.0.1:0"],
    }.items():
        cold = os.environ | {"NUMBA_CACHE_DIR": str(scratch / f"kernels of {name}")}
        seconds = _wall_seconds(*arguments, "--state-dir", scratch / name, env=cold, cwd=scratch)
        goals.note(f"The first start of {name}", seconds, "s")
