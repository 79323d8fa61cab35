"""Paper fills against real orders' true fills, for each queue model.

usage: fill_fidelity.py DATA [--peers PYTHON]

DATA/queue holds NAME.tape.gz and NAME.orders.csv. PYTHON is an interpreter that has hftbacktest.

Each real order is taken out of the books that its paper twin meets. Choose settings on the first halves only.
"""

import argparse
import json
from collections import Counter, defaultdict
from pathlib import Path
from subprocess import PIPE, Popen

import numpy as np

from tickpaper import events
from tickpaper.broker.queue import QUEUE_MODELS
from tickpaper.commands.terminal import warn
from tickpaper.data.inputs import Inputs
from tickpaper.data.orders import RealOrder, read_orders
from tickpaper.replay import shadow
from tickpaper.replay.own_orders import strangers, unpack, without


def market_rows(tape: list[events.Event]) -> list[tuple[int, bool, str, float, float]]:
    """One symbol's events for hftbacktest: time_ns, whether it is a trade, side, price and size."""
    rows = []
    for event in tape:
        if isinstance(event, events.BookUpdate):
            # Removals go first, so that the book is never crossed half-way through a message.
            for (side, price), size in sorted(unpack(event)[1].items(), key=lambda change: change[1] > 0):
                rows.append((event.time_ns, False, side, price, size))
        elif isinstance(event, events.Trades):
            for trade in event.prints():
                side = "buy" if trade.size > 0 else "sell"
                rows.append((event.time_ns, True, side, trade.price, abs(trade.size)))
    return rows


def hftbacktest_fills(peer: Popen, tape: list[events.Event], orders: list[RealOrder], tick: float) -> dict:
    blind = [
        (order.placed_ns, order.cancel_ns, order.side, float(order.price), float(order.qty))
        for order in orders
    ]
    print(json.dumps({"rows": market_rows(tape), "orders": blind, "tick": tick}), file=peer.stdin, flush=True)
    return json.loads(peer.stdout.readline())


def report(path: Path, peer: Popen | None) -> None:
    name, orders = path.name.removesuffix(".orders.csv"), read_orders(path, print).orders
    inputs = Inputs([path.with_name(f"{name}.tape.gz")], warn)
    tape, (symbol,) = list(inputs.events()), inputs.symbols
    tick = float(np.diff(sorted({order.price for order in orders})).min())
    middle_ns = sorted(order.placed_ns for order in orders)[len(orders) // 2]
    verdicts = defaultdict(Counter)
    for group in strangers(orders):
        fair = list(without(tape, symbol, group))
        fills = {model: shadow.shadow_fills(fair, symbol, group, model, warn) for model in QUEUE_MODELS}
        if peer:
            fills |= hftbacktest_fills(peer, fair, group, tick)
        for model, times in fills.items():
            for order, time_ns in zip(group, times, strict=True):
                half = "first" if order.placed_ns < middle_ns else "second"
                verdicts[half, model][shadow.judge(order.first_fill_ns, time_ns)] += 1
    for (half, model), count in sorted(verdicts.items()):
        kind, harsh = count["false"] + count["early"], count["late"] + count["missed"]
        cells = [name, half, count.total(), model, f"{(kind + harsh) / count.total():.1%}", kind, harsh]
        print("|", " | ".join(map(str, cells)), "|", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--peers")
    options = parser.parse_args()
    script = Path(__file__).with_name("peers") / "queue_fills.py"
    peer = Popen([options.peers, script], stdin=PIPE, stdout=PIPE, text=True) if options.peers else None
    print("| Set | Half | Orders | Model | Wrong | Too kind | Too harsh |\n|---|---|---|---|---|---|---|")
    for path in sorted(options.data.glob("queue/*.orders.csv")):
        report(path, peer)
