"""The conditional flow as it is served: densities, quantiles, moments and draws of the next log return."""

from typing import Annotated

import numpy as np
from msgspec import Meta, Struct

from tickpaper import Array
from tickpaper.serving import Contract, Model
from tickpaper_strategies.flow.conditions import CONDITION_NAMES, CONDITIONS_VERSION
from tickpaper_strategies.flow.scoring import run_blocks

KIND = "flow_trader"
Points = Annotated[list[float], Meta(min_length=2)]


class TraderExtras(Struct, frozen=True):
    """Points of the base. A flow in one dimension keeps their order, so it maps quantiles to quantiles."""

    degrees: float | None
    nodes: Points  # with `weights`, a quadrature rule
    weights: Points
    interval_90: tuple[float, float]


def trader_contract(model: Model) -> Contract:
    return model.require(KIND, feature_version=CONDITIONS_VERSION, known_features=CONDITION_NAMES)


def moments(returns: Array, weights: Array) -> tuple[Array, Array]:
    """The mean and variance of the price's simple return, from the log returns at the nodes.

    The cap keeps a far node from deciding both: under Student-t tails, exp has no finite mean.
    """
    simple = np.expm1(np.minimum(returns, 1.0, dtype=float))
    mean = simple @ weights
    return mean, (simple * simple) @ weights - mean * mean


def log_density(model: Model, conditions: Array, returns: Array) -> Array:
    return run_blocks(model, "log_density", conditions, returns, np.zeros(len(returns)))


def decode(model: Model, conditions: Array, noise: Array) -> Array:
    """The log return that each row's point of the base flows to."""
    return run_blocks(model, "drawn_return", conditions, np.zeros(len(noise)), noise)


def decode_points(model: Model, conditions: Array, points: list[float]) -> Array:
    """A column for each point."""
    return np.column_stack([decode(model, conditions, np.full(len(conditions), point)) for point in points])
