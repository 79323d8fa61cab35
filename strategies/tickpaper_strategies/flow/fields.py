"""Velocity fields f(t, z, context), each with the exact trace of ∂f/∂z in plain tensor operations.

`z` is [..., dimensions]. `t` broadcasts against [..., 1], and `context` against [..., hidden].
Neither field has dropout: a field that changes between evaluations defines no density.
"""

import math

import torch
from torch import Tensor, nn
from torch.nn.functional import gelu

TIME_FREQUENCIES = 8


class Field(nn.Module):
    def with_trace(self, t: Tensor, z: Tensor, context: Tensor | None) -> tuple[Tensor, Tensor]:
        """The velocity, and the trace as [..., 1]."""
        raise NotImplementedError


def zeroed(layer: nn.Linear) -> nn.Linear:
    """A flow that starts as the identity starts as its base distribution, which is already a fair fit."""
    for parameter in layer.parameters():
        nn.init.zeros_(parameter)
    return layer


class TanhField(Field):
    """Two tanh layers, with time as a learned bias."""

    def __init__(self, dimensions: int, hidden: int) -> None:
        super().__init__()
        self.first, self.second = nn.Linear(dimensions, hidden), nn.Linear(hidden, hidden)
        self.last = zeroed(nn.Linear(hidden, dimensions))
        self.first_time = nn.Parameter(torch.randn(hidden) / 2)
        self.second_time = nn.Parameter(torch.zeros(hidden))

    def _hidden(self, t: Tensor, z: Tensor, context: Tensor | None) -> tuple[Tensor, Tensor]:
        # Bracketed so that each bias of a served graph folds into one constant.
        inner = z @ self.first.weight.T + (self.first.bias + t * self.first_time)
        first = torch.tanh(inner if context is None else inner + context)
        return first, torch.tanh(first @ self.second.weight.T + (self.second.bias + t * self.second_time))

    def forward(self, t: Tensor, z: Tensor, context: Tensor | None) -> Tensor:
        velocity: Tensor = self.last(self._hidden(t, z, context)[1])
        return velocity

    def with_trace(self, t: Tensor, z: Tensor, context: Tensor | None) -> tuple[Tensor, Tensor]:
        """With D for the slopes of tanh, tr(W₃D₂W₂D₁W₁) = d₂ᵀ [W₂ ⊙ (W₁W₃)ᵀ] d₁."""
        first, second = self._hidden(t, z, context)
        loops = self.second.weight * (self.first.weight @ self.last.weight).T
        trace = ((1 - second * second) @ loops * (1 - first * first)).sum(-1, keepdim=True)
        return self.last(second), trace


def _norm_tangents(norm: nn.LayerNorm, x: Tensor, tangents: Tensor) -> Tensor:
    centred = (x - x.mean(-1, keepdim=True)).unsqueeze(-2)
    deviation = ((centred * centred).mean(-1, keepdim=True) + norm.eps).sqrt()
    unit = centred / deviation
    along = tangents.mean(-1, keepdim=True) + unit * (unit * tangents).mean(-1, keepdim=True)
    return (tangents - along) / deviation * norm.weight


class _Block(nn.Module):
    """Normalise, widen, add time, GELU, and project."""

    def __init__(self, hidden: int, wide: int, out: int, inner_norm: bool) -> None:
        super().__init__()
        self.norm, self.widen = nn.LayerNorm(hidden), nn.Linear(hidden, wide)
        self.inner_norm = nn.LayerNorm(wide) if inner_norm else None
        self.project = nn.Linear(wide, out)

    def forward(
        self, x: Tensor, shift: Tensor | float, tangents: Tensor | None
    ) -> tuple[Tensor, Tensor | None]:
        """`tangents` is [..., dimensions, hidden]: how `x` moves with each dimension of z."""
        wide = self.widen(self.norm(x)) + shift
        active = gelu(wide)
        if tangents is not None:
            slope = (1 + torch.erf(wide / math.sqrt(2))) / 2
            slope = slope + wide * torch.exp(-wide * wide / 2) / math.sqrt(2 * math.pi)
            tangents = _norm_tangents(self.norm, x, tangents) @ self.widen.weight.T * slope.unsqueeze(-2)
            if self.inner_norm:
                tangents = _norm_tangents(self.inner_norm, active, tangents)
            tangents = tangents @ self.project.weight.T
        return self.project(self.inner_norm(active) if self.inner_norm else active), tangents


class ResidualField(Field):
    """Wide residual blocks that each see a sinusoidal embedding of time.

    Its exact trace carries a tangent for each dimension, so training estimates it instead.
    """

    frequencies: Tensor

    def __init__(self, dimensions: int, hidden: int, blocks: int) -> None:
        super().__init__()
        self.register_buffer("frequencies", 1e-4 ** (torch.arange(TIME_FREQUENCIES) / TIME_FREQUENCIES))
        self.clock, self.entry = nn.Linear(2 * TIME_FREQUENCIES, hidden), nn.Linear(dimensions, hidden)
        self.shifts = nn.ModuleList(nn.Linear(hidden, 4 * hidden, bias=False) for _ in range(blocks))
        self.blocks = nn.ModuleList(_Block(hidden, 4 * hidden, hidden, True) for _ in range(blocks))
        self.exit = _Block(hidden, hidden, dimensions, False)
        zeroed(self.exit.project)

    def _run(
        self, t: Tensor, z: Tensor, context: Tensor | None, tangents: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        angles = t * self.frequencies
        time = gelu(self.clock(torch.cat([angles.cos(), angles.sin()], -1)))
        x = self.entry(z) if context is None else self.entry(z) + context
        for shift, block in zip(self.shifts, self.blocks, strict=True):
            change, turned = block(x, shift(time), tangents)
            x, tangents = x + change, None if tangents is None else tangents + turned
        velocity, jacobian = self.exit(x, 0.0, tangents)
        return velocity, jacobian

    def forward(self, t: Tensor, z: Tensor, context: Tensor | None) -> Tensor:
        return self._run(t, z, context, None)[0]

    def with_trace(self, t: Tensor, z: Tensor, context: Tensor | None) -> tuple[Tensor, Tensor]:
        velocity, jacobian = self._run(t, z, context, self.entry.weight.T)
        diagonal = jacobian * torch.eye(z.shape[-1], dtype=z.dtype, device=z.device)
        return velocity, diagonal.sum(-1).sum(-1, keepdim=True)
