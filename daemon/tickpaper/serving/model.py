"""An ONNX file as a session, and the fast way to call it again and again."""

import re
from collections.abc import Collection, Sequence
from functools import partial
from hashlib import file_digest
from pathlib import Path
from typing import Any, NamedTuple, TypeVar
from weakref import WeakValueDictionary

import msgspec
import numpy as np
import onnxruntime

from tickpaper.arrays import Array
from tickpaper.config.file import model_files
from tickpaper.errors import InputError
from tickpaper.input_limits import JSON_WEIGHTS, read_document
from tickpaper.serving.contract import METADATA_KEY, Contract, decode_contract
from tickpaper.serving.graph_text import class_names

Extras = TypeVar("Extras")

ROWS_PER_RUN = 4096
_FATAL_ONLY = 4  # errors are raised, so onnxruntime need not print them too
_DTYPES = {
    "tensor(float)": np.float32,
    "tensor(double)": np.float64,
    "tensor(int64)": np.int64,
    "tensor(int32)": np.int32,
    "tensor(bool)": np.bool_,
}


class Port(NamedTuple):
    """An input or output of a graph. An axis of any length is None."""

    name: str
    type: str
    shape: tuple[int | None, ...]

    @property
    def dtype(self) -> Any:
        """None for anything but a plain tensor of numbers."""
        return _DTYPES.get(self.type)

    def __str__(self) -> str:
        axes = ",".join("N" if axis is None else str(axis) for axis in self.shape)
        return f"{self.name!r}, {self.type} [{axes}]"


def _ports(arguments: Sequence[Any]) -> list[Port]:
    return [
        Port(found.name, found.type, tuple(axis if isinstance(axis, int) else None for axis in found.shape))
        for found in arguments
    ]


def reason(error: Exception) -> str:
    """The message of onnxruntime on one line, without its status code."""
    return " ".join(re.sub(r"^\[ONNXRuntimeError\] : \d+ : \w+ : ", "", str(error)).split())


class Call:
    """Fill `inputs` in place, `run()`, and read `outputs`, which the next run overwrites.

    Nothing is allocated or converted per run. The outputs' shapes must not depend on the inputs' values.
    """

    def __init__(self, model: "Model", inputs: list[Array], names: Sequence[str]) -> None:
        self.inputs = inputs
        self.outputs = [np.array(output, order="C") for output in model.run(*inputs, outputs=names)]
        self._model, self._binding = model, model.session.io_binding()
        view = onnxruntime.OrtValue.ortvalue_from_numpy
        for port, array in zip(model.inputs, inputs, strict=True):
            self._binding.bind_ortvalue_input(port.name, view(array))
        for name, array in zip(names, self.outputs, strict=True):
            self._binding.bind_ortvalue_output(name, view(array))
        self.run = partial(model.session.run_with_iobinding, self._binding)


class Model:
    """A graph, run on one thread. Strategies get theirs from `load_model`; trainers can pass bytes."""

    def __init__(self, source: Path | bytes) -> None:
        self.name = str(source) if isinstance(source, Path) else "the model"
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.log_severity_level = _FATAL_ONLY
        try:
            self.session = onnxruntime.InferenceSession(
                source, options, providers=["CPUExecutionProvider"], enable_fallback=False
            )
        except Exception as error:  # onnxruntime's errors have no common base
            raise InputError(f"{self.name} is not an ONNX model that can be run: {reason(error)}") from None
        self.inputs, self.outputs = _ports(self.session.get_inputs()), _ports(self.session.get_outputs())
        self.class_names = class_names(source.read_bytes() if isinstance(source, Path) else source)
        text = self.session.get_modelmeta().custom_metadata_map.get(METADATA_KEY)
        self.contract = None if text is None else decode_contract(text, self.name)

    def require(
        self,
        *kinds: str,
        feature_version: int | None = None,
        known_features: Collection[str] | None = None,
        classes: Sequence[str] | None = None,
    ) -> Contract:
        """The contract. Raises InputError unless it is of one of `kinds`, and agrees with all else given."""
        contract, wanted = self.contract, " or ".join(kinds)
        if contract is None:
            problem = f"expected a {wanted} model, found one with no contract in its metadata"
        elif contract.kind not in kinds:
            problem = f"expected a {wanted} model, found a {contract.kind} model"
        elif feature_version not in (None, contract.feature_version):
            problem = f"expected features of version {feature_version}, found {contract.feature_version}"
        elif known_features is not None and (unknown := set(contract.features) - set(known_features)):
            problem = (
                f"expected features among {', '.join(known_features)}; found {', '.join(sorted(unknown))}"
            )
        elif classes is not None and tuple(classes) != contract.classes:
            problem = (
                f"expected the classes {', '.join(classes)}; found {', '.join(contract.classes) or 'none'}"
            )
        else:
            return contract
        raise InputError(f"{self.name}: {problem}. `tickpaper train {kinds[0]}` makes one that fits")

    def extras(self, wanted: type[Extras]) -> Extras:
        """The contract's `extras` as a typed Struct. A trainer stores one with `msgspec.to_builtins`."""
        try:
            return msgspec.convert(self.contract.extras if self.contract else {}, wanted)
        except msgspec.ValidationError as error:
            raise InputError(f"{self.name} has a damaged contract in its metadata: {error}") from None

    def run(self, *inputs: Array, outputs: Sequence[str] | None = None) -> list[Any]:
        """One plain run, with the inputs in the graph's order and cast to its types."""
        try:
            pairs = zip(self.inputs, inputs, strict=True)
            feed = {port.name: np.ascontiguousarray(array, port.dtype) for port, array in pairs}
            return list(self.session.run(outputs, feed))
        except Exception as error:
            raise InputError(f"{self.name} failed to run: {reason(error)}") from None

    def run_rows(self, *inputs: Array, outputs: Sequence[str] | None = None) -> list[Array]:
        """For evaluation: the first axis of each input and output is the row. Needs one row or more.

        A graph that takes just one row at a time is called once for each.
        """
        step = 1 if self.inputs[0].shape[:1] == (1,) else ROWS_PER_RUN
        parts = [
            self.run(*(array[start : start + step] for array in inputs), outputs=outputs)
            for start in range(0, len(inputs[0]), step)
        ]
        return [np.concatenate(output) for output in zip(*parts, strict=True)]

    def bind(self, *examples: Array, outputs: Sequence[str] | None = None) -> Call:
        """A Call with its own buffers, tried once. They are copies of `examples`, one for each input,
        or else zeros, with length 1 on each free axis.
        """
        examples = examples or tuple(np.zeros([axis or 1 for axis in port.shape]) for port in self.inputs)
        if len(examples) != len(self.inputs):
            raise InputError(f"{self.name}: expected {len(examples)} inputs, found {len(self.inputs)}")
        buffers = [np.array(x, port.dtype, order="C") for port, x in zip(self.inputs, examples, strict=True)]
        return Call(self, buffers, outputs or [port.name for port in self.outputs])


_loaded: WeakValueDictionary[tuple[Path, bytes], Model] = WeakValueDictionary()


def read_json_text(path: Path) -> str:
    """Of a model that keeps its weights as JSON, if it is within the limits of size and nesting."""
    return read_document(path, JSON_WEIGHTS)


def load_model(path: Path) -> Model:
    """Every symbol and strategy that names this file shares one session, until the file is changed."""
    digest = b""
    try:
        for file in model_files(path):
            with file.open("rb") as content:
                digest += file_digest(content, "sha256").digest()
    except OSError as error:
        raise InputError(f"cannot read the model {path}: {error.strerror}") from None
    model = _loaded.get((path, digest))
    if model is None:
        model = _loaded[path, digest] = Model(path)
    return model
