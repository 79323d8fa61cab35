"""What a model must be fed and what it was trained on. It travels as JSON in the ONNX metadata."""

import math
from typing import Any, Literal

import msgspec
from msgspec import Struct

from tickpaper.errors import InputError
from tickpaper.storage.folder import NewerFormatError

METADATA_KEY = "tickpaper"
CONTRACT_FORMAT = 2  # which added `predicts`, `window` and `definitions`

Predicts = Literal["classes", "up_probability", "return_bps"]
Metrics = dict[str, float | None]  # None where the data gives a metric no value


class Scores(Struct, frozen=True):
    """A model's metrics beside those of its baselines, on the same rows.

    One whose name starts with `random_walk` is a control instead, scored on generated data.
    """

    model: Metrics
    baselines: dict[str, Metrics]
    rows: int

    def as_json(self) -> dict[str, object]:
        """Controls stand apart, so that no script takes a model's lead over one for an edge."""
        scores = self.measured()
        controls = {name: each for name, each in scores.baselines.items() if name.startswith("random_walk")}
        baselines = {name: each for name, each in scores.baselines.items() if name not in controls}
        return {"model": scores.model, "baselines": baselines, "controls": controls, "rows": scores.rows}

    def measured(self) -> "Scores":
        """Without the metrics that have no value, so that each is a number in JSON."""

        def numbers(metrics: Metrics) -> Metrics:
            return {name: x for name, x in metrics.items() if x is not None and math.isfinite(x)}

        return Scores(
            numbers(self.model), {name: numbers(x) for name, x in self.baselines.items()}, self.rows
        )


class Card(Struct, frozen=True, kw_only=True):
    """For people to read. A trainer gives `summary`, `results` and `notes`; `train` adds the rest."""

    summary: str = ""
    results: dict[str, Scores] = {}  # by span, such as "validation" and "test"
    notes: tuple[str, ...] = ()
    inputs: tuple[str, ...] = ()  # file names, without their folders
    params: dict[str, Any] = {}


class Contract(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """`scaling` says what the graph's input is: the engine's `running` z-scores, raw values that are
    scaled `in_graph`, or values that need `none`.
    """

    format: int = CONTRACT_FORMAT
    kind: str  # the trainer's name
    features: tuple[str, ...] = ()
    feature_version: int = 1
    scaling: Literal["running", "in_graph", "none"] = "in_graph"
    interval: str | None = None  # of bars, such as "15m"; None for a book model
    horizon_s: float | None = None
    classes: tuple[str, ...] = ()
    trained_on: tuple[int, int] | None = None  # ns; all that fitting or choosing saw, labels included
    symbols: tuple[str, ...] = ()
    predicts: Predicts | None = None  # if set, `features` are a dataset's columns, for the `onnx` strategy
    window: int = 1
    definitions: dict[str, str] = {}  # the hash of each feature plug-in, by its name in the config
    extras: dict[str, Any] = {}  # the kind's own, as JSON values: see `Model.extras`
    card: Card = Card()


class _Versioned(Struct):
    format: int = CONTRACT_FORMAT


def encode_contract(contract: Contract) -> str:
    """Numbers and arrays from numpy become plain ones."""
    return msgspec.json.encode(contract, enc_hook=lambda value: value.tolist()).decode()


def decode_contract(text: str, name: str) -> Contract:
    try:
        if (found := msgspec.json.decode(text, type=_Versioned).format) > CONTRACT_FORMAT:
            raise NewerFormatError(name, found, CONTRACT_FORMAT)
        return msgspec.json.decode(text, type=Contract)
    except msgspec.DecodeError as error:
        raise InputError(f"{name} has a damaged contract in its metadata: {error}") from None
