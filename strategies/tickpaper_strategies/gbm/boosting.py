"""Grows the trees, and exports them. Imports LightGBM."""

from typing import Any

import lightgbm
import numpy as np
import pandas as pd
from onnxmltools import convert_lightgbm
from onnxmltools.convert.common.data_types import FloatTensorType

from tickpaper import Array, InputError, nanoseconds
from tickpaper.datasets import CLASSES, default_threshold_bps, label_moves
from tickpaper.serving import Model
from tickpaper.training import horizon_of
from tickpaper_strategies.gbm.params import GbmParams

LEAST_ROWS = 30
LEAST_LEAF_ROWS = 5
PATIENCE = 30  # trees without a better validation loss
CLIPPED_SHARE = 0.005  # at each end: one crash must not own a leaf
CHECKED_ROWS = 1024


def boost(table: pd.DataFrame, params: GbmParams) -> tuple[lightgbm.Booster, Array]:
    """The latest rows choose how many trees to grow. That many are then grown on all the rows.

    Also returns those rows, in the precision in which they will be served.
    """
    if len(table) < LEAST_ROWS:
        raise InputError(f"too little data: {len(table)} rows to train on, and it needs {LEAST_ROWS}")
    rows, time_ns = table[list(params.inputs or ())].to_numpy(np.float32), table["time_ns"].to_numpy()
    labels, objective = _labels(table["return_bps"].to_numpy(), params)
    settings = objective | {
        "num_leaves": params.leaves,
        "learning_rate": params.learning_rate,
        "min_data_in_leaf": max(round(params.min_leaf_share * len(rows)), LEAST_LEAF_ROWS),
        "feature_fraction": params.feature_share,
        "max_bin": 63,
        "seed": params.seed,
        "num_threads": 1,
        "force_col_wise": True,
        "deterministic": True,
        "verbosity": -1,
    }
    trees = params.trees
    if params.validation_share:
        cut_ns = time_ns[int((len(rows) - 1) * (1 - params.validation_share))]
        # A label that reaches past the cut has seen the validation rows' prices.
        early, late = time_ns + nanoseconds(horizon_of(params)) <= cut_ns, time_ns >= cut_ns
        if early.sum() < LEAST_LEAF_ROWS:
            raise InputError("too little data before the validation rows; give more, or a shorter horizon")
        trees = lightgbm.train(
            settings,
            lightgbm.Dataset(rows[early], labels[early]),
            trees,
            valid_sets=[lightgbm.Dataset(rows[late], labels[late])],
            callbacks=[lightgbm.early_stopping(PATIENCE, verbose=False)],
        ).best_iteration
    return lightgbm.train(settings, lightgbm.Dataset(rows, labels), max(trees, 1)), rows


def _labels(moves_bps: Array, params: GbmParams) -> tuple[Array, dict[str, Any]]:
    if params.predicts == "return_bps":
        bound = np.quantile(np.abs(moves_bps), 1 - 2 * CLIPPED_SHARE) or np.inf
        return np.clip(moves_bps, -bound, bound), {"objective": "regression"}
    if params.predicts == "up_probability":
        return (moves_bps > 0).astype(int), {"objective": "binary"}
    threshold_bps = default_threshold_bps(moves_bps) if params.threshold_bps is None else params.threshold_bps
    return label_moves(moves_bps, threshold_bps), {"objective": "multiclass", "num_class": len(CLASSES)}


def to_onnx(booster: lightgbm.Booster, rows: Array) -> bytes:
    """A graph that is known to give what LightGBM gives."""
    inputs = [("inputs", FloatTensorType([None, rows.shape[1]]))]
    proto = convert_lightgbm(booster, "gbm", inputs, zipmap=False)
    graph: bytes = proto.SerializeToString()
    checked = rows[-CHECKED_ROWS:]
    wanted = np.reshape(booster.predict(checked, num_threads=1), (len(checked), -1))
    found = Model(graph).run_rows(checked)[-1][:, -wanted.shape[1] :]
    if not np.allclose(found, wanted, rtol=1e-3, atol=1e-3):
        raise InputError(f"the ONNX trees differ from LightGBM's by {np.abs(found - wanted).max():.3g}")
    return graph
