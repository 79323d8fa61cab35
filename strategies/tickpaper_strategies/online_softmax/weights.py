"""The learner's weights as JSON: the compact form, and the fuller one of a warm start."""

from pathlib import Path
from typing import Annotated, Any, TypeVar

import msgspec
import numpy as np
from msgspec import Meta, Struct

from tickpaper import FEATURE_VERSION, Array, InputError
from tickpaper_strategies.online_softmax.softmax import BIAS, CLASSES

WARM_START_FORMAT = 1

Count = Annotated[int, Meta(ge=0, le=10**18)]
Number = Annotated[float, Meta(ge=-1e12, le=1e12)]
Square = Annotated[float, Meta(ge=0, le=1e24)]
Stored = TypeVar("Stored")


class Weights(Struct):
    updates: Count
    bias: list[Number]
    weights: list[Number]  # class by class: SELL, HOLD, BUY


class Learned(Weights):
    """With all that Adam needs to go on as if it had not stopped."""

    adam_steps: Count
    first_moment: list[Number]  # the weights' and then the bias's
    second_moment: list[Square]


class WarmStart(Struct):
    format: int
    feature_version: int
    labels: str  # the rule that the weights were learned under
    trained_on: tuple[int, int]
    symbols: dict[str, Learned]


def _flatten(matrix: Array, inputs: int) -> list[float]:
    return [*matrix[:, :inputs].ravel().tolist(), *matrix[:, BIAS].tolist()]


def _fill(matrix: Array, inputs: int, values: list[float]) -> None:
    matrix[:, :inputs], matrix[:, BIAS] = np.reshape(values[:-CLASSES], (CLASSES, inputs)), values[-CLASSES:]


def weights_of(model: Any) -> Weights:
    values = _flatten(model["weights"], model["inputs"])
    return Weights(int(model["updates"]), values[-CLASSES:], values[:-CLASSES])


def learned_by(model: Any) -> Learned:
    first, second = (_flatten(model[name], model["inputs"]) for name in ("first_moment", "second_moment"))
    return Learned(*msgspec.structs.astuple(weights_of(model)), int(model["adam_steps"]), first, second)  # type: ignore[call-arg]


def adopt(model: Any, given: Weights, path: Path) -> None:
    """Without its moments Adam starts afresh, which keeps its first steps the usual size."""
    inputs = int(model["inputs"])
    sizes = {"bias": CLASSES, "weights": CLASSES * inputs}
    if isinstance(given, Learned):
        sizes |= dict.fromkeys(("first_moment", "second_moment"), CLASSES * (inputs + 1))
    for name, size in sizes.items():
        if (found := len(getattr(given, name))) != size:
            mend = (
                "; 36 go with `extended = false`, and 39 with `extended = true`" if name == "weights" else ""
            )
            raise InputError(f"{path}: expected {size} numbers in `{name}`, found {found}{mend}")
    model["updates"] = given.updates
    _fill(model["weights"], inputs, given.weights + given.bias)
    if isinstance(given, Learned):
        model["adam_steps"] = given.adam_steps
        _fill(model["first_moment"], inputs, given.first_moment)
        _fill(model["second_moment"], inputs, given.second_moment)


def _read(path: Path, wanted: type[Stored], what: str) -> Stored:
    from tickpaper.serving import read_json_text  # onnxruntime is slow to import

    try:
        return msgspec.json.decode(read_json_text(path), type=wanted, strict=False)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except msgspec.DecodeError as error:
        raise InputError(f"{path}: expected {what}: {error}") from None


def read_weights(path: Path) -> Weights:
    return _read(path, Weights, "JSON with `updates`, `bias` and `weights`, as from `tickpaper weights`")


def read_warm_start(path: Path, labels: str) -> WarmStart:
    start = _read(path, WarmStart, "the JSON of `tickpaper weights --warm-start`")
    for what, wanted, found in (
        ("format", WARM_START_FORMAT, start.format),
        ("features of version", FEATURE_VERSION, start.feature_version),
        ("labels by", labels, start.labels),
    ):
        if wanted != found:
            raise InputError(f"{path}: expected {what} {wanted}, found {found}; replay with this config")
    return start
