"""What a kind of model provides, to get `train`, `evaluate`, `card` and `starter-models`."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any

from msgspec import Meta, Struct

from tickpaper.arrays import Array
from tickpaper.errors import InputError, ignore
from tickpaper.serving import Contract, Model, Scores

Share = Annotated[float, Meta(gt=0, lt=1)]


class TrainParams(Struct, frozen=True, kw_only=True):
    """The keys of `--set`. A subclass (frozen, kw_only) adds its own, and can change these defaults.

    A ValueError from `__post_init__` is a clean refusal. A Path is relative to the working folder.
    """

    seed: Annotated[int, Meta(ge=0, lt=2**32)] = 0
    epochs: Annotated[int, Meta(ge=1)] = 50
    patience: Annotated[int, Meta(ge=1)] = 5  # epochs without a better validation loss
    batch_size: Annotated[int, Meta(ge=1)] = 256
    learning_rate: Annotated[float, Meta(gt=0, le=1)] = 1e-3
    weight_decay: Annotated[float, Meta(ge=0, le=100)] = 1e-4
    validation_share: Share = 0.15
    test_share: Share = 0.15


class NoParams(Struct, frozen=True):
    pass


@dataclass(frozen=True)
class Job:
    """One `train` or `evaluate`. The inputs exist, and the trainer reads them."""

    inputs: Sequence[Path]
    params: Any = None  # the trainer's Params, or its EvaluateParams
    symbol: str | None = None  # --symbol: the one to use, or the name for candles that carry none
    device: str = "cpu"
    say: Callable[[str], None] = ignore  # progress
    warn: Callable[[str], None] = ignore
    config: Path | None = None  # -c: whose [features] the inputs may name
    since_ns: int = 0  # a model on named inputs is scored from then on


@dataclass(frozen=True)
class Trained:
    graph: bytes  # from `export_onnx`
    contract: Contract  # with the card's summary, results and notes


@dataclass(frozen=True)
class Evaluation:
    """`rows` has the columns of `--rows`, first `time_ns`: when each prediction was made.

    Those times give the warning of an overlap with the training span. `details` joins `--json`, at the top.
    """

    scores: Scores
    rows: dict[str, Array]
    notes: Sequence[str] = ()
    details: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Starter:
    """A model that ships in the package, and its recipe."""

    path: Path  # beside the strategy, whose `model` parameter has it as the default
    inputs: Sequence[str]  # glob patterns under the data folder, such as "candles/*USDT-15m.parquet"
    params: dict[str, Any] = field(default_factory=dict)  # as with --set
    notes: Sequence[str] = ()  # for the card
    symbol: str | None = None
    first_only: bool = False  # of each pattern's files, by name, which leaves the others to test it


class Trainer(ABC):
    """Its module must import without torch, so that `evaluate` works without the `train` extra.

    The contracts that it makes have the name of its entry point as their `kind`.
    """

    Params: type[Any] = TrainParams
    EvaluateParams: type[Struct] = NoParams  # the keys of `evaluate --set`
    starters: Sequence[Starter] = ()
    requires: tuple[str, ...] = ("torch", "onnx", "onnxscript")  # the modules that `train` imports

    @abstractmethod
    def train(self, job: Job) -> Trained:
        """Read, split, fit, export and score. By now torch, if required, is seeded and on one thread."""

    @abstractmethod
    def evaluate(self, model: Model, job: Job) -> Evaluation:
        """Score the model, through onnxruntime, on all of the inputs."""

    def starter_for(self, inputs: Sequence[Path]) -> Path:
        """The model meant by `evaluate KIND`. Override it to choose among several."""
        if not self.starters:
            raise InputError("this kind has no starter model; name a model file")
        return self.starters[0].path
