"""Paper fills against real orders' true fills, for each queue model. usage: fill_fidelity.py DATA"""

import sys
from pathlib import Path

from tickpaper.broker.queue import QUEUE_MODELS
from tickpaper.data.inputs import Inputs
from tickpaper.replay import shadow

print("| Set | Orders | Model | Wrong | False | Early | Late | Missed |\n|---|---|---|---|---|---|---|---|")
for path in sorted(Path(sys.argv[1], "queue").glob("*.orders.csv")):
    name, orders = path.name.removesuffix(".orders.csv"), shadow.read_orders(path)[2]
    inputs = Inputs([path.with_name(f"{name}.tape.gz")], print)
    for model in QUEUE_MODELS:
        verdicts = shadow.score(
            orders, shadow.shadow_fills(inputs.events(), *inputs.symbols, orders, model, print)
        )
        cells = [name, len(orders), model, f"{1 - verdicts['right'] / len(orders):.1%}"]
        print("|", " | ".join(map(str, cells + [verdicts[kind] for kind in shadow.WRONG])), "|")
