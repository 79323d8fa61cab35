"""Scoring and calibrating classifiers. Probabilities are [rows, classes], and labels are class numbers."""

import numpy as np

from tickpaper.arrays import Array
from tickpaper.serving.contract import Metrics

LEAST_PROBABILITY = 1e-12
CALIBRATION_BINS = 10
TEMPERATURES = (0.05, 100.0)


def class_shares(labels: Array, classes: int) -> Array:
    """The class prior. Each class gets one more count, so that none is held impossible."""
    counts = np.bincount(labels, minlength=classes) + 1
    return np.asarray(counts / counts.sum())


def log_loss(probabilities: Array, labels: Array) -> float:
    given = probabilities[np.arange(len(labels)), labels].astype(np.float64)
    return float(-np.log(np.maximum(given, LEAST_PROBABILITY)).mean())


def calibration_error(probabilities: Array, labels: Array) -> float:
    """The gap between the top class's probability and how often it is right, over ten equal bins."""
    confidence, right = probabilities.max(axis=1), probabilities.argmax(axis=1) == labels
    bins = np.minimum((confidence * CALIBRATION_BINS).astype(int), CALIBRATION_BINS - 1)
    return float(np.abs(np.bincount(bins, confidence - right)).sum() / len(labels))


def classification_metrics(probabilities: Array, labels: Array) -> Metrics:
    """One row of probabilities, such as the class prior, stands for every row."""
    classes = probabilities.shape[-1]
    probabilities = np.broadcast_to(probabilities, (len(labels), classes))
    chosen = probabilities.argmax(axis=1)
    hits = np.bincount(labels[chosen == labels], minlength=classes)
    mentions = np.bincount(labels, minlength=classes) + np.bincount(chosen, minlength=classes)
    return {
        "log_loss": log_loss(probabilities, labels),
        "accuracy": float(hits.sum() / len(labels)),
        "macro_f1": float((2 * hits[mentions > 0] / mentions[mentions > 0]).mean()),
        "calibration_error": calibration_error(probabilities, labels),
    }


def fit_temperature(logits: Array, labels: Array) -> float:
    """The T for which softmax(logits / T) has the least log loss. Fit it on validation rows."""
    from scipy.optimize import minimize_scalar
    from scipy.special import softmax

    def loss(log_temperature: float) -> float:
        return log_loss(softmax(logits.astype(np.float64) / np.exp(log_temperature), axis=1), labels)

    return float(np.exp(minimize_scalar(loss, bounds=np.log(TEMPERATURES), method="bounded").x))
