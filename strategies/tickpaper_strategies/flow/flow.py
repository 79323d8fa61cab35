"""The flow: dz/dt = f(t, z) carries the base distribution at t = 0 to the data at t = 1.

log p(x) = log p₀(z₀) + ∫₁→₀ tr(∂f/∂z) dt. The integral runs backward, so it is added as the solver gives it.
"""

import math
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor, nn
from torchdiffeq import odeint, odeint_adjoint

from tickpaper_strategies.flow.fields import Field

RK4_WEIGHTS = (1 / 6, 1 / 3, 1 / 3, 1 / 6)


@dataclass(frozen=True)
class Solver:
    """One of torchdiffeq's, and what it integrates beside the state."""

    method: str = "dopri5"
    steps: int = 4
    tolerance: float = 1e-6
    adjoint: bool = False
    estimates_trace: bool = False
    kinetic_weight: float = 0.0
    jacobian_weight: float = 0.0


class Flow(nn.Module):
    """`how` is a Solver, or the number of steps of the plain RK4 that can be exported."""

    def __init__(self, field: Field, degrees: float | None) -> None:
        super().__init__()
        self.field = field
        self.degrees = degrees  # of a Student-t base; None for a normal one
        self.how: Solver | int = Solver()

    def base_log_density(self, z: Tensor) -> Tensor:
        dimensions, degrees, squared = z.shape[-1], self.degrees, (z * z).sum(-1)
        if degrees is None:
            return -(squared + dimensions * math.log(2 * math.pi)) / 2
        power = (degrees + dimensions) / 2
        peak = math.lgamma(power) - math.lgamma(degrees / 2) - dimensions / 2 * math.log(degrees * math.pi)
        return peak - power * torch.log1p(squared / degrees)

    def log_density(self, x: Tensor, context: Tensor | None = None) -> Tensor:
        """Less the solver's penalties, if it has any."""
        z, change = self.encode(x, context)
        return self.base_log_density(z) + change

    def encode(self, x: Tensor, context: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """The point of the base that flows to `x`, and what to add to its log density."""
        if isinstance(self.how, Solver):
            return self._solve(self.how, x, context, 1.0)
        z, times, points = self._rk4(self.how, x, context, 1.0)
        # The trace does not steer the state, so all of its stages can be taken in one pass afterwards.
        at = x.new_tensor(times).unsqueeze(1)
        traces = self.field.with_trace(
            at, torch.stack(points, 1), None if context is None else context[:, None]
        )[1]
        return z, (traces.squeeze(2) * x.new_tensor(RK4_WEIGHTS * self.how)).sum(1) / -self.how

    def decode(self, z: Tensor, context: Tensor | None = None) -> Tensor:
        if isinstance(self.how, Solver):
            return self._solve(self.how, z, context, 0.0)[0]
        return self._rk4(self.how, z, context, 0.0)[0]

    def _rk4(
        self, steps: int, z: Tensor, context: Tensor | None, start: float
    ) -> tuple[Tensor, list[float], list[Tensor]]:
        """Where z ends up, and the time and place of every stage on the way."""
        stride = (1 - 2 * start) / steps
        times, points = [], []
        for step in range(steps):
            slopes: list[Tensor] = []
            for reach in (0.0, stride / 2, stride / 2, stride):
                times.append(start + step * stride + reach)
                points.append(z + reach * slopes[-1] if slopes else z)
                slopes.append(self.field(z.new_tensor(times[-1]), points[-1], context))
            z = z + stride / 6 * (slopes[0] + 2 * (slopes[1] + slopes[2]) + slopes[3])
        return z, times, points

    def _solve(
        self, solver: Solver, z: Tensor, context: Tensor | None, start: float
    ) -> tuple[Tensor, Tensor]:
        # One probe for the whole path: a fresh one at each stage would make the equation itself random.
        probe = torch.randn_like(z).sign() if solver.estimates_trace or solver.jacobian_weight else None
        solve = odeint
        if solver.adjoint:
            learned = (*self.field.parameters(), *(() if context is None else (context,)))
            solve = partial(odeint_adjoint, adjoint_params=learned)
        end = solve(
            partial(self._rates, solver, context, probe),
            nn.functional.pad(z, (0, 1)),
            z.new_tensor([start, 1 - start]),
            method=solver.method,
            rtol=solver.tolerance,
            atol=solver.tolerance,
            options={"dtype": z.dtype} if solver.method == "dopri5" else {"step_size": 1 / solver.steps},
        )[-1]
        return end[:, :-1], end[:, -1]

    def _rates(
        self, solver: Solver, context: Tensor | None, probe: Tensor | None, t: Tensor, state: Tensor
    ) -> Tensor:
        """Of z and, in the last column, of the trace plus the penalties, which are paid along the path."""
        z, learning = state[:, :-1], torch.is_grad_enabled()
        with torch.set_grad_enabled(learning or probe is not None):
            if probe is not None and not (learning and z.requires_grad):
                z = z.detach().requires_grad_()
            if solver.estimates_trace:
                velocity, rate = self.field(t, z, context), z.new_zeros(len(z), 1)
            else:
                velocity, rate = self.field.with_trace(t, z, context)
            if probe is not None:
                (pulled,) = torch.autograd.grad(velocity, z, probe, create_graph=learning)
                against = solver.jacobian_weight * pulled
                if solver.estimates_trace:
                    against = against + probe
                rate = rate + (pulled * against).sum(1, keepdim=True)
        if solver.kinetic_weight:
            rate = rate + solver.kinetic_weight * (velocity * velocity).sum(1, keepdim=True)
        return torch.cat([velocity, rate], 1)
