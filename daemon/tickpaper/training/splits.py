"""Training, validation and test rows, in that order in time."""

from typing import NamedTuple

import numpy as np

from tickpaper.arrays import Array
from tickpaper.errors import InputError
from tickpaper.training.trainer import TrainParams


class Split(NamedTuple):
    """Row numbers, ascending, and the span for the contract."""

    train: Array
    validation: Array
    test: Array
    trained_on: tuple[int, int]  # from the first training row until the last validation label is known


def split_by_time(time_ns: Array, known_ns: Array, params: TrainParams, least_rows: int = 30) -> Split:
    """Row i is predicted at `time_ns[i]`, and its label is known at `known_ns[i]`. Rows can be in any order.

    All symbols are cut at the same two moments, since they move together. A row whose label reaches
    into the next part is purged.
    """
    train_share = 1 - params.validation_share - params.test_share
    if train_share <= 0:
        raise InputError(
            "validation_share and test_share leave nothing to train on; their sum must be below 1"
        )
    if not len(time_ns):
        raise InputError("the input gives no labelled rows; give more data, or a shorter horizon")
    ordered = np.sort(time_ns)
    first, second = (
        ordered[int((len(ordered) - 1) * share)] for share in (train_share, 1 - params.test_share)
    )
    train = np.flatnonzero(known_ns < first)
    validation = np.flatnonzero((time_ns >= first) & (known_ns < second))
    test = np.flatnonzero(time_ns >= second)
    if min(len(train), len(validation), len(test)) < least_rows:
        raise InputError(
            f"too little data: {len(train):,} rows to train on, {len(validation):,} to validate and "
            f"{len(test):,} to test, and each needs {least_rows}; give more data, or a shorter horizon"
        )
    return Split(train, validation, test, (int(time_ns[train].min()), int(known_ns[validation].max())))
