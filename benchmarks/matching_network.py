"""Rebuilds the figures in docs/models/matching-network.md.

    python benchmarks/matching_network.py DATA [few-shot] [scores] [variants] [trading] [speed]

DATA has candles/*USDT-15m.parquet and tapes/instruments-bybit.json.
"""

import argparse
import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

from tickpaper.bybit.instruments import read_catalogue
from tickpaper.data.candles import read_candles
from tickpaper.serving import load_model
from tickpaper.training import Job, TrainParams
from tickpaper_strategies.matching_network import MatchingNetwork
from tickpaper_strategies.matching_network.design import STARTER, Shape

CLUSTER_FEATURES, INFORMATIVE, ROWS_PER_CLASS = 32, 8, 60
VARIANTS = {
    "as the starter": [],
    "no context embeddings": ["context=false"],
    "prototype head": ["head=prototype", "context=false"],
    "convolution and BiLSTM": ["embedding=conv_lstm"],
}
SCORES = ("log_loss", "break_log_loss", "accuracy", "macro_f1", "top_2_accuracy", "calibration_error")
SCORES += ("accuracy_1_shot", "accuracy_5_shot")


def tickpaper(*arguments):
    command = [sys.executable, "-m", "tickpaper", *map(str, arguments)]
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout


def show(title, rows):
    print(f"\n{title}\n{pd.DataFrame(rows).to_string(float_format='{:.4f}'.format)}", flush=True)


def candle_files(data):
    return sorted(data.glob("candles/*USDT-15m.parquet"))


def clusters(classes, seed):
    """Classes differ in 8 directions of 32, and louder noise fills the rest, so a metric must be learned."""
    random = np.random.default_rng(seed)
    labels = random.permutation(np.arange(classes).repeat(ROWS_PER_CLASS))
    points = random.normal(0, 3, (len(labels), CLUSTER_FEATURES))
    points[:, :INFORMATIVE] = random.normal(size=(classes, INFORMATIVE))[labels]
    points[:, :INFORMATIVE] += random.normal(0, 0.5, (len(labels), INFORMATIVE))
    rotation = np.linalg.qr(np.random.default_rng(0).normal(size=(CLUSTER_FEATURES,) * 2))[0]
    return (points @ rotation / 3)[:, None], labels


def few_shot_scores(shape, epochs=15, trials=500):
    """Trained on 200 classes, stopped on 50 more, and scored on another 100."""
    import torch

    from tickpaper.training.fitting import fit, prepare_torch, tensor
    from tickpaper_strategies.matching_network.episodes import Episodes, episode_loss
    from tickpaper_strategies.matching_network.network import Matcher

    job = Job([], TrainParams(epochs=epochs, learning_rate=3e-3))
    prepare_torch(job)

    def task(classes, seed):
        points, labels = clusters(classes, seed)
        times = np.arange(len(labels))
        return tensor(points, job).__getitem__, Episodes(labels, times, times, seed)

    (train, training), (check, checking), (unseen, testing) = task(200, 1), task(50, 2), task(100, 3)
    matcher, checks = Matcher(shape, 1, CLUSTER_FEATURES), [checking.draw(5, 5, 10) for _ in range(20)]
    fit(
        matcher,
        job,
        lambda: (training.draw(10, 5, 10) for _ in range(100)),
        lambda episode: episode_loss(matcher, episode, train),
        lambda: sum(episode_loss(matcher, episode, check) for episode in checks),
    )

    def accuracy(episode, order):
        labels = tensor(episode.support_labels[order], job)
        logits = matcher.classify(unseen(episode.queries), unseen(episode.supports[order]), labels)
        return np.mean(logits.argmax(dim=1).numpy() == episode.query_labels)

    def nearest_neighbour(episode):
        nearest = torch.cdist(unseen(episode.queries)[:, 0], unseen(episode.supports)[:, 0]).argmin(dim=1)
        return np.mean(episode.support_labels[nearest] == episode.query_labels)

    five, one = ([testing.draw(5, shots, 10) for _ in range(trials)] for shots in (5, 1))
    with torch.no_grad():
        return {
            "5-shot": np.mean([accuracy(each, slice(None)) for each in five]),
            "5-shot, sorted by class": np.mean(
                [accuracy(each, each.support_labels.argsort()) for each in five]
            ),
            "1-shot": np.mean([accuracy(each, slice(None)) for each in one]),
            "5-shot, raw nearest neighbour": np.mean([*map(nearest_neighbour, five)]),
        }


def few_shot(data, scratch):
    shapes = {
        "context": Shape(),
        "no context": Shape(context_steps=0),
        "prototype": Shape(context_steps=0, head="prototype"),
    }
    show("5-way accuracy on unseen classes", {name: few_shot_scores(shape) for name, shape in shapes.items()})


def scores(data, scratch):
    """The test months. The interval of the gain resamples days, all symbols at once."""
    contract, rows = load_model(STARTER).contract, scratch / "rows.csv"
    found = json.loads(
        tickpaper("evaluate", STARTER, *later_candles(data, scratch), "--json", "--rows", rows)
    )
    show(
        f"The starter on {found['rows']:,} later bars",
        {"model": found["model"], **found["baselines"], **found["controls"]},
    )
    table = pd.read_csv(rows)
    labels = table["label"].map(contract.classes.index).to_numpy()
    given = table[[f"p_{name}" for name in contract.classes]].to_numpy()[np.arange(len(table)), labels]
    gains = pd.Series(np.log(given / np.array(contract.extras["shares"])[labels]))
    days = gains.groupby(pd.to_datetime(table["time_ns"]).dt.date).mean()
    resampled = np.random.default_rng(0).choice(days, (10_000, len(days))).mean(axis=1)
    print(
        f"{days.index[0]} to {days.index[-1]}; by symbol: {gains.groupby(table['symbol']).mean().to_dict()}"
    )
    print(
        f"Gain in log loss {gains.mean():.4f}; 95% within {np.quantile(resampled, [0.025, 0.975]).round(4)}"
    )


def later_candles(data, scratch):
    """Cut so that the first bar after the warm-up is the first after the starter's training span."""
    strategy = MatchingNetwork(MatchingNetwork.Params(), None)
    for candles in read_candles(candle_files(data), print):
        first = np.searchsorted(candles.close_ns, strategy.trained_on[1], "right") - strategy.bars.warm_up + 1
        path = scratch / f"{candles.symbol}-later.parquet"
        pd.DataFrame(candles.bars[first:]).dropna(axis=1).to_parquet(path)
        yield path


def variants(data, scratch):
    found = {}
    for name, settings in VARIANTS.items():
        model, before = scratch / "variant.onnx", resource.getrusage(resource.RUSAGE_CHILDREN)
        tickpaper(
            "train", "matching_network", *candle_files(data), "-o", model, *(f"--set={s}" for s in settings)
        )
        seconds = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - sum(before[:2])
        test = load_model(model).contract.card.results["test"].model
        found[name] = {key: test[key] for key in SCORES} | {"training, CPU s": seconds}
        found[name] |= decision_times(data, model)
    show("Variants on the test months", found)


def trading(data, scratch):
    config, state = scratch / "config.toml", scratch / "state"
    config.write_text(
        '[feed]\nsymbols = ["BTCUSDT", "ETHUSDT", "SOLUSDT"]\n'
        '[strategies.matching]\nkind = "matching_network"\n'
        '[strategies.matching_free]\nkind = "matching_network"\n'
        "broker = {taker_fee_bps = 0, candle_spread_bps = 0, candle_slippage_bps = 0}\n"
        '[strategies.hold]\nkind = "hold"\n'
        '[strategies.random]\nkind = "random"\nevery_s = 43200\n'
    )
    instruments = data / "tapes" / "instruments-bybit.json"
    tickpaper(
        "replay",
        *later_candles(data, scratch),
        "-c",
        config,
        "--state-dir",
        state,
        "--instruments",
        instruments,
    )
    show(
        "The test months through the engine",
        {
            name: {"verdict": found["verdict"], "net_pnl": found["net_pnl"]}
            | {key: found["performance"][key] for key in ("sharpe", "sortino", "max_drawdown_pct")}
            | {key: found["trading"][key] for key in ("round_trips", "win_rate", "profit_factor", "fees")}
            for name, found in json.loads(tickpaper("report", state, "--json"))["strategies"].items()
        },
    )


def decision_times(data, model):
    """From closed bars to a signal: the setup, the features, the graph, sizing and the reason."""
    candles = read_candles(candle_files(data)[:1], print)[0]
    instrument = read_catalogue(data / "tapes" / "instruments-bybit.json").instruments[candles.symbol]
    strategy = MatchingNetwork(MatchingNetwork.Params(model=model), instrument)
    spent = []
    for end in range(len(candles.bars) - 5000, len(candles.bars)):
        bars, start = candles.bars[end - strategy.bars.warm_up : end], time.thread_time()
        strategy.on_bar(None, bars)
        spent.append(1000 * (time.thread_time() - start))
    return {"decision, median ms": np.median(spent), "decision, 99th percentile ms": np.quantile(spent, 0.99)}


def speed(data, scratch):
    show("CPU time", {"starter": decision_times(data, STARTER)})


if __name__ == "__main__":
    parts = {part.__name__.replace("_", "-"): part for part in (few_shot, scores, variants, trading, speed)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("parts", nargs="*", help="By default, all.")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(parts):
        parser.error(f"there is no part {unknown.pop()}")
    with tempfile.TemporaryDirectory() as folder:
        for name in arguments.parts or parts:
            parts[name](arguments.data, Path(folder))
