"""Every figure in docs/models/dual-attention.md.

    python benchmarks/dual_attention.py DATA [generated] [eurusd] [csi300] [bybit] [after_costs] [speed]

DATA has candles/ in it. Results after costs come from real replays. Exits with 1 if a target is missed.
"""

import argparse
import json
import sys
import time
from pathlib import Path
from statistics import fmean, median
from tempfile import TemporaryDirectory
from types import SimpleNamespace

import numpy as np
import pandas

from tickpaper.config.load import load_config
from tickpaper.data.candles import read_candles
from tickpaper.data.inputs import Inputs
from tickpaper.replay.replay import replay
from tickpaper.report.build import build_report
from tickpaper.serving import load_model
from tickpaper.storage.folder import StateFolder
from tickpaper.storage.journal import Journal
from tickpaper.training import Job, workflow
from tickpaper.units import NEVER, iso_time
from tickpaper_strategies.dual_attention import DualAttention
from tickpaper_strategies.dual_attention.planted import write_candles
from tickpaper_strategies.dual_attention.training import TRAINER

KIND = "dual_attention"
STARTER = TRAINER.starters[0]
POLICIES = ("forecast", "actor_critic")
INSTRUMENTS = Path("tapes/instruments-bybit.json")
# A retail account with no commission: a spread of about 1.1 pips, and a tenth of that in slippage.
FX_BROKER = "[broker]\ntaker_fee_bps = 0\ncandle_spread_bps = 1\ncandle_slippage_bps = 0.1\n"
FX_COST_BPS = 0.6


def quiet(message):
    pass


def table(title, header, rows):
    lines = [header, ["---"] * len(header), *rows]
    print(f"\n{title}\n", *("| " + " | ".join(map(str, line)) + " |" for line in lines), sep="\n", flush=True)


def train(inputs, output, **settings):
    return workflow.train(KIND, Job(inputs), settings, output)


def errors(title, scores_by_name):
    """Each name has the scores of one or more seeds, all on the same rows."""
    first = next(iter(scores_by_name.values()))[0]
    runs = {name: [scores.model for scores in seeds] for name, seeds in scores_by_name.items()}
    runs |= {name: [metrics] for name, metrics in first.baselines.items()}

    def cell(metric, seeds):
        values, digits = [metrics[metric] for metrics in seeds], 3 if "accuracy" in metric else 2
        spread = f" ± {np.std(values, ddof=1):.{digits}f}" if len(values) > 1 else ""
        return f"{fmean(values):.{digits}f}{spread}"

    rows = [[name, *(cell(metric, seeds) for metric in first.model)] for name, seeds in runs.items()]
    table(f"{title}, {first.rows:,} forecasts", ["", *first.model], rows)


def trade(candles, config_text, instruments, from_ns, folder, symbol=None):
    """The report of a replay in which earlier bars only warm up."""
    config = folder.with_suffix(".toml")
    config.write_text(config_text)
    replay(Inputs(candles, quiet, symbol, (from_ns, NEVER)), load_config(config), folder, quiet, instruments)
    with Journal(StateFolder(folder).journal) as journal:
        return build_report(journal).strategies


def trading(title, reports):
    def row(name, report):
        found = report.trading
        won = "-" if found.win_rate is None else f"{found.win_rate:.0%}"
        factor = "-" if found.profit_factor is None else f"{found.profit_factor:.2f}"
        money = (f"{usdt:+.0f}" for usdt in (report.breakdown.mid_move, report.net_pnl))
        interval = f"{report.interval.low:+.0f} to {report.interval.high:+.0f}"
        return [name, found.round_trips, won, factor, *money, interval, report.verdict]

    header = ["", "Round trips", "Won", "Profit factor", "Before costs", "Net", "Interval", "Verdict"]
    table(title, header, [row(name, report) for name, report in reports.items()])


def generated(data, scratch):
    found = {}
    for name, drift in (("random walk", 0.0), ("planted trend", 0.4)):
        model = scratch / "generated.onnx"
        train([write_candles(scratch / "seen.csv", 8_000, drift, seed=11)], model)
        unseen = write_candles(scratch / "unseen.csv", 40_000, drift, seed=12)
        found[name] = workflow.evaluate(str(model), Job([unseen])).scores
        starter = workflow.evaluate(KIND, Job([unseen])).scores
        errors(name, {"trained on 8,000 such bars": [found[name]], "starter": [starter]})
    walk, trend = found.values()
    chance = 2 * 0.5 / np.sqrt(walk.rows / 8)
    return walk.model["direction_accuracy"] < 0.5 + chance and all(
        trend.model["rmse_bps"] < 0.95 * baseline["rmse_bps"] for baseline in trend.baselines.values()
    )


def fx_instruments(data, path):
    """A made-up perpetual, since the engine trades nothing else."""
    reply = json.loads((data / INSTRUMENTS).read_text())
    contract = next(found for found in reply["result"]["list"] if found["symbol"] == "BTCUSDT")
    contract |= {"symbol": "EURUSDT", "baseCoin": "EUR", "priceScale": "5"}
    contract["priceFilter"] = {"minPrice": "0.00001", "maxPrice": "100", "tickSize": "0.00001"}
    contract["lotSizeFilter"] |= {"minOrderQty": "1", "qtyStep": "1"}
    contract["lotSizeFilter"] |= {"maxOrderQty": "1000000", "maxMktOrderQty": "1000000"}
    reply["result"]["list"] = [contract]
    path.write_text(json.dumps(reply))
    return path


def january(data, scratch, choose_on, **settings):
    whole, year = data / "candles/EURUSD_H1.csv", scratch / "EURUSD_2023.csv"
    header, *lines = whole.read_text().splitlines(keepends=True)
    year.write_text(header + "".join(line for line in lines if line.startswith("2023")))
    # January is the test, so the card's own test span is kept as short as it can be.
    settings |= {"choose_on": choose_on, "cost_bps": FX_COST_BPS, "test_share": 0.01}
    config = FX_BROKER
    for seed in range(5):
        notes = train([year], scratch / f"{seed}.onnx", seed=seed, **settings).card.notes
        print(f"Seed {seed}:", *notes[2:], file=sys.stderr)
        for policy in POLICIES:
            config += (
                f'[strategies.{policy}_{seed}]\nkind = "{KIND}"\nmodel = "{seed}.onnx"\npolicy = "{policy}"\n'
                f"notional = 10000\nslippage_bps = {FX_COST_BPS}\n"
            )
    instruments, from_ns = fx_instruments(data, scratch / "fx.json"), pandas.Timestamp("2024-01-01").value
    reports = trade([whole], config, instruments, from_ns, scratch / choose_on, "EURUSDT")
    trading(f"EURUSD H1, January 2024, 10,000 a position, epochs chosen on {choose_on}", reports)


def eurusd(data, scratch):
    january(data, scratch, "training", epochs=20, validation_share=0.02)
    january(data, scratch, "validation")
    return True


def csi300(data, scratch):
    def scores(**settings):
        contract = train([data / "candles/csi300.csv"], scratch / "csi.onnx", **settings)
        return contract.card.results["test"], contract.trained_on[1]

    runs = {
        name: [scores(seed=seed, attention=attention) for seed in range(3)]
        for name, attention in (("dual attention", True), ("LSTM without attention", False))
    }
    title = f"CSI 300, daily, after {iso_time(runs['dual attention'][0][1])}, three seeds"
    errors(title, {name: [found for found, _ in seeds] for name, seeds in runs.items()})
    return True


def bybit(data, scratch):
    candles = sorted(data.glob(STARTER.inputs[0]))
    starter = load_model(STARTER.path).require(KIND)
    plain = train(candles, scratch / "plain.onnx", attention=False, **STARTER.params)
    if plain.trained_on != starter.trained_on:
        sys.exit("The starter was trained on other candles; run `tickpaper starter-models` on these first.")
    contracts, from_ns = {"starter": starter, "LSTM without attention": plain}, starter.trained_on[1] + 1
    title = f"Bybit, hourly, after {iso_time(from_ns)}"
    errors(title, {name: [contract.card.results["test"]] for name, contract in contracts.items()})
    return True


def after_costs(data, scratch):
    candles = sorted(data.glob(STARTER.inputs[0]))
    from_ns = load_model(STARTER.path).require(KIND).trained_on[1] + 1
    config = "".join(f'[strategies.{name}]\nkind = "{KIND}"\npolicy = "{name}"\n' for name in POLICIES)
    config += '[strategies.hold]\nkind = "hold"\n'
    reports = trade(candles, config, data / INSTRUMENTS, from_ns, scratch / "later")
    trading(f"Bybit, hourly, after {iso_time(from_ns)}, 1,000 a position", reports)
    return True


def speed(data, scratch):
    path = data / "candles/BTCUSDT-1h.parquet"
    bars = read_candles([path], quiet)[0].bars
    strategy = DualAttention(DualAttention.Params(), SimpleNamespace(taker_fee_rate=0.00055))
    market, warm_up = SimpleNamespace(time_ns=0), strategy.bars.warm_up

    def timed_us(call, *arguments):
        start = time.thread_time_ns()
        call(*arguments)
        return (time.thread_time_ns() - start) / 1000

    whole = [timed_us(strategy.on_bar, market, bars[at : at + warm_up]) for at in range(3000)]
    call = load_model(STARTER.path).bind()
    graph = [timed_us(call.run) for _ in range(3000)]
    batched = timed_us(workflow.evaluate, KIND, Job([path])) / len(bars)
    rows = [
        ["from bars to a signal", f"{median(whole):.0f}", f"{np.percentile(whole, 99):.0f}"],
        ["the graph alone", f"{median(graph):.0f}", f"{np.percentile(graph, 99):.0f}"],
        ["`evaluate`, for each bar (mean)", f"{batched:.0f}", "-"],
    ]
    table("CPU time of a forecast, in microseconds", ["", "Median", "99th percentile"], rows)
    return median(whole) < 1000


def main():
    parts = {part.__name__: part for part in (generated, eurusd, csi300, bybit, after_costs, speed)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("parts", nargs="*", help="by default, all")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(parts):
        parser.error(f"there is no part {unknown.pop()}; choose from {', '.join(parts)}")
    with TemporaryDirectory() as scratch:
        missed = [name for name in arguments.parts or parts if not parts[name](arguments.data, Path(scratch))]
    if missed:
        sys.exit(f"Missed the target of: {', '.join(missed)}")


if __name__ == "__main__":
    main()
