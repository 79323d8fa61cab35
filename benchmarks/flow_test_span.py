"""The hourly starters on the candles after their training span: densities, value at risk, and trading.

    python benchmarks/flow_test_span.py DATA_FOLDER [density] [risk] [trading]

Densities come from `tickpaper evaluate`, and trading from a replay and `tickpaper report`.
"""

import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from tickpaper.bars import FLOW_FEATURES, warm_up
from tickpaper.commands.terminal import print_table
from tickpaper.config.load import load_config
from tickpaper.data.candles import read_candles
from tickpaper.data.inputs import Inputs
from tickpaper.replay.replay import replay
from tickpaper.serving import load_model
from tickpaper.units import NEVER
from tickpaper_strategies.flow.conditions import WARM_UP_BARS
from tickpaper_strategies.flow.gate import STARTERS
from tickpaper_strategies.flow.scenarios import simulate
from tickpaper_strategies.flow.trader import STARTER

DAY_BARS, PATHS, CONFIDENCES = 24, 500, (95, 99)
ACCOUNTS = {
    "flow_trader": 'kind = "flow_trader"',
    "gated": 'kind = "flow_trader"\ngates = ["familiar"]',
    "ignoring_costs": 'kind = "flow_trader"\nmin_edge_bps = 0',
    "hold": 'kind = "hold"',
}


def tickpaper(*arguments):
    command = [sys.executable, "-m", "tickpaper", *map(str, arguments)]
    return subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout


def later_candles(files, model, warm_up_bars, folder):
    """Copies that start just early enough for the first prediction to follow the training span."""
    seen_until = pd.Timestamp(load_model(model).contract.trained_on[1], tz="UTC")
    for file in files:
        table = pd.read_parquet(file)
        table[table["time"] >= seen_until - pd.Timedelta(hours=warm_up_bars - 1)].to_parquet(
            folder / file.name
        )
    print(f"{model.name}: from {seen_until} to {table['time'].iloc[-1]}")
    return [folder / file.name for file in files]


def density(data, files, folder):
    rows = []
    for file in later_candles(files, STARTERS["bars"], warm_up(FLOW_FEATURES), folder):
        found = json.loads(tickpaper("evaluate", "flow_likelihood", file, "--json"))
        columns = {"flow": found["model"], **found["baselines"]}
        rows.append((file.stem, found["rows"], *(f"{metrics['nll']:.2f}" for metrics in columns.values())))
    print_table(("joint NLL", "rows", *columns), rows)
    later, rows = later_candles(files, STARTER, WARM_UP_BARS, folder), []
    for symbol, found in json.loads(tickpaper("evaluate", "flow_trader", *later, "--json"))[
        "symbols"
    ].items():
        columns = {"flow": found["model"], **found["baselines"]}
        cells = (f"{metrics['nll']:.3f} ({metrics['coverage_90']:.1%})" for metrics in columns.values())
        rows.append((symbol, found["rows"], *cells))
    print_table(("next return NLL (90% coverage)", "rows", *columns), rows)


def risk(data, files, folder):
    """Every other day, a long position's value at risk for the next 24 bars, from the bars so far."""
    model, days = load_model(STARTER), []
    for candles in read_candles(files, print):
        close = candles.bars["close"]
        first = np.searchsorted(candles.close_ns, model.contract.trained_on[1], "right") + 1
        for end in range(first, len(close) - DAY_BARS, 2 * DAY_BARS):
            so_far = replace(candles, bars=candles.bars[:end], close_ns=candles.close_ns[:end])
            levels = simulate(model, [so_far], 100.0, PATHS, DAY_BARS, CONFIDENCES, end).summary.levels
            days.append((100 * (1 - close[end + DAY_BARS - 1] / close[end - 1]), levels))
    rows, losses = [], np.array([loss for loss, _ in days])
    for index, confidence in enumerate(CONFIDENCES):
        for source in ("model", "history"):
            tails = [getattr(levels[index], source) for _, levels in days]
            at_risk, shortfall = np.array([(t.value_at_risk, t.expected_shortfall) for t in tails]).T
            over = losses > at_risk
            means = (at_risk.mean(), shortfall[over].mean(), losses[over].mean())
            rows.append((source, confidence, f"{over.mean():.1%}", *(f"{mean:.1f}%" for mean in means)))
    header = ("confidence", "exceeded", "mean value at risk", "shortfall, forecast", "shortfall, real")
    print_table((f"{len(days)} symbol-days", *header), rows)


def trading(data, files, folder):
    config, state = folder / "config.toml", folder / "state"
    config.write_text(
        f"[feed]\nsymbols = {[file.stem.split('-')[0] for file in files]}\n"
        "[limits]\nmax_daily_loss_pct = 100\nmax_drawdown_pct = 100\n"
        '[gates.familiar]\nkind = "flow_likelihood"\nfeatures = "bars"\n'
        + "".join(f"[strategies.{name}]\n{keys}\n" for name, keys in ACCOUNTS.items())
    )
    # Earlier bars only warm up, so that every account starts at the same moment.
    inputs = Inputs(files, print, None, (load_model(STARTER).contract.trained_on[1] + 1, NEVER))
    replay(inputs, load_config(config), state, print, data / "tapes/instruments-bybit.json")
    rows = []
    for name, found in json.loads(tickpaper("report", state, "--json"))["strategies"].items():
        performance, interval = found["performance"], found["interval"]
        amounts = (
            found["net_pnl"],
            interval["low"],
            interval["high"],
            found["trading"]["fees"],
            performance["max_drawdown"],
        )
        sharpe = "-" if performance["sharpe"] is None else f"{performance['sharpe']:.2f}"
        rows.append(
            (name, found["verdict"], found["trading"]["fills"], *(f"{x:.0f}" for x in amounts), sharpe)
        )
    print_table(
        ("account", "verdict", "fills", "net PnL", "low", "high", "fees", "drawdown", "Sharpe"), rows, 2
    )


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    data, parts = Path(sys.argv[1]), {"density": density, "risk": risk, "trading": trading}
    for part in sys.argv[2:] or parts:
        with TemporaryDirectory() as scratch:
            parts[part](data, sorted(data.glob("candles/*USDT-1h.parquet")), Path(scratch))
