"""What a model file says about itself, beyond the common contract.

The graph takes `window` [rows, bars, features], `setup` [rows] and `voting` [rows, supports], which is 1
for each support that takes part. It gives `probabilities` [rows, classes] and `attention` [rows, supports].
"""

from pathlib import Path
from typing import Literal

import numpy as np
from msgspec import Struct

from tickpaper import Array, InputError
from tickpaper.bars import BAR_FEATURE_NAMES, BAR_FEATURE_VERSION, INTERVALS_NS, warm_up
from tickpaper.serving import Contract, Model
from tickpaper_strategies.matching_network.patterns import CLASSES, SETUP_BARS

KIND = "matching_network"
DESIGN_FORMAT = 1
STARTER = Path(__file__).with_name("starter-15m.onnx")
MOST_SUPPORTS = 1000

Embedding = Literal["mlp", "conv_lstm"]
Head = Literal["matching", "prototype"]


class View(Struct, frozen=True):
    """What the network is shown of a chart, and how far ahead its labels look."""

    features: tuple[str, ...]
    window: int  # bars of features
    horizon_bars: int

    @property
    def warm_up(self) -> int:
        return max(warm_up(self.features), SETUP_BARS) + self.window - 1


class Shape(Struct, frozen=True):
    embedding: Embedding = "mlp"
    width: int = 32
    context_steps: int = 3  # 0 turns full context embeddings off
    head: Head = "matching"
    dropout: float = 0.0


class Support(Struct, frozen=True, array_like=True):
    label: int
    name: str  # its symbol, and when its bar opened


class Design(Struct, frozen=True, kw_only=True):
    format: int = DESIGN_FORMAT
    window: int
    horizon_bars: int
    shape: Shape
    shares: tuple[float, ...]  # of each class within its setup, in training
    trust: tuple[float, ...]  # by setup: the weight of the vote against those shares
    supports: tuple[Support, ...]


def read_design(model: Model) -> tuple[Contract, Design, View]:
    contract = model.require(
        KIND, feature_version=BAR_FEATURE_VERSION, known_features=BAR_FEATURE_NAMES, classes=CLASSES
    )
    if (found := contract.extras.get("format", DESIGN_FORMAT)) != DESIGN_FORMAT:
        raise InputError(f"{model.name} is of format {found}, not {DESIGN_FORMAT}; upgrade tickpaper")
    design = model.extras(Design)
    shapes = [port.shape[1:] for port in model.inputs]
    wanted = [(design.window, len(contract.features)), (), (len(design.supports),)]
    if shapes != wanted or contract.interval not in INTERVALS_NS:
        raise InputError(f"{model.name} has a graph that its contract does not describe; train it again")
    return contract, design, View(contract.features, design.window, design.horizon_bars)


def entropy(attention: Array) -> Array:
    """In nats, along the last axis."""
    return np.asarray(-(attention * np.log(attention + np.float32(1e-30))).sum(axis=-1))
