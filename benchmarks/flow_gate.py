"""How much the starter gates block, and which injected shocks they catch, beside a Mahalanobis gate.

    python benchmarks/flow_gate.py DATA_FOLDER [bars] [book]

Both gates use the same thresholds. Shocks go only where the model was neither fitted nor validated.
A shock is caught if any of its first 10 scores is blocked; a false alarm is the same without the shock.
"""

import copy
import gzip
import json
import sys
from collections import defaultdict
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from msgspec import structs

from tickpaper.bars import FLOW_FEATURES, feature_table, warm_up
from tickpaper.commands.terminal import print_table
from tickpaper.data.candles import read_candles
from tickpaper.serving import load_model
from tickpaper.training import Job
from tickpaper_strategies.flow.gate import STARTERS, GateExtras
from tickpaper_strategies.flow.gate_training import book_vectors
from tickpaper_strategies.flow.gaussian import Gaussian
from tickpaper_strategies.flow.scoring import run_blocks
from tickpaper_strategies.flow.thresholds import Memory, Rule, Thresholds, scales_of

STEPS, SECOND = 10, 10**9
BAR_SPACING, BOOK_TRIALS, BOOK_SECONDS = 40, 12, 900
PRICES = ("open", "high", "low", "close")


class Gates:
    """The flow, and the Gaussian of its training data, whose log density orders as Mahalanobis distance."""

    def __init__(self, source):
        self.model = load_model(STARTERS[source])
        extras = self.model.extras(GateExtras)
        self.gaussian = Gaussian(*map(np.array, extras.gaussians["gaussian"]))
        # With no validation scores of its own, the second starts on its trailing ones.
        self.starts = {"flow": extras.validation_scores, "Mahalanobis": [1e9]}
        self.alarms = defaultdict(list)

    def scores(self, features):
        flow = run_blocks(self.model, "log_likelihood", features)
        return {"flow": flow, "Mahalanobis": self.gaussian.log_density(features)}

    def try_shocks(self, calm, trials):
        """`trials` maps the number of a calm row to each shock's features from there on."""
        shocked = {
            at: {kind: self.scores(rows) for kind, rows in kinds.items()} for at, kinds in trials.items()
        }
        for name, scores in self.scores(calm).items():
            thresholds = Thresholds(Rule(), self.starts[name], memory := Memory())
            for at, score in enumerate(scores.tolist()):
                for kind, later in shocked.get(at, {}).items():
                    branch = Thresholds(
                        Rule(), self.starts[name], structs.replace(memory, scores=memory.scores[:])
                    )
                    steps = later[name][:STEPS].tolist()
                    self.alarms[kind, name].append(any(branch.judge(x) or not branch.scale for x in steps))
                thresholds.judge(score)

    def print_alarms(self):
        kinds = dict.fromkeys(kind for kind, _ in self.alarms)
        rows = [
            (
                kind,
                len(self.alarms[kind, "flow"]),
                *(f"{np.mean(self.alarms[kind, n]):.1%}" for n in self.starts),
            )
            for kind in kinds
        ]
        print_table(("shock", "trials", *self.starts), rows)


def shocked_bars(bars, volatility=1.0, volume=1.0):
    """The last 10 bars with their log moves, and their volume, multiplied."""
    bars, anchor = bars.copy(), bars["close"][-STEPS - 1]
    for name in PRICES:
        bars[name][-STEPS:] = anchor * (bars[name][-STEPS:] / anchor) ** volatility
    bars["volume"][-STEPS:] *= volume
    return feature_table(bars, FLOW_FEATURES)[-STEPS:]


def on_bars(data):
    gates, shares, skipped = Gates("bars"), [], warm_up(FLOW_FEATURES) - 1
    shocks = {
        "none (false alarms)": {},
        "volatility x2": {"volatility": 2},
        "volatility x3": {"volatility": 3},
        "volatility x5": {"volatility": 5},
        "volume /5": {"volume": 1 / 5},
        "volume /10": {"volume": 1 / 10},
    }
    for candles in read_candles(sorted(data.glob("candles/*USDT-1h.parquet")), print):
        calm = feature_table(candles.bars, FLOW_FEATURES)[skipped:]
        first = np.searchsorted(candles.close_ns[skipped:], gates.model.contract.trained_on[1], "right")
        scores, row = gates.scores(calm)["flow"], [candles.symbol, len(calm)]
        for block_pct in (1, 5, 10, 20):
            scales = scales_of(scores, gates.starts["flow"], Rule(block_pct))
            row.append(f"{np.mean(scales == 0):.1%} / {np.mean(scales[first:] == 0):.1%}")
        shares.append([*row, f"{np.mean(scales_of(scores, gates.starts['flow'], Rule()) == 0.5):.1%}"])
        trials = {
            at: {
                kind: shocked_bars(candles.bars[at : at + skipped + STEPS], **by)
                for kind, by in shocks.items()
            }
            for at in range(first, len(calm) - STEPS, BAR_SPACING)
        }
        gates.try_shocks(calm, trials)
    print("Blocked, of all bars / of the test span:")
    print_table(("symbol", "bars", "at 1%", "at 5%", "at 10%", "at 20%", "halved at 5%"), shares)
    gates.print_alarms()


def shocked_frames(book, frames, volatility=1.0, pulled_levels=0, sizes=1.0):
    """The frames with the mid's moves multiplied, the best levels pulled, or all sizes multiplied."""
    book = copy.deepcopy(book)
    anchor, shift = max(book["b"]) + min(book["a"]), 0.0
    for time_ns, frame in frames:
        if frame["topic"].startswith("orderbook"):
            apply(book, frame)
            if book["b"] and book["a"]:
                shift = (volatility - 1) * (max(book["b"]) + min(book["a"]) - anchor) / 2
            best_first = {side: sorted(book[side].items(), reverse=side == "b") for side in "ba"}
            sides = {
                side: [
                    [f"{price + shift:.6f}", f"{size * sizes:.6f}"]
                    for price, size in levels[pulled_levels:] or levels[-1:]
                ]
                for side, levels in best_first.items()
            }
            frame = frame | {"type": "snapshot", "data": frame["data"] | sides}
        elif frame["topic"].startswith("publicTrade"):
            frame = frame | {
                "data": [trade | {"p": f"{float(trade['p']) + shift:.6f}"} for trade in frame["data"]]
            }
        yield b"%d %s\n" % (time_ns, json.dumps(frame, separators=(",", ":")).encode())


def apply(book, frame):
    for side in "ba":
        if frame["type"] == "snapshot":
            book[side].clear()
        for price, size in frame["data"][side]:
            book[side][float(price)] = float(size)
            if not float(size):
                del book[side][float(price)]


def book_trials(gates, tape, scratch):
    shocks = {
        "none (false alarms)": {},
        "volatility x3": {"volatility": 3},
        "volatility x5": {"volatility": 5},
        "best 5 levels pulled": {"pulled_levels": 5},
        "all sizes /10": {"sizes": 0.1},
    }
    contract, lines = gates.model.contract, gzip.decompress(tape.read_bytes()).splitlines(keepends=True)
    times = np.array([int(line.partition(b" ")[0]) for line in lines])
    lines = lines[: np.searchsorted(times, times[0] + BOOK_SECONDS * SECOND)]
    frames = [
        (int(time_ns), json.loads(line.partition(b" ")[2]))
        for time_ns, line in zip(times, lines, strict=False)
    ]

    def vectors(content):
        scratch.write_bytes(b"".join(content))
        return book_vectors(Job([scratch]), contract.features, 1.0)

    calm = vectors(lines)
    seen = (calm.time_ns <= contract.trained_on[1]) & (calm.symbol[0] in contract.symbols)
    rows = np.arange(max(seen.sum(), 100), len(seen) - STEPS - 1, STEPS)
    book, done, trials = {"b": {}, "a": {}}, 0, {}
    for at in rows[:: -(-len(rows) // BOOK_TRIALS) or 1]:
        start, end = np.searchsorted(times, calm.time_ns[[at - 1, at + STEPS]], "right")
        for _, frame in frames[done:start]:
            if frame["topic"].startswith("orderbook"):
                apply(book, frame)
        done = start
        trials[at] = {
            kind: vectors([*lines[:start], *shocked_frames(book, frames[start:end], **by)]).features[at:]
            for kind, by in shocks.items()
        }
    gates.try_shocks(calm.features, trials)


def on_books(data):
    gates, shares = Gates("book"), []
    unfamiliar = [*sorted(data.glob("queue/*.tape.gz")), *data.glob("tapes/bybit-*.tape.gz")]
    for tape in [*sorted(data.glob("tapes/binance-*.tape.gz")), *unfamiliar]:
        vectors = book_vectors(Job([tape]), gates.model.contract.features, 1.0)
        for symbol in np.unique(vectors.symbol):
            scores = gates.scores(vectors.features[vectors.symbol == symbol])["flow"]
            scales = scales_of(scores, gates.starts["flow"], Rule())
            parts = (scales[:60] == 0, scales == 0, scales == 0.5)
            shares.append((tape.name, symbol, len(scales), *(f"{part.mean():.1%}" for part in parts)))
    print_table(("tape", "symbol", "scores", "blocked, first 60", "blocked", "halved"), shares, 2)
    with TemporaryDirectory() as folder:
        for tape in [*sorted(data.glob("tapes/binance-*2024*.tape.gz")), *unfamiliar[:2]]:
            book_trials(gates, tape, Path(folder, "shocked.tape"))
    gates.print_alarms()


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    for part in sys.argv[2:] or ("bars", "book"):
        {"bars": on_bars, "book": on_books}[part](Path(sys.argv[1]))
