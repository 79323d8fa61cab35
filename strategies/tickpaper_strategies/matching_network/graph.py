"""The network with its supports encoded, to an ONNX file and back. Imports torch and onnx."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnx
import torch
from torch import Tensor, nn

from tickpaper import Array, InputError
from tickpaper.training.export import export_onnx
from tickpaper_strategies.matching_network.design import Design, Shape, View
from tickpaper_strategies.matching_network.examples import Examples
from tickpaper_strategies.matching_network.network import RULED_OUT, Matcher, membership
from tickpaper_strategies.matching_network.patterns import POSSIBLE

UNIT = "atr"
CLIP = 5.0
LEAST_UNIT = 1e-7
LEAST_DEVIATION = 1e-6
_PRICE_MOVES = ("return_", "sma_distance_", "trend", "macd", "bollinger_width")
_KEPT = "torch/"  # marks initializers that the graph does not use, and from which `restore` rebuilds it


class Scaler(nn.Module):
    """Moves of the price in true ranges, so that calm and wild markets look alike; then z-scores."""

    mean: Tensor
    deviation: Tensor
    is_move: Tensor
    is_log: Tensor

    def __init__(self, features: Sequence[str]) -> None:
        super().__init__()
        self.unit = features.index(UNIT)
        self.register_buffer("mean", torch.zeros(len(features)))
        self.register_buffer("deviation", torch.ones(len(features)))
        moves = [name == UNIT or name.startswith(_PRICE_MOVES) for name in features]
        self.register_buffer("is_move", torch.tensor(moves))
        self.register_buffer("is_log", torch.tensor([name == "log_volatility" for name in features]).float())

    def _unitless(self, windows: Tensor) -> Tensor:
        unit = windows[:, -1:, self.unit : self.unit + 1].clamp(min=LEAST_UNIT)
        return torch.where(self.is_move, windows / unit, windows) - self.is_log * unit.log()

    def fit(self, windows: Tensor) -> None:
        deviation, self.mean = torch.std_mean(self._unitless(windows).flatten(0, 1), dim=0)
        self.deviation = torch.where(deviation > LEAST_DEVIATION, deviation, 1.0)

    def forward(self, windows: Tensor) -> Tensor:
        return ((self._unitless(windows) - self.mean) / self.deviation).clamp(-CLIP, CLIP)


class Detector(nn.Module):
    """The query side, as design.py describes it. `adopt` gives it its supports."""

    def __init__(self, shape: Shape, view: View) -> None:
        super().__init__()
        self.scaler = Scaler(view.features)
        self.matcher = Matcher(shape, view.window, len(view.features))

    def embed(self, examples: Examples) -> Tensor:
        embedded: Tensor = self.matcher.embed(self.scaler(torch.from_numpy(examples.windows()).float()))
        return embedded

    def adopt(self, embedded: Tensor, design: Design) -> None:
        """`embedded` holds the design's supports, each embedded alone."""
        self.embedded = embedded
        self.supports = self.matcher.encode_supports(embedded)
        self.members = membership(torch.tensor([support.label for support in design.supports]))
        self.log_prior = torch.tensor(np.where(POSSIBLE, np.log(design.shares), RULED_OUT)).float()
        self.trust = torch.tensor(design.trust)[:, None]

    def forward(self, window: Tensor, setup: Tensor, voting: Tensor) -> tuple[Tensor, Tensor]:
        embedded = self.matcher.embed(self.scaler(window))
        logits, shares = self.matcher(embedded, self.supports, self.members * voting[:, None])
        probabilities = (self.trust[setup] * logits + self.log_prior[setup]).softmax(dim=1)
        return probabilities, (probabilities[:, :, None] * shares).sum(dim=1)


def to_graph(detector: Detector, examples: Examples) -> bytes:
    """Checked against torch on `examples`."""
    inputs: dict[str, Array] = {
        "window": examples.windows(),
        "setup": examples.rows["setup"],
        "voting": np.ones((len(examples), len(detector.supports))),
    }
    # The exporter fixes the batch size of an LSTM.
    batched = detector.matcher.shape.embedding == "mlp"
    graph = export_onnx(detector, inputs, ("probabilities", "attention"), batched)
    proto = onnx.load_model_from_string(graph)
    for name, values in (detector.state_dict() | {"embedded": detector.embedded}).items():
        proto.graph.initializer.append(onnx.numpy_helper.from_array(values.numpy(), _KEPT + name))
    return bytes(proto.SerializeToString())


def restore(path: Path, shape: Shape, view: View) -> tuple[Detector, Tensor]:
    """The network in a model file, and its supports as `adopt` was given them."""
    kept = {
        found.name.removeprefix(_KEPT): torch.tensor(onnx.numpy_helper.to_array(found))
        for found in onnx.load_model_from_string(path.read_bytes()).graph.initializer
        if found.name.startswith(_KEPT)
    }
    detector = Detector(shape, view).eval().requires_grad_(False)
    try:
        embedded = kept.pop("embedded")
        detector.load_state_dict(kept)
    except (KeyError, RuntimeError):
        raise InputError(
            f"{path} has lost the weights that encode supports; use it as `train` wrote it"
        ) from None
    return detector, embedded
