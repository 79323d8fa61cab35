"""A user's labelled bars as the supports of a trained network. Imports torch."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from msgspec import structs

from tickpaper import InputError
from tickpaper.datasets import LabelledBar
from tickpaper.training import Job
from tickpaper_strategies.matching_network.design import MOST_SUPPORTS, Design, Support
from tickpaper_strategies.matching_network.examples import Examples
from tickpaper_strategies.matching_network.graph import restore, to_graph
from tickpaper_strategies.matching_network.patterns import CLASSES, SETUP_OF, SETUPS

_SPELLINGS = {name.replace("_", ""): label for label, name in enumerate(CLASSES)}
_SPELLINGS |= {name.removeprefix("trend"): label for name, label in _SPELLINGS.items()}


def _label(bar: LabelledBar) -> int:
    label = _SPELLINGS.get(re.sub(r"[\W_]", "", bar.label.lower()))
    if label is None:
        raise InputError(f"{bar.place}: {bar.label[:40]!r} is not a pattern; use one of {', '.join(CLASSES)}")
    return label


def _row(bar: LabelledBar, seen: Examples) -> int:
    if not bar.symbol and len(seen.symbols) > 1:
        raise InputError(
            f"{bar.place}: no symbol, and the candles are of {', '.join(seen.symbols)}; name one"
        )
    symbol = bar.symbol or seen.symbols[0]
    if symbol not in seen.symbols:
        raise InputError(
            f"{bar.place}: there are no candles of {symbol[:40]}, only of {', '.join(seen.symbols)}"
        )
    rows = seen.rows
    holds = (rows["open_ns"] <= bar.time_ns) & (bar.time_ns < rows["time_ns"])
    found = np.flatnonzero(holds & (rows["symbol"] == seen.symbols.index(symbol)))
    if not len(found):
        raise InputError(
            f"{bar.place}: {symbol} needs a bar at that time, and {seen.view.warm_up - 1} before it"
        )
    return int(found[0])


def find_examples(labelled: Sequence[LabelledBar], seen: Examples, job: Job) -> Examples:
    """The user's label stands, and so does their direction, whatever the rule makes of the bar."""
    if len(labelled) > MOST_SUPPORTS:
        raise InputError(f"{len(labelled):,} examples are more than the limit of {MOST_SUPPORTS:,}")
    by_row: dict[int, LabelledBar] = {}
    for bar in labelled:
        first = by_row.setdefault(_row(bar, seen), bar)
        if _label(bar) != _label(first):
            raise InputError(f"{bar.place}: this bar is labelled {first.label} at {first.place}; delete one")
    bars = [by_row[row] for row in sorted(by_row)]
    examples = seen[np.array(sorted(by_row))]
    rows = examples.rows
    rows["label"] = [_label(bar) for bar in bars]
    rows["direction"] = [bar.direction or ruled for bar, ruled in zip(bars, rows["direction"], strict=True)]
    if len(odd := np.flatnonzero(SETUP_OF[rows["label"]] != rows["setup"])):
        job.warn(
            f"{len(odd)} example(s) do not show the setup of their pattern, such as {bars[odd[0]].place}, "
            f"a {SETUPS[rows['setup'][odd[0]]]} bar. They are kept; check that times are UTC"
        )
    return examples


def encode(path: Path, design: Design, examples: Examples, add: bool) -> tuple[bytes, Design]:
    """A pattern keeps the model's own supports if no example is of it, or with `add`."""
    torch.set_num_threads(1)
    detector, embedded = restore(path, design.shape, examples.view)
    labels = examples.rows["label"].tolist()
    kept = [at for at, support in enumerate(design.supports) if add or support.label not in labels]
    supports = [*(design.supports[at] for at in kept), *map(Support, labels, examples.names())]
    if len(supports) > MOST_SUPPORTS:
        raise InputError(f"the model would have {len(supports):,} supports; the limit is {MOST_SUPPORTS:,}")
    order = np.random.default_rng(0).permutation(len(supports)).tolist()
    # The fitted trust was earned by the old supports. Episodes trained the vote at a weight of 1.
    changed = set(SETUP_OF[labels].tolist())
    design = structs.replace(
        design,
        supports=tuple(supports[at] for at in order),
        trust=tuple(1.0 if setup in changed else trust for setup, trust in enumerate(design.trust)),
    )
    detector.adopt(torch.cat([embedded[kept], detector.embed(examples)])[order], design)
    return to_graph(detector, examples.followed_by(examples)), design
