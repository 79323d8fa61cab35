"""The two networks, and how they are fitted. Imports torch."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from tickpaper import Array
from tickpaper.datasets import BOOK_SHAPE, CLASSES
from tickpaper.training import Job, Split, class_shares, fit_temperature
from tickpaper.training.export import export_onnx
from tickpaper.training.fitting import fit, minibatches, tensor

SIDES, LEVELS = BOOK_SHAPE
CLIP = 5.0
LEAST_SHARE = 1e-4  # keeps the logarithm of an empty level finite
ROWS_PER_PASS = 8192


class Standardise(nn.Module):
    """By the training rows' statistics, which travel in the graph. What never varied there is ignored."""

    mean: Tensor
    scale: Tensor

    def __init__(self, rows: Array) -> None:
        super().__init__()
        deviation = rows.std(axis=0, dtype=np.float64)
        scale = np.divide(1, deviation, out=np.zeros_like(deviation), where=deviation > 1e-9)
        self.register_buffer("mean", torch.tensor(rows.mean(axis=0, dtype=np.float64), dtype=torch.float32))
        self.register_buffer("scale", torch.tensor(scale, dtype=torch.float32))

    def forward(self, rows: Tensor) -> Tensor:
        return ((rows - self.mean) * self.scale).clamp(-CLIP, CLIP)


class LogShares(nn.Module):
    """Sizes span orders of magnitude. An even book gives 0 at every level."""

    def forward(self, book: Tensor) -> Tensor:
        return torch.log((book + LEAST_SHARE) * (SIDES * LEVELS)) / 2


class Calibrated(nn.Module):
    """A network's logits as probabilities, at a temperature that was fitted afterwards."""

    def __init__(self, network: nn.Module, temperature: float) -> None:
        super().__init__()
        self.network, self.temperature = network, temperature

    def forward(self, rows: Tensor) -> Tensor:
        return torch.softmax(self.network(rows) / self.temperature, dim=1)


def _head(width: int, labels: Array) -> nn.Module:
    """It starts as the class prior, which early stopping keeps unless something beats it."""
    head = nn.Linear(width, len(CLASSES))
    nn.init.zeros_(head.weight)
    head.bias.data = torch.tensor(np.log(class_shares(labels, len(CLASSES))), dtype=torch.float32)
    return head


def _mlp(job: Job, rows: Array, labels: Array) -> nn.Module:
    params, width = job.params, rows.shape[1]
    layers: list[nn.Module] = [Standardise(rows)] if params.scaling == "in_graph" else []
    for units in params.hidden:
        layers += [nn.Linear(width, units), nn.ReLU(), nn.Dropout(params.dropout)]
        width = units
    return nn.Sequential(*layers, _head(width, labels))


def _lob_cnn(job: Job, labels: Array) -> nn.Module:
    """Convolves along the levels. Flattening, where pooling would not, keeps which level is the best."""
    channels = job.params.channels
    return nn.Sequential(
        LogShares(),
        nn.Conv1d(SIDES, channels, 3, padding=1),
        nn.ReLU(),
        nn.Conv1d(channels, channels, 2, stride=2),
        nn.ReLU(),
        nn.Flatten(),
        nn.Dropout(job.params.dropout),
        _head(channels * LEVELS // 2, labels),
    )


def fit_classifier(job: Job, rows: Array, labels: Array, split: Split) -> bytes:
    """The calibrated network, as ONNX."""
    is_book, known = rows.shape[1:] == BOOK_SHAPE, labels[split.train]
    network = _lob_cnn(job, known) if is_book else _mlp(job, rows[split.train], known)
    training = tensor(rows[split.train], job), tensor(known, job)
    held_out, answers = tensor(rows[split.validation], job), tensor(labels[split.validation], job)

    def held_out_logits() -> Tensor:
        return torch.cat([network(part) for part in torch.split(held_out, ROWS_PER_PASS)])

    fit(
        network,
        job,
        lambda: minibatches(job, *training),
        lambda batch: cross_entropy(network(batch[0]), batch[1]),
        lambda: cross_entropy(held_out_logits(), answers),
    )
    with torch.no_grad():
        temperature = fit_temperature(held_out_logits().cpu().numpy(), labels[split.validation])
    inputs = {"book" if is_book else "features": rows[split.validation]}
    return export_onnx(Calibrated(network, temperature), inputs, ["probabilities"])
