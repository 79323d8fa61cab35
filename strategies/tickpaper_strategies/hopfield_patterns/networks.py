"""The three variants as torch modules. Each scores every pattern, and the highest score names the window."""

from collections.abc import Collection

import numpy as np
import torch
from torch import Tensor, nn

from tickpaper import Array
from tickpaper.training import Job
from tickpaper.training.fitting import fit, minibatches, tensor
from tickpaper_strategies.hopfield_patterns import lahn
from tickpaper_strategies.hopfield_patterns.representations import REPRESENTATIONS, Representation
from tickpaper_strategies.hopfield_patterns.synthetic import (
    EXEMPLARS,
    NOISY_ELEVEN,
    NORMAL,
    exemplars,
    ideal_windows,
    samples,
)
from tickpaper_strategies.hopfield_patterns.templates import Template, to_template_range

SHARPNESS = 100.0
GROWTH_RATE = 0.3
SETTLED_STEPS = 60
UNROLLED_STEPS = 12
TRAINING_SAMPLES, VALIDATION_SAMPLES = 600, 100  # of each pattern, at each of two distortions
SQUARED_ERROR_WEIGHT = 1.0


class SoftmaxMemory(nn.Module):
    """A modern Hopfield network: one softmax over the stored exemplars, summed by pattern."""

    memory: Tensor

    def __init__(self, templates: Collection[Template], seed: int) -> None:
        super().__init__()
        stored = np.concatenate([exemplars(template, seed)[1] for template in templates])
        self.patterns = len(templates)
        # Half precision halves the file, and moves a correlation by about 0.0001.
        self.register_buffer("memory", torch.from_numpy(stored.T.copy()).half())

    def forward(self, shape: Tensor) -> tuple[Tensor, Tensor]:
        """From unit rows: the log of each pattern's weight, up to a constant, and its best correlation."""
        correlations = (shape @ self.memory.float()).reshape(-1, self.patterns, EXEMPLARS)
        # Clamped, since weights that underflow are many times slower to compute.
        weights = (SHARPNESS * correlations.clamp(min=0.0) - SHARPNESS / 2).exp()
        return weights.sum(dim=-1).log(), correlations.amax(dim=-1)


class Settling(nn.Module):
    """A LAHN run for a fixed number of steps. The stored pattern that it ends nearest scores highest."""

    stored: Tensor

    def __init__(self, network: lahn.Lahn, steps: int) -> None:
        super().__init__()
        self.gain, self.decay, self.steps = network.gain, network.decay, steps
        self.weights = nn.Parameter(torch.tensor(network.weights, dtype=torch.float32))
        self.bias = nn.Parameter(torch.tensor(network.bias, dtype=torch.float32))
        self.register_buffer("stored", torch.tensor(network.stored, dtype=torch.float32))

    def forward(self, state: Tensor) -> Tensor:
        for _ in range(self.steps):
            pull = nn.functional.linear(torch.tanh(self.gain * state), self.weights, self.bias) / self.decay
            state = state + GROWTH_RATE * (pull - state)
        return -((state[:, None] - self.stored) ** 2).sum(dim=-1)


class CheckedSettling(nn.Module):
    """A LAHN names every window, so the exemplars' correlation still decides whether to accept it."""

    def __init__(self, settling: Settling, memory: SoftmaxMemory) -> None:
        super().__init__()
        self.settling, self.memory = settling, memory

    def forward(self, shape: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        return self.settling(state), self.memory(shape)[1]


def published(templates: Collection[Template], representation: Representation) -> lahn.Lahn:
    stored = REPRESENTATIONS[representation](ideal_windows(templates))
    return lahn.store(stored, *lahn.GAIN_AND_DECAY[representation])


def unrolled(templates: Collection[Template], representation: Representation, job: Job) -> Settling:
    """The published network, trained further through its own steps so that distorted windows end well."""
    network = Settling(published(templates, representation), UNROLLED_STEPS)
    random = np.random.default_rng([job.params.seed, 1])

    def draw(count: int) -> tuple[Tensor, Tensor]:
        drawn = [samples(templates, distortion, count, random) for distortion in (NORMAL, NOISY_ELEVEN)]
        windows, labels = map(np.concatenate, zip(*drawn, strict=True))
        return tensor(REPRESENTATIONS[representation](to_template_range(windows)), job), tensor(labels, job)

    def loss(batch: tuple[Tensor, ...]) -> Tensor:
        scores, labels = network(batch[0]), batch[1]
        squared_error = nn.functional.nll_loss(scores, labels) / batch[0].shape[1]
        return nn.functional.cross_entropy(scores, labels) + SQUARED_ERROR_WEIGHT * squared_error

    training, validation = draw(TRAINING_SAMPLES), draw(VALIDATION_SAMPLES)
    fit(network, job, lambda: minibatches(job, *training), loss, lambda: loss(validation))
    return network.cpu()


def scores_of(network: Settling, states: Array) -> Array:
    with torch.no_grad():
        return np.asarray(network(torch.tensor(states, dtype=torch.float32)).numpy())
