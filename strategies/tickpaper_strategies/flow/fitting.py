"""Fitting either flow, and choosing how many steps its served graph takes."""

import copy
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice

import numpy as np
import torch
from torch import Tensor

from tickpaper import Array, InputError
from tickpaper.training import Job, Split
from tickpaper.training.fitting import fit, minibatches, tensor
from tickpaper_strategies.flow.flow import Solver
from tickpaper_strategies.flow.networks import Density
from tickpaper_strategies.flow.params import FlowParams

VALIDATION_ROWS = 8192
CHECKED_ROWS = 256
SERVE_STEPS = (2, 3, 4, 6, 8, 12, 16, 32)
SERVE_ERROR_NATS = 0.003


def _spread(rows: Array, most: int) -> Array:
    return np.asarray(rows[np.linspace(0, len(rows) - 1, min(most, len(rows))).astype(int)])


def fit_density(
    network: Density, job: Job, columns: Sequence[Array], split: Split, noise: float = 0.0
) -> str:
    """Leaves the network ready to export, and returns a note for its card.

    `noise` is the deviation of what is added to the first column, to dequantise it.
    """
    params: FlowParams = job.params
    training = [tensor(column[split.train], job) for column in columns]
    held_out = [tensor(column[_spread(split.validation, VALIDATION_ROWS)], job) for column in columns]
    held_out[0] += noise * torch.randn_like(held_out[0])
    plain = Solver(params.solver, params.steps, params.tolerance, estimates_trace=params.estimates_trace)
    penalised = replace(
        plain,
        adjoint=params.adjoint,
        kinetic_weight=params.kinetic_weight,
        jacobian_weight=params.jacobian_weight,
    )

    def batches() -> Iterator[tuple[Tensor, ...]]:
        network.flow.how = penalised
        for first, *others in islice(minibatches(job, *training), params.batches_per_epoch):
            yield first + noise * torch.randn_like(first), *others

    def validation_loss() -> Tensor:
        # A fit can learn to exploit the error of a coarse solver, which RK4 would then expose.
        network.flow.how = replace(plain, method="rk4", steps=max(params.steps, 4))
        parts = zip(*(torch.split(column, 2048) for column in held_out), strict=True)
        return -torch.cat([network.log_density(*part) for part in parts]).mean()

    network.to(job.device)
    optimiser = torch.optim.AdamW(
        network.parameters(), params.learning_rate, weight_decay=params.weight_decay, fused=True
    )
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, params.epochs)
    try:
        fit(
            network,
            job,
            batches,
            lambda batch: -network.log_density(*batch).mean(),
            validation_loss,
            optimiser,
            schedule.step,
        )
        return _choose_steps(
            network.cpu(), job, [c[_spread(split.validation, CHECKED_ROWS)] for c in columns]
        )
    except AssertionError as error:  # how torchdiffeq gives up
        why = str(error).splitlines()[0][:60]
        raise InputError(f"dopri5 failed ({why}); try a smaller learning_rate") from None


@torch.no_grad()
def _choose_steps(network: Density, job: Job, columns: Sequence[Array]) -> str:
    precise = copy.deepcopy(network).double()
    precise.flow.how = Solver()
    wanted = precise.log_density(*(torch.tensor(column, dtype=torch.float64) for column in columns))
    rows = [torch.tensor(column, dtype=torch.float32) for column in columns]
    for steps in (job.params.serve_steps,) if job.params.serve_steps else SERVE_STEPS:
        network.flow.how = steps
        if (error := float((network.log_density(*rows) - wanted).abs().mean())) <= SERVE_ERROR_NATS:
            break
    note = f"Served with {steps} RK4 steps, whose log p is {error:.2g} nats from dopri5's on average."
    if error > SERVE_ERROR_NATS:
        job.warn(f"{note} Raise serve_steps or kinetic_weight.")
    return note
