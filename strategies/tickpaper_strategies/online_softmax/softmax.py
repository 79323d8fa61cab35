"""Softmax regression, trained one row at a time with Adam."""

import math
from typing import Any

import numpy as np

from tickpaper import FEATURE_NAMES, Array, kernel

SELL, HOLD, BUY = range(3)
CLASSES = 3
MAX_INPUTS = len(FEATURE_NAMES)
BIAS = MAX_INPUTS  # the last column of each class's weights
BETA_1, BETA_2, EPSILON = 0.9, 0.999, 1e-8

_SHAPE = (CLASSES, MAX_INPUTS + 1)
MODEL = np.dtype(
    [
        ("inputs", "i8"),
        ("learning_rate", "f8"),
        ("l2", "f8"),
        ("updates", "i8"),
        ("adam_steps", "i8"),  # apart from `updates`, since imported weights come without their moments
        ("weights", "f8", _SHAPE),
        ("first_moment", "f8", _SHAPE),
        ("second_moment", "f8", _SHAPE),
    ]
)


@kernel
def predict(model: Any, vector: Array) -> tuple[float, float, float]:
    sell, hold, buy = model.weights[SELL, BIAS], model.weights[HOLD, BIAS], model.weights[BUY, BIAS]
    for column in range(model.inputs):
        sell += model.weights[SELL, column] * vector[column]
        hold += model.weights[HOLD, column] * vector[column]
        buy += model.weights[BUY, column] * vector[column]
    top = max(sell, hold, buy)
    sell, hold, buy = math.exp(sell - top), math.exp(hold - top), math.exp(buy - top)
    total = sell + hold + buy
    return sell / total, hold / total, buy / total


@kernel
def learn(model: Any, vector: Array, label: int) -> None:
    """One Adam step on the cross-entropy. L2 applies to the weights, not to the bias."""
    probabilities = predict(model, vector)
    model.updates += 1
    model.adam_steps += 1
    step_size = model.learning_rate / (1 - BETA_1 ** float(model.adam_steps))
    second_scale = 1 / (1 - BETA_2 ** float(model.adam_steps))
    for row in range(CLASSES):
        error = probabilities[row] - (1.0 if row == label else 0.0)
        for index in range(model.inputs + 1):
            column = index if index < model.inputs else BIAS
            gradient = error
            if column != BIAS:
                gradient = error * vector[column] + model.l2 * model.weights[row, column]
            first = BETA_1 * model.first_moment[row, column] + (1 - BETA_1) * gradient
            second = BETA_2 * model.second_moment[row, column] + (1 - BETA_2) * gradient * gradient
            model.first_moment[row, column], model.second_moment[row, column] = first, second
            model.weights[row, column] -= step_size * first / (math.sqrt(second * second_scale) + EPSILON)
