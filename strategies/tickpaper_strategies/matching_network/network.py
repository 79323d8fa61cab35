"""The matching network of Vinyals et al. (2016), for any windows and any classes. Imports torch."""

import math

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from tickpaper_strategies.matching_network.design import Shape

FIRST_SCALE = 10.0
GREATEST_SCALE = 30.0  # exp(-2 x this) is still far from float32's smallest number
RULED_OUT = -1e4  # as a logit: exactly 0 after a softmax, and with no NaN in any gradient


class ConvLstm(nn.Module):
    """Convolutions find local shapes, and a bidirectional LSTM reads them in order."""

    def __init__(self, features: int, width: int, dropout: float) -> None:
        super().__init__()
        self.local = nn.Sequential(
            *(nn.Conv1d(features, width, 3, padding=1), nn.BatchNorm1d(width), nn.ReLU()),
            *(nn.Conv1d(width, width, 3, padding=1), nn.BatchNorm1d(width), nn.ReLU()),
            nn.MaxPool1d(2, ceil_mode=True),
        )
        self.lstm = nn.LSTM(width, width // 2, batch_first=True, bidirectional=True)
        self.project = nn.Sequential(
            nn.Dropout(dropout), nn.Linear(width // 2 * 2, width), nn.ReLU(), nn.Linear(width, width)
        )

    def forward(self, windows: Tensor) -> Tensor:
        _, (last, _) = self.lstm(self.local(windows.transpose(1, 2)).transpose(1, 2))
        embedded: Tensor = self.project(torch.cat([last[0], last[1]], dim=1))
        return embedded


def _mlp(inputs: int, width: int, dropout: float) -> nn.Module:
    return nn.Sequential(
        *(nn.Flatten(), nn.Linear(inputs, width), nn.ReLU(), nn.Dropout(dropout)),
        *(nn.Linear(width, width), nn.ReLU(), nn.Linear(width, width)),
    )


class Matcher(nn.Module):
    """`members` is [1 or queries, classes, supports], and is 1 where a support votes for a class."""

    def __init__(self, shape: Shape, window: int, features: int) -> None:
        super().__init__()
        self.shape, width = shape, shape.width
        self.embed = (
            _mlp(window * features, width, shape.dropout)
            if shape.embedding == "mlp"
            else ConvLstm(features, width, shape.dropout)
        )
        if shape.context_steps:
            self.support_lstm = nn.LSTM(width, width, bidirectional=True)
            self.query_lstm = nn.LSTMCell(2 * width, width)
        # A softmax over bare cosines cannot give one of five classes more than 0.65.
        self.log_scale = nn.Parameter(torch.tensor(math.log(FIRST_SCALE)))

    def scale(self) -> Tensor:
        return self.log_scale.exp().clamp(max=GREATEST_SCALE)

    def encode_supports(self, embedded: Tensor) -> Tensor:
        """Each support in the light of all the others."""
        if self.shape.context_steps:
            onward, backward = self.support_lstm(embedded)[0].chunk(2, dim=1)
            embedded = embedded + onward + backward
        return normalize(embedded, dim=1)

    def encode_queries(self, embedded: Tensor, supports: Tensor, members: Tensor) -> Tensor:
        """Each step reads the supports that resemble the query so far, and revises it."""
        hidden, cell = embedded, torch.zeros_like(embedded)
        silence = (1 - members.sum(dim=1)) * RULED_OUT
        for _ in range(self.shape.context_steps):
            read = (self.scale() * normalize(hidden, dim=1) @ supports.T + silence).softmax(dim=1) @ supports
            hidden, cell = self.query_lstm(torch.cat([embedded, read], dim=1), (hidden, cell))
            hidden = hidden + embedded
        return normalize(hidden, dim=1)

    def forward(self, embedded: Tensor, supports: Tensor, members: Tensor) -> tuple[Tensor, Tensor]:
        """Logits as if the classes were equally common, and each support's share of its own class's vote."""
        queries = self.encode_queries(embedded, supports, members)
        likeness = members * (self.scale() * (queries @ supports.T - 1)).exp()[:, None]
        totals, counts = likeness.sum(dim=2), members.sum(dim=2)
        if self.shape.head == "prototype":
            prototypes = members @ supports / counts[:, :, None]
            logits = -self.scale() / 2 * (queries[:, None] - prototypes).square().sum(dim=2)
        else:
            logits = (totals / counts).log()
        return logits, likeness / totals[:, :, None]

    def classify(self, queries: Tensor, supports: Tensor, labels: Tensor) -> Tensor:
        """Logits from windows. The supports' labels count from 0, and leave none out."""
        embedded = self.embed(torch.cat([queries, supports]))
        encoded = self.encode_supports(embedded[len(queries) :])
        logits: Tensor = self(embedded[: len(queries)], encoded, membership(labels))[0]
        return logits


def membership(labels: Tensor) -> Tensor:
    return nn.functional.one_hot(labels).T[None].float()
