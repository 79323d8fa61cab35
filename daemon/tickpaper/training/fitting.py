"""The one fit loop. Imports torch."""

import copy
import math
import time
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from tickpaper.arrays import Array
from tickpaper.errors import InputError, TickpaperError
from tickpaper.training.trainer import Job

Batch = TypeVar("Batch")

MAX_GRADIENT_NORM = 5.0
SAY_EVERY_S = 1.0


class Fit(NamedTuple):
    best_epoch: int  # 0 if no epoch improved on the network as it was given
    epochs: int
    validation_loss: float


def prepare_torch(job: Job) -> None:
    """One thread is the fastest for networks this small, and a seed then gives the same weights each time."""
    torch.set_num_threads(1)
    torch.manual_seed(job.params.seed)
    try:
        torch.zeros(1, device=job.device).item()
    except Exception as error:  # each backend fails in its own way
        why = str(error).splitlines()[0][:160]
        raise InputError(f"--device {job.device} cannot be used ({why}); try cpu, cuda or mps") from None


def tensor(array: Array, job: Job) -> Tensor:
    """On the job's device: floats as float32, and whole numbers as int64."""
    dtype = {"f": np.float32, "b": np.bool_}.get(array.dtype.kind, np.int64)
    return torch.from_numpy(np.array(array, dtype, order="C")).to(job.device)


def minibatches(job: Job, *tensors: Tensor) -> Iterator[tuple[Tensor, ...]]:
    """One shuffled pass over the rows."""
    for rows in torch.split(torch.randperm(len(tensors[0])).to(job.device), job.params.batch_size):
        yield tuple(values[rows] for values in tensors)


def fit(
    network: nn.Module,
    job: Job,
    batches: Callable[[], Iterable[Batch]],
    loss: Callable[[Batch], Tensor],
    validation_loss: Callable[[], Tensor | float],
    optimiser: torch.optim.Optimizer | None = None,
    after_epoch: Callable[[], object] | None = None,
) -> Fit:
    """Train until the validation loss stops falling. Leaves the best weights, in eval mode, on job.device.

    `batches()` gives one epoch, of minibatches or episodes. `validation_loss()` runs in eval mode with
    gradients off. The optimiser is AdamW unless given; `after_epoch` can step a schedule.
    """
    params = job.params
    network.to(job.device)
    optimiser = optimiser or torch.optim.AdamW(
        network.parameters(), params.learning_rate, weight_decay=params.weight_decay, fused=True
    )

    def validate() -> float:
        network.eval()
        with torch.no_grad():
            found = float(validation_loss())
        return found if math.isfinite(found) else math.inf

    best, best_epoch, weights = validate(), 0, copy.deepcopy(network.state_dict())
    epoch, said_at = 0, -math.inf
    while epoch < params.epochs and epoch - best_epoch < params.patience:
        epoch += 1
        network.train()
        training = np.mean([_step(network, optimiser, loss(batch)) for batch in batches()])
        if after_epoch:
            after_epoch()
        if (validation := validate()) < best:
            best, best_epoch, weights = validation, epoch, copy.deepcopy(network.state_dict())
        if time.monotonic() - said_at >= SAY_EVERY_S:
            said_at = time.monotonic()
            job.say(f"Epoch {epoch} of {params.epochs}: loss {training:.4f}, on validation {validation:.4f}")
    if best == math.inf:
        raise TickpaperError("training gave no finite loss; try a smaller learning_rate")
    network.load_state_dict(weights)
    job.say(f"Kept epoch {best_epoch} of {epoch}, with a validation loss of {best:.4f}.")
    return Fit(best_epoch, epoch, best)


def _step(network: nn.Module, optimiser: torch.optim.Optimizer, loss: Tensor) -> float:
    optimiser.zero_grad()
    torch.autograd.backward(loss)
    if nn.utils.clip_grad_norm_(network.parameters(), MAX_GRADIENT_NORM).isfinite():
        optimiser.step()
    return loss.item()
