"""An actor and a critic on the frozen forecaster's encoding, rewarded with returns net of costs.

A paper position does not move the price, so each bar shows what every side would have earned from every side
held. Both networks learn from all nine outcomes, with no exploration and no replay buffer.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from tickpaper.training import Job
from tickpaper.training.fitting import fit, minibatches
from tickpaper_strategies.dual_attention.policies import SIDES, follow_actor

WIDTH = 16
ENTROPY_BONUS = 0.01
COST_RANGE = 4.0  # training meets costs from this many times lower to this many times higher
SHARPNESS = 10.0  # logits for one volatility of cost
FLAT_AT_FIRST = 0.1


class Experience(NamedTuple):
    """A row for each bar, in the units and the direction of its own window."""

    encoding: Tensor
    scale_bps: Tensor  # [row, 1]
    next_return: Tensor  # [row, 1]
    continues: Tensor  # whether the next row is the next bar


def _turnover(like: Tensor) -> Tensor:
    """[side held, side chosen]"""
    return like.new_tensor([[abs(chosen - held) for chosen in SIDES] for held in SIDES])


class _PerSide(nn.Module):
    """Three numbers, all zero at first, from an encoding and the cost of an order."""

    def __init__(self, encodings: Tensor) -> None:
        super().__init__()
        self.centre = nn.Buffer(encodings.mean(dim=0))
        self.spread = nn.Buffer(encodings.std(dim=0) + 1e-2)
        self.inner = nn.Linear(encodings.shape[1] + 1, WIDTH)
        self.outer = nn.Linear(WIDTH, len(SIDES))
        for parameter in self.outer.parameters():
            nn.init.zeros_(parameter)

    def forward(self, encoding: Tensor, cost: Tensor) -> Tensor:
        inputs = torch.cat([(encoding - self.centre) / self.spread, cost.clamp(max=1)], dim=1)
        values: Tensor = self.outer(self.inner(inputs).tanh())
        return values


class Actor(nn.Module):
    """Chooses the next side from the forecaster's encoding, the side held and the cost of changing it."""

    def __init__(self, encodings: Tensor) -> None:
        super().__init__()
        self.preference = _PerSide(encodings)
        self.preference.outer.bias.data[SIDES.index(0)] = FLAT_AT_FIRST

    def forward(self, encoding: Tensor, cost: Tensor) -> Tensor:
        """Log probabilities, [row, side held, side chosen]. A cost always counts against changing sides."""
        reluctance = SHARPNESS * cost.unsqueeze(2) * _turnover(cost)
        return torch.log_softmax(self.preference(encoding, cost).unsqueeze(1) - reluctance, dim=2)


def market_policy(actor: Actor, encoding: Tensor, scale_bps: Tensor, cost_bps: Tensor | float) -> Tensor:
    """The actor's probabilities with the chart the right way up."""
    policy = actor(encoding, cost_bps / scale_bps.abs()).exp()
    return torch.where(scale_bps.unsqueeze(2) < 0, policy.flip(1, 2), policy)


def mean_reward(actor: Actor, bars: Experience, cost_bps: float) -> float:
    """In bps a bar, acting as the strategy would. It serves only to choose an epoch."""
    policies = market_policy(actor, bars.encoding, bars.scale_bps, cost_bps).cpu().numpy()
    returns_bps = (bars.next_return * bars.scale_bps).flatten().tolist()
    held, total = 0, 0.0
    for policy, return_bps, continues in zip(policies, returns_bps, bars.continues.tolist(), strict=True):
        side = follow_actor(policy, held)
        total += side * return_bps - cost_bps * (abs(side - held) + (0 if continues else abs(side)))
        held = side if continues else 0
    return total / len(policies)


def fit_actor(training: Experience, validation: Experience, job: Job) -> tuple[Actor, bool]:
    """Also returns whether it beat staying flat on validation. If not, staying flat is what it does."""
    actor, critic = Actor(training.encoding), _PerSide(training.encoding)
    cost_bps, discount = job.params.cost_bps, 1 - 1 / (job.params.horizon + 1)
    starts = training.continues.nonzero().flatten()

    def loss(batch: tuple[Tensor, ...]) -> Tensor:
        (now,) = batch
        scale, next_scale = training.scale_bps[now], training.scale_bps[now + 1]
        drawn_bps = cost_bps * COST_RANGE ** (2 * torch.rand_like(scale) - 1)
        cost = drawn_bps / scale.abs()
        with torch.no_grad():
            later = critic(training.encoding[now + 1], drawn_bps / next_scale.abs())
            later = torch.where(scale * next_scale < 0, later.flip(1), later)
            earned = training.next_return[now] * cost.new_tensor(SIDES) + discount * later
            worth = earned.unsqueeze(1) - cost.unsqueeze(2) * _turnover(cost)
        log_policy = actor(training.encoding[now], cost)
        policy = log_policy.exp()
        value = critic(training.encoding[now], cost)
        advantage = worth - value.detach().unsqueeze(2)
        actor_loss = -(policy * (advantage - ENTROPY_BONUS * log_policy)).sum(dim=2).mean()
        total: Tensor = actor_loss + (value - (policy.detach() * worth).sum(dim=2)).square().mean()
        return total

    found = fit(
        nn.ModuleList([actor, critic]),
        job,
        lambda: minibatches(job, starts),
        loss,
        lambda: -mean_reward(actor, validation, cost_bps),
    )
    return actor, found.best_epoch > 0
