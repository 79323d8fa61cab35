"""A book classifier's scores, beside what the class prior and the best level's imbalance would give."""

import numpy as np
from msgspec import Struct

from tickpaper import Array
from tickpaper.datasets import CLASSES
from tickpaper.serving import Metrics, Scores
from tickpaper.training import class_shares, classification_metrics

BINS = 8
PRIOR_ROWS = 100  # each bin starts with this many rows' worth of the prior: neighbouring labels overlap


class Baselines(Struct, frozen=True):
    """What the training rows taught without a network. It is the contract's `extras`."""

    threshold_bps: float
    class_prior: list[float]
    by_imbalance: list[list[float]]


def _bins(imbalance: Array) -> Array:
    return np.asarray(np.minimum((imbalance + 1) / 2 * BINS, BINS - 1), int)


def shares_by_bin(bins: Array, labels: Array, prior: Array) -> Array:
    """[bin, class]"""
    counts = np.tile(prior * PRIOR_ROWS, (BINS, 1))
    np.add.at(counts, (bins, labels), 1)
    return np.asarray(counts / counts.sum(axis=1, keepdims=True))


def fit_baselines(threshold_bps: float, imbalance: Array, labels: Array) -> Baselines:
    prior = class_shares(labels, len(CLASSES))
    return Baselines(threshold_bps, prior.tolist(), shares_by_bin(_bins(imbalance), labels, prior).tolist())


def directions(probabilities: Array, min_confidence: float) -> Array:
    """What the strategy would signal: -1, 1, or 0 for nothing."""
    sell, hold, buy = probabilities.T
    return np.where(np.maximum(sell, buy) > np.maximum(hold, min_confidence), np.sign(buy - sell), 0).astype(
        int
    )


def trading_metrics(signals: Array, moves_bps: Array) -> Metrics:
    earned_bps = (signals * moves_bps)[signals != 0]
    return {
        "signal_share": len(earned_bps) / len(signals),
        "gross_bps_per_signal": float(earned_bps.mean()) if len(earned_bps) else None,
    }


def score(
    probabilities: Array,
    labels: Array,
    moves_bps: Array,
    imbalance: Array,
    baselines: Baselines,
    min_confidence: float,
) -> Scores:
    def metrics(predicted: Array) -> Metrics:
        predicted = np.broadcast_to(predicted, probabilities.shape)
        signals = directions(predicted, min_confidence)
        return classification_metrics(predicted, labels) | trading_metrics(signals, moves_bps)

    others = {
        "class_prior": np.array(baselines.class_prior),
        "imbalance": np.array(baselines.by_imbalance)[_bins(imbalance)],
    }
    return Scores(
        metrics(probabilities), {name: metrics(given) for name, given in others.items()}, len(labels)
    )
