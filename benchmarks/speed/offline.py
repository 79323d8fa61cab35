"""Replay, features and learning, in CPU time. Start-up and compilation are left out on every side."""

import itertools
import json
import shutil
import subprocess
from decimal import Decimal
from pathlib import Path
from time import process_time

import goals
import numba
import numpy as np
import rules
from tapes import BYBIT_INSTRUMENTS, INSTRUMENTS, REAL_TAPE, loop_tape

from tickpaper import bind, events
from tickpaper.broker.orders import Order
from tickpaper.bybit.instruments import read_catalogue
from tickpaper.config.load import TRIAL_INSTRUMENT, build_config
from tickpaper.data.candles import read_candles
from tickpaper.data.decoded_cache import cache_folder
from tickpaper.data.inputs import Inputs
from tickpaper.engine.engine import Engine
from tickpaper.errors import ignore
from tickpaper.market.normaliser import NORMALISER, normalise
from tickpaper.plugins.loading import PluginLoader
from tickpaper.replay.replay import replay
from tickpaper_strategies.online_softmax import OnlineSoftmax, softmax

PEERS = Path(__file__).parents[1] / "peers"
RULES = Path(rules.__file__).absolute()
# A balance that no loss halts, since a halted account would have less to do.
LEARNER = {"strategies": {"online": {"kind": "online_softmax", "balance": 1e7}}}
_folders = itertools.count()


def peer(python, name, argument):
    command = [python, PEERS / "offline.py", name, str(argument)]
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
        Inputs([tape], print), config, scratch / str(next(_folders)), ignore, options.data / INSTRUMENTS
    )


def own(name):
    return {"strategies": {"own": {"kind": f"{RULES}:{name}", "balance": 1e7}}}


def replay_beside_peers(options, scratch):
    short, long = scratch / "short.tape.gz", scratch / "long.tape.gz"
    loop_tape(options.data / REAL_TAPE, short, 1)
    frames = loop_tape(options.data / REAL_TAPE, long, options.frames)

    def first_replay():
        shutil.rmtree(cache_folder(), ignore_errors=True)
        return replay_tape(long, LEARNER, options, scratch)

    print(f"{frames:,} frames, {first_replay().accounts[0].fills:,} fills; per frame:")
    ours = cpu_seconds(first_replay)
    show("tickpaper, first replay: decode, cache, learner, fills, journal", ours, frames)
    hft = peer(options.peers_python, "hftbacktest", long)
    theirs = hft["load"] + hft["read_the_top"][0]
    show("hftbacktest: convert, and read the top of the book", theirs, frames, ours)
    show("NautilusTrader: the same", sum(peer(options.peers_python, "nautilus", long).values()), frames, ours)
    micro = 1e6 / frames
    goals.note(
        "A first replay of a tape",
        ours * micro,
        "µs a frame",
        "hftbacktest",
        theirs * micro,
        theirs * micro / 2,
    )

    def again(document):
        fills = replay_tape(long, document, options, scratch).accounts[0].fills
        return cpu_seconds(replay_tape, long, document, options, scratch, repeats=3) * micro, fills

    for work, rule, name, share in (
        ("a 10-quote ladder", "Ladder", "ladder", 1),
        ("a bar strategy", "MinuteCross", "minute_cross", 0.5),
    ):
        (ours, fills), (theirs, their_fills) = again(own(rule)), hft[name]
        print(f"{work}: {fills:,} fills, and {their_fills:,} in hftbacktest")
        goals.note(
            f"A tape again, {work}", ours, "µs a frame", "hftbacktest", theirs * micro, share * theirs * micro
        )
    goals.note("A tape again, the online learner", again(LEARNER)[0], "µs a frame", goal=2)
    goals.note("A tape again, `hold`", again({"strategies": {"hold": {"kind": "hold"}}})[0], "µs a frame")


def candles_beside_peers(options, scratch):
    path = options.data / "candles/BTCUSDT-1m.parquet"
    theirs = peer(options.candle_peers_python, "candle_peers", path)
    bars = read_candles([path], print)[0].bars

    def seconds(rule, path=path):
        config = build_config(own(rule), scratch / "config.toml")

        def run():
            inputs, folder = Inputs([path], print), scratch / str(next(_folders))
            return replay(inputs, config, folder, ignore, options.data / BYBIT_INSTRUMENTS)

        print(f"{rule}: {run().accounts[0].fills:,} fills")
        return cpu_seconds(run, repeats=3)

    print(", ".join(f"{name}: {trades:,} trades" for name, (_, trades) in theirs.items()))
    table_s, micro, (event_s, _) = seconds("CrossTable"), 1e6 / len(bars), theirs["backtesting.py"]
    goals.note("A 50/200 cross as a `TableStrategy`", table_s, "s", "backtesting.py", event_s, event_s / 2)
    goals.note("The same", table_s, "s", "vectorbt", theirs["vectorbt"][0])
    hook_s = seconds("CrossHook")
    goals.note("The same as a per-bar hook", hook_s * micro, "µs a bar", "backtesting.py", event_s * micro)

    def hook_alone(windows):
        strategy = rules.CrossHook(None, TRIAL_INSTRUMENT)
        for window in windows:
            strategy.on_bar(None, window)

    others_s = cpu_seconds(hook_alone, [bars[end - 201 : end] for end in range(201, len(bars))])
    others_s += cpu_seconds(read_candles, [path], print)
    goals.note("The engine's part of that, journal included", (hook_s - others_s) * micro, "µs a bar", goal=2)
    hourly = path.with_name("BTCUSDT-1h.parquet")
    event_s, _ = peer(options.candle_peers_python, "candle_peers", hourly)["backtesting.py"]
    table_s = seconds("HourlyCrossTable", hourly)
    goals.note("The `TableStrategy` on five years of hourly candles", table_s, "s", "backtesting.py", event_s)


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
    show("River", peer(options.peers_python, "river", rows)["run"], rows, ours)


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
