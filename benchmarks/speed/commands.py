"""Each command as a user runs it, start-up included, on a usual input and on ten times that."""

import subprocess
import sys

import pandas as pd
from tapes import INSTRUMENTS, REAL_TAPE, loop_tape

CONFIG = """
[limits]
max_daily_loss_pct = 100
max_drawdown_pct = 100
[strategies.online]
kind = "online_softmax"
balance = 1e7
[strategies.coin]
kind = "random"
every_s = 3600
"""
ORDER = "{0},{1},buy,61700,1\n"
FROM_PYTHON = """
import sys
from tickpaper import notebook
notebook.replay([sys.argv[1]], "config.toml", instruments=sys.argv[2]).fills
"""
# A child starts with its parent's peak memory, so a small parent does the measuring.
METER = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1000)
"""


def measure(arguments, folder):
    """CPU seconds and peak megabytes."""
    command = arguments if arguments[0] == "-c" else ["-m", "tickpaper", *arguments]
    metered = [sys.executable, "-c", METER, sys.executable, *map(str, command)]
    done = subprocess.run(metered, cwd=folder, capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(f"{arguments} failed:\n{done.stderr[-2000:]}")
    return map(float, done.stdout.split())


def commands_at(scale, data, folder):
    """At scale 1: 50 minutes of book, and half a year of hourly candles."""
    folder.mkdir()
    (folder / "config.toml").write_text(CONFIG)
    loop_tape(data / REAL_TAPE, folder / "tape.gz", 100_000 * scale)
    pd.read_parquet(data / "candles/BTCUSDT-1h.parquet")[-4380 * scale :].to_parquet(
        folder / "BTCUSDT.parquet"
    )
    placed = range(1723161256 * 10**9, (1723161256 + 3000 * scale) * 10**9, 3 * 10**9)
    rows = "".join(ORDER.format(time_ns, time_ns + 10**10) for time_ns in placed)
    (folder / "orders.csv").write_text(f"placed_ns,cancel_ns,side,price,qty\n{rows}")
    contracts, candles = ["--instruments", data / INSTRUMENTS], "BTCUSDT.parquet"
    return {
        "check": ["check"],
        "replay, tape": ["replay", "tape.gz", "--state-dir", "book", *contracts],
        "replay, candles": ["replay", candles, "--state-dir", "bars", "--strategy", "coin", *contracts],
        "replay, from Python": ["-c", FROM_PYTHON, "tape.gz", data / INSTRUMENTS],
        "verify": ["verify", "book"],
        "export fills": ["export", "book", "fills"],
        "report, HTML": ["report", "book", "-o", "report.html"],
        "features, Parquet": ["features", "tape.gz", "-o", "features.parquet"],
        "features, CSV": ["features", "tape.gz", "-o", "features.csv"],
        "shadow": ["shadow", "tape.gz", "--orders", "orders.csv", *contracts],
        "train mlp": ["train", "mlp", "tape.gz", "-o", "model.onnx", "--set", "epochs=3"],
        "evaluate, that model": ["evaluate", "model.onnx", "tape.gz"],
        "evaluate flow_trader": ["evaluate", "flow_trader", candles],
        "evaluate dual_attention": ["evaluate", "dual_attention", candles],
        "patterns": ["patterns", candles],
    }


def usual_and_tenfold(options, scratch):
    data = options.data.absolute()
    usual, tenfold = (commands_at(scale, data, scratch / str(scale)) for scale in (1, 10))
    print("| Command | Usual, CPU s | MB | Ten times, CPU s | MB |\n|---|---|---|---|---|")
    for name in usual:
        figures = (*measure(usual[name], scratch / "1"), *measure(tenfold[name], scratch / "10"))
        print("| {} | {:.1f} | {:.0f} | {:.1f} | {:.0f} |".format(name, *figures), flush=True)
