"""The forecaster and its loss. All that goes in and comes out is in units of the window's volatility."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from tickpaper_strategies.dual_attention.windows import Layout

KERNELS = (3, 5)
FILTERS = 2  # for each feature and kernel
POOL = 4  # bars to an encoder step
CHANNELS = len(KERNELS) * FILTERS + POOL
ATTENTION_WIDTH = 8


class Forecast(NamedTuple):
    returns: Tensor  # [row, horizon]
    trend: Tensor  # [row, 2]: slope, and the log of the duration
    feature_attention: Tensor  # [row, feature], the mean over the encoder's steps
    step_attention: Tensor  # [row, step], at the decoder's last segment
    encoding: Tensor


class ShortTermFeatures(nn.Module):
    """Each feature has its own filters, so that the attention paid to it can be reported by name."""

    def __init__(self, features: int) -> None:
        super().__init__()
        self.convolutions = nn.ModuleList(
            nn.Conv1d(features, features * FILTERS, size, groups=features) for size in KERNELS
        )

    def forward(self, window: Tensor) -> Tensor:
        """[row, feature, bar] to [row, step, feature, channel]."""
        _, features, bars = window.shape
        # Pooling forgets which bar was the last, so the bars themselves go along.
        parts = [window.reshape(-1, features, bars // POOL, POOL)]
        for size, convolution in zip(KERNELS, self.convolutions, strict=True):
            pooled = functional.max_pool1d(convolution(functional.pad(window, (size - 1, 0))), POOL).relu()
            parts.append(pooled.reshape(-1, features, FILTERS, bars // POOL).transpose(2, 3))
        return torch.cat(parts, dim=3).transpose(1, 2)


class Attention(nn.Module):
    """Additive attention over some items, asked by an LSTM's hidden and cell state."""

    def __init__(self, items: int, width: int, hidden: int) -> None:
        super().__init__()
        self.key = nn.Linear(width, ATTENTION_WIDTH, bias=False)
        self.identity = nn.Parameter(torch.zeros(items, ATTENTION_WIDTH))
        self.query = nn.Linear(2 * hidden, ATTENTION_WIDTH, bias=False)
        self.score = nn.Linear(ATTENTION_WIDTH, 1, bias=False)

    def keys(self, items: Tensor) -> Tensor:
        keys: Tensor = self.key(items) + self.identity
        return keys

    def forward(self, keys: Tensor, state: tuple[Tensor, Tensor]) -> Tensor:
        """[row, item, 1], summing to one over the items."""
        query = self.query(torch.cat(state, dim=1)).unsqueeze(1)
        return functional.softmax(self.score(torch.tanh(keys + query)), dim=1)


class Forecaster(nn.Module):
    """Without `layout.attention`, features weigh the same and the decoder sees the encoder's last step."""

    def __init__(self, features: int, layout: Layout, hidden: int) -> None:
        super().__init__()
        self.hidden, self.attends = hidden, layout.attention
        self.short_term = ShortTermFeatures(features)
        self.over_features = Attention(features, CHANNELS, hidden)
        self.encoder = nn.LSTMCell(features * CHANNELS, hidden)
        self.over_steps = Attention(layout.window // POOL, hidden, hidden)
        self.decoder = nn.LSTMCell(hidden + 3, hidden)
        self.mix = nn.Sequential(nn.Linear(2 * hidden, hidden), nn.LeakyReLU())
        self.returns_head = nn.Linear(hidden, layout.horizon)
        self.trend_head = nn.Linear(hidden, 2)
        # Training starts from the zero forecast, and has to earn each step away from it.
        for parameter in (*self.returns_head.parameters(), *self.trend_head.parameters()):
            nn.init.zeros_(parameter)
        self.trend_head.bias.data[1] = torch.tensor(layout.usual_duration).log()

    def forward(self, window: Tensor, segments: Tensor) -> Forecast:
        rest = window.new_zeros(window.shape[0], self.hidden)
        steps, by_feature = self._encode(self.short_term(window), (rest, rest))
        decoded, by_step = self._decode(steps, segments, (rest, rest))
        encoding = self.mix(decoded)
        return Forecast(self.returns_head(encoding), self.trend_head(encoding), by_feature, by_step, encoding)

    def _encode(self, items: Tensor, state: tuple[Tensor, Tensor]) -> tuple[Tensor, Tensor]:
        features, steps = items.shape[2], []
        weights = [torch.full_like(items[:, 0, :, :1], 1 / features)] * items.shape[1]
        keys = self.over_features.keys(items).unbind(1)
        # A softmax would shrink the inputs by their count.
        for step, item in enumerate((items * features).unbind(1)):
            if self.attends:
                weights[step] = self.over_features(keys[step], state)
            state = self.encoder((item * weights[step]).flatten(1), state)
            steps.append(state[0])
        return torch.stack(steps, dim=1), torch.cat(weights, dim=2).mean(dim=2)

    def _decode(self, steps: Tensor, segments: Tensor, state: tuple[Tensor, Tensor]) -> tuple[Tensor, Tensor]:
        keys = self.over_steps.keys(steps)
        weights = functional.pad(torch.ones_like(steps[:, :1, :1]), (0, 0, steps.shape[1] - 1, 0))
        for segment in segments.unbind(1):
            if self.attends:
                weights = self.over_steps(keys, state)
            context = (weights * steps).sum(dim=1)
            state = self.decoder(torch.cat([context, segment], dim=1), state)
        return torch.cat([state[0], context], dim=1), weights.squeeze(2)


def frequency_loss(errors: Tensor, weight: float) -> Tensor:
    """Over [row, horizon]. It takes the modulus, since a squared spectrum is just the MSE again."""
    loss: Tensor = weight * torch.fft.fft(errors, norm="ortho").abs().mean()
    return loss + (1 - weight) * errors.square().mean()
