"""The path that all trained models share. Importing it does not import torch.

Subclass `Trainer`, and register an instance under the entry-point group `tickpaper.trainers`. Its `train`
imports the module that holds the network, and that one uses `tickpaper.training.fitting` (the fit loop) and
`tickpaper.training.export` (to ONNX, checked against torch). Both of those need the `train` extra.
"""

from tickpaper.training.metrics import (
    calibration_error,
    class_shares,
    classification_metrics,
    fit_temperature,
    log_loss,
)
from tickpaper.training.splits import Split, split_by_time
from tickpaper.training.stamping import stamp
from tickpaper.training.tables import TableParams, TableTrainer, horizon_of
from tickpaper.training.trainer import Evaluation, Job, Starter, Trained, Trainer, TrainParams
from tickpaper.training.workflow import find_model, require_train_extra

__all__ = [
    "Evaluation",
    "Job",
    "Split",
    "Starter",
    "TableParams",
    "TableTrainer",
    "TrainParams",
    "Trained",
    "Trainer",
    "calibration_error",
    "class_shares",
    "classification_metrics",
    "find_model",
    "fit_temperature",
    "horizon_of",
    "log_loss",
    "require_train_extra",
    "split_by_time",
    "stamp",
]
