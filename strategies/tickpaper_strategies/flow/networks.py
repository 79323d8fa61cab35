"""The two models: a flow each, with its scaling inside, so that densities are in the inputs' own units."""

import numpy as np
import torch
from torch import Tensor, nn

from tickpaper import Array
from tickpaper_strategies.flow.fields import ResidualField, TanhField, zeroed
from tickpaper_strategies.flow.flow import Flow
from tickpaper_strategies.flow.gaussian import Gaussian
from tickpaper_strategies.flow.params import FlowParams

CONDITION_CLIP = 5.0
LEAST_DEVIATION = 0.05


def _constant(values: Array) -> nn.Buffer:
    return nn.Buffer(torch.tensor(values, dtype=torch.float32))


class Density(nn.Module):
    """What both models share: a flow with the field that the keys choose. It owns the flow's weights."""

    def __init__(self, dimensions: int, params: FlowParams) -> None:
        super().__init__()
        if params.field == "tanh":
            self.flow = Flow(TanhField(dimensions, params.hidden), params.base_degrees)
        else:
            self.flow = Flow(ResidualField(dimensions, params.hidden, params.blocks), params.base_degrees)

    def log_density(self, *columns: Tensor) -> Tensor:
        raise NotImplementedError


class JointDensity(Density):
    """p(features). It starts from a Gaussian's change of variables, and the flow learns the rest."""

    def __init__(self, start: Gaussian, params: FlowParams) -> None:
        super().__init__(len(start.mean), params)
        self.divisors, self.mean = _constant(start.divisors), _constant(start.mean)
        self.whitener, self.log_determinant = _constant(start.whitener), start.log_determinant

    def log_density(self, *columns: Tensor) -> Tensor:
        (features,) = columns
        log_units = features @ self.divisors
        white = (features * torch.exp(-log_units) - self.mean) @ self.whitener
        return self.flow.log_density(white) + self.log_determinant - log_units.sum(1)

    def forward(self, features: Tensor) -> Tensor:
        return self.log_density(features)


class ReturnDensity(Density):
    """p(next log return | conditions). The conditions set a scale, and steer the flow that gives the shape.

    The first condition is the log of the unit of returns. The network never sees it, so it cannot
    learn how volatile the training symbols happened to be.
    """

    def __init__(self, conditions: Array, returns: Array, params: FlowParams) -> None:
        super().__init__(1, params)
        seen, hidden = conditions[:, 1:], params.hidden
        self.mean = _constant(seen.mean(0))
        self.deviation = _constant(np.maximum(seen.std(0), LEAST_DEVIATION))
        self.context = nn.Linear(seen.shape[1], hidden, bias=False)
        self.context.weight.data *= 0.1
        self.scale = zeroed(nn.Linear(seen.shape[1], 1))
        in_units = returns / np.exp(conditions[:, 0])
        spread = np.abs(in_units).mean() if params.base_degrees else np.sqrt(np.mean(in_units**2))
        self.scale.bias.data += float(np.log(spread))
        self.bend = nn.Sequential(nn.Linear(seen.shape[1], hidden), nn.Tanh(), zeroed(nn.Linear(hidden, 1)))

    def _condition(self, conditions: Tensor) -> tuple[Tensor, Tensor]:
        seen = ((conditions[:, 1:] - self.mean) / self.deviation).clamp(-CONDITION_CLIP, CONDITION_CLIP)
        return conditions[:, :1] + self.scale(seen) + self.bend(seen), self.context(seen)

    def log_density(self, *columns: Tensor) -> Tensor:
        conditions, returns = columns
        log_scale, context = self._condition(conditions)
        return self.flow.log_density(returns[:, None] * torch.exp(-log_scale), context) - log_scale[:, 0]

    def forward(self, conditions: Tensor, returns: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
        """The log density of each return, and the return that each point of the base flows to."""
        log_scale, context = self._condition(conditions)
        drawn = self.flow.decode(noise[:, None], context) * torch.exp(log_scale)
        return self.log_density(conditions, returns), drawn[:, 0]
