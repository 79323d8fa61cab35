"""Replay, features and learning, in CPU time. Start-up and compilation are left out on every side."""

import itertools
import json
import subprocess
from decimal import Decimal
from pathlib import Path
from time import process_time

import numba
import numpy as np
from tapes import INSTRUMENTS, REAL_TAPE, loop_tape

from tickpaper import bind, events
from tickpaper.broker.orders import Order
from tickpaper.bybit.instruments import read_catalogue
from tickpaper.config.load import TRIAL_INSTRUMENT, build_config
from tickpaper.data.inputs import Inputs
from tickpaper.engine.engine import Engine
from tickpaper.market.book import empty_levels
from tickpaper.market.normaliser import NORMALISER, normalise
from tickpaper.market.pipeline import PIPELINE, process_book, process_trades
from tickpaper.plugins.loading import PluginLoader
from tickpaper.replay.replay import replay
from tickpaper_strategies.online_softmax import OnlineSoftmax, softmax

PEERS = Path(__file__).parents[1] / "peers"
# A balance that no loss halts, since a halted account would have less to do.
LEARNER = {"strategies": {"online": {"kind": "online_softmax", "balance": 1e7}}}
_folders = itertools.count()


def peer(options, name, argument):
    command = [options.peers_python, PEERS / "offline.py", name, str(argument)]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(f"{name} failed:\n{done.stderr}")
    return json.loads(done.stdout.splitlines()[-1])


def cpu_seconds(work, *arguments, repeats=2):
    times = []
    for _ in range(repeats):
        started = process_time()
        work(*arguments)
        times.append(process_time() - started)
    return min(times)


def show(label, seconds, count, ours=None):
    ratio = f"  tickpaper is {seconds / ours:.2f} times as fast" if ours else ""
    print(f"{label:64} {seconds / count * 1e6:7.3f} µs{ratio}", flush=True)


def replay_tape(tape, document, options, scratch):
    config = build_config(document, scratch / "config.toml")
    return replay(
        Inputs([tape], print), config, scratch / str(next(_folders)), print, options.data / INSTRUMENTS
    )


@numba.njit
def kernels_over_block(pipeline, levels, block, ends, times_ns, is_book):
    start = 0
    for index, end in enumerate(ends):
        if is_book[index]:
            process_book(pipeline, levels, block[start:end])
        else:
            process_trades(pipeline, times_ns[index], block[start:end])
        start = end


def replay_beside_peers(options, scratch):
    short, long = scratch / "short.tape.gz", scratch / "long.tape.gz"
    loop_tape(options.data / REAL_TAPE, short, 1)
    frames = loop_tape(options.data / REAL_TAPE, long, options.frames)
    fills = replay_tape(long, LEARNER, options, scratch).accounts[0].fills
    print(f"{frames:,} frames, {fills:,} fills; per frame:")
    ours = cpu_seconds(replay_tape, long, LEARNER, options, scratch)
    show("tickpaper replay: decode, book, features, learner, fills, journal", ours, frames)
    hft = peer(options, "hftbacktest", long)
    show("hftbacktest: convert and run", hft["load"] + hft["run"], frames, ours)
    show("NautilusTrader: load and run", sum(peer(options, "nautilus", long).values()), frames, ours)

    decoded = list(Inputs([long], print).events())
    block = np.frombuffer(b"".join(event.message for event in decoded), np.uint8)
    ends = np.cumsum([len(event.message) for event in decoded])
    times_ns = np.array([event.time_ns for event in decoded])
    is_book = np.array([type(event) is events.BookUpdate for event in decoded])
    ours = cpu_seconds(
        lambda: kernels_over_block(np.zeros(1, PIPELINE), empty_levels(), block, ends, times_ns, is_book),
        repeats=4,
    )
    show("tickpaper kernels over decoded data: book, features, normaliser", ours, frames)
    show("hftbacktest: run over converted data", hft["run"], frames, ours)


@numba.njit
def one_row(normaliser, learner, raw, scaled, label):
    normalise(normaliser[0], raw, scaled)
    predicted = softmax.predict(learner[0].model, scaled)
    softmax.learn(learner[0].model, scaled, label)
    return predicted


def learner_beside_river(options, scratch, rows=100_000):
    draw = np.random.default_rng(options.seed)
    data = list(zip(draw.normal(size=(rows, 13)), draw.integers(3, size=rows).tolist(), strict=True))
    normaliser, scaled = np.zeros(1, NORMALISER), np.zeros(13)
    learner = OnlineSoftmax(OnlineSoftmax.Params(), TRIAL_INSTRUMENT).state.learner
    call = bind(one_row, normaliser, learner, scaled, scaled, 0)

    def each_row():
        for raw, label in data:
            call(normaliser, learner, raw, scaled, label)

    ours = cpu_seconds(each_row, repeats=3)
    show("tickpaper: normalise, predict and learn, a Python call per row", ours, rows)
    show("River", peer(options, "river", rows)["run"], rows, ours)


def resting_orders(options, scratch):
    tape = scratch / "long.tape.gz"
    frames = loop_tape(options.data / REAL_TAPE, tape, options.frames // 5)
    contract = read_catalogue(options.data / INSTRUMENTS).require("BTCUSDT")
    idle = {"kind": "hold", "exposure": 0.0, "balance": 1e7}

    def run(order_count, idle_accounts=0, distance=0):
        """Every 300 frames, those that filled are replaced, a dollar apart on both sides of the mid."""
        strategies = {"maker": idle} | {f"idle{n}": idle for n in range(idle_accounts)}
        engine = Engine(PluginLoader(scratch))
        engine.handle(events.Instruments(0, (contract,)))
        document = {"strategies": LEARNER["strategies"] | strategies}
        engine.handle(events.Configure(0, build_config(document, scratch / "config.toml").settings))
        for count, event in enumerate(Inputs([tape], print).events()):
            engine.handle(event)
            if count % 300 == 0:
                engine.rows.clear()
                trader = engine.runners["maker"].traders["BTCUSDT"]
                trader.executor.work = lambda: None  # these orders are not its business
                taken = {order.price for order in trader.exchange.by_id.values()}
                mid = round(trader.market.mid)
                free = ((s, Decimal(mid - s * (distance + step))) for step in range(1, 500) for s in (1, -1))
                for side, price in itertools.islice(
                    (f for f in free if f[1] not in taken), order_count - len(taken)
                ):
                    trader.exchange.submit(Order(side, Decimal("0.01"), price, "PostOnly"))
        return sum(engine.runners["maker"].account.state.fills.values())

    print(f"{frames:,} frames; {run(100):,} maker fills at the touch; per frame:")
    none = cpu_seconds(run, 0, repeats=3)
    show("no resting orders", none, frames)
    for where, distance in (("1% from the mid, unfilled", 600), ("at the touch, filled and replaced", 0)):
        busy = cpu_seconds(run, 100, 0, distance, repeats=3)
        show(f"100 resting orders {where}: {busy / none:.2f} times as long", busy, frames)
    show("each idle account adds", (cpu_seconds(run, 0, 20, repeats=3) - none) / 20, frames)
