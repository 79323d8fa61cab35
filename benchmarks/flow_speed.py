"""The cost of one log p, served and in eager torch, and what the gate adds to a book replay.

    python benchmarks/flow_speed.py DATA_FOLDER

Each figure is the least CPU time of several runs, on one thread.
"""

import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import torch

from tickpaper.config.load import load_config
from tickpaper.data.inputs import Inputs
from tickpaper.replay.replay import replay
from tickpaper.serving import load_model
from tickpaper_strategies.flow.fields import ResidualField
from tickpaper_strategies.flow.flow import Flow
from tickpaper_strategies.flow.gate import STARTERS

LARGE_STEPS = 50
LEARNER = '[feed]\nsymbols = ["BTCUSDT"]\n[strategies.online]\nkind = "online_softmax"\n'
GATE = 'gates = ["familiar"]\n[gates.familiar]\nkind = "flow_likelihood"\n'


def seconds(work, calls=1, runs=5):
    def once():
        start = time.process_time()
        for _ in range(calls):
            work()
        return (time.process_time() - start) / calls

    return min(once() for _ in range(runs))


def large_log_density(flow, x):
    """The work of the chapter's configuration: 50 RK4 steps, and one Hutchinson probe for each."""
    with torch.no_grad():
        flow.decode(x)
    for t in torch.linspace(1, 0, LARGE_STEPS):
        z = x.clone().requires_grad_()
        torch.autograd.grad(flow.field(t, z, None), z, torch.randn_like(z), create_graph=True)


def replay_seconds(data, config_text):
    tape, instruments = (
        data / "tapes/binance-btcusdt-2023-04-04.tape.gz",
        data / "tapes/instruments-other-venues.json",
    )
    outcomes = []

    def run():
        with TemporaryDirectory() as scratch:
            (config := Path(scratch, "config.toml")).write_text(config_text)
            inputs, quiet = Inputs([tape], print), lambda message: None
            outcomes.append(replay(inputs, load_config(config), Path(scratch, "state"), quiet, instruments))

    return seconds(run), outcomes[0]


def main(data):
    torch.set_num_threads(1)
    large = Flow(ResidualField(9, 128, 3), None)
    large.how = LARGE_STEPS
    eager = seconds(lambda: large_log_density(large, torch.randn(1, 9)))
    print(f"eager torch, {sum(p.numel() for p in large.parameters()):,} parameters: {eager * 1e3:.0f} ms")
    for source, path in STARTERS.items():
        served = seconds(load_model(path).bind().run, 1000)
        print(f"served, {source}: {served * 1e3:.3f} ms, {eager / served:,.0f} times faster")

    # No order is sent, so that the gate's cost is not offset by the orders that it saves.
    watching = LEARNER + "min_edge_bps = 10000\n"
    (plain, outcome), (gated, _) = replay_seconds(data, watching), replay_seconds(data, watching + GATE)
    market_s = (outcome.last_ns - outcome.first_ns) / 1e9
    print(f"replay of {outcome.events:,} events over {market_s:.0f} s: {plain * 1e3:.0f} ms")
    added_ms = (gated - plain) / market_s * 1e3
    print(f"with the gate: {gated * 1e3:.0f} ms, {gated / plain:.2f} times, {added_ms:.2f} ms more a second")


if __name__ == "__main__":
    main(Path(sys.argv[1])) if len(sys.argv) == 2 else sys.exit(__doc__)
