"""The default online learner on each real tape, beside the class prior. usage: online_learner.py DATA"""

import sys
import tempfile
from pathlib import Path

from tickpaper.config.load import build_config
from tickpaper.data.inputs import Inputs
from tickpaper.replay.learned import read_learned
from tickpaper.replay.replay import replay

tapes = Path(sys.argv[1], "tapes")
print(
    "| Tape | Labels | Log loss | Prior's | Move after a signal, bps | Fills | Fees | Net PnL |\n"
    + "|---" * 8
    + "|"
)
for tape in sorted(tapes.glob("binance-*.tape.gz")):
    with tempfile.TemporaryDirectory() as scratch:
        config = build_config(
            {"strategies": {"online": {"kind": "online_softmax"}}}, Path(scratch, "config.toml")
        )
        state = Path(scratch, "state")
        (account,) = replay(
            Inputs([tape], print), config, state, print, tapes / "instruments-other-venues.json"
        ).accounts
        (learner,) = read_learned(state, "online").by_symbol.values()
    health = learner.health()
    scores = "{log_loss:.3f} | {prior_log_loss:.3f} | {edge_bps:.2f}".format_map(health)
    money = f"{account.fills} | {account.fees:.2f} | {account.net_pnl:.2f}"
    print(f"| {tape.name.removesuffix('.tape.gz')} | {health['updates']:.0f} | {scores} | {money} |")
