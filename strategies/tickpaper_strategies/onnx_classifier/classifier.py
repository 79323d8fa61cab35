"""Works out what a model takes and gives, or says why it cannot be served."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, Literal

import numpy as np

from tickpaper import FEATURE_NAMES, FEATURE_VERSION, STANDARD_FEATURE_COUNT, Array, InputError
from tickpaper.datasets import BOOK_COLUMNS, BOOK_SHAPE, CLASSES
from tickpaper.serving import Model, Port

KINDS = ("mlp", "lob_cnn")
LAYOUTS: dict[tuple[int | None, ...], tuple[str, ...]] = {
    (STANDARD_FEATURE_COUNT,): FEATURE_NAMES[:STANDARD_FEATURE_COUNT],
    (len(FEATURE_NAMES),): FEATURE_NAMES,
    BOOK_SHAPE: BOOK_COLUMNS,
}
FLOATS = (np.float32, np.float64)
TRIALS = 16
LEAST_SUM, MOST_SUM = 0.99, 1.01
LEAST_PROBABILITY = -1e-6  # tree ensembles round a zero to either side

Scaling = Literal["running", "none"]
Predict = Callable[[], Sequence[float]]


def are_probabilities(values: Array) -> Array:
    """For each row. The strategy applies the same rule to plain floats."""
    sums = values.sum(axis=-1)
    return np.asarray((sums > LEAST_SUM) & (sums < MOST_SUM) & (values.min(axis=-1) >= LEAST_PROBABILITY))


class Classifier:
    """A model that was tried on a few made-up rows, and gave three scores for each.

    `source` names what it is fed: the `normalised` or the `raw` features, or the `book` tensor.
    """

    def __init__(
        self, model: Model, logits: bool = False, scaling: Scaling | None = None, output: str | None = None
    ) -> None:
        self.model, self.logits = model, logits
        self.shape = self._check_input()
        self.source = self._check_contract(scaling)
        trials = self._try_out()
        self._port, scores = self._choose_output(trials, output)
        self._keys = None if self._port.dtype else self._order_of(list(trials[0][self._port][0]))
        self._reversed = self._keys is None and self._is_alphabetical(trials, scores)

    def bind(self) -> tuple[Array, Predict]:
        """A flat buffer for one row, and what gives that row's SELL, HOLD and BUY."""
        predict: Predict
        if self._keys:
            # scikit-learn's list of maps is no tensor, so it cannot be bound to a buffer.
            port, run, names = self.model.inputs[0], self.model.session.run, [self._port.name]
            row = np.zeros((1, *self.shape), port.dtype)
            feed, (sell, hold, buy) = {port.name: row}, self._keys

            def predict() -> Sequence[float]:
                found = run(names, feed)[0][0]
                return found[sell], found[hold], found[buy]
        else:
            call = self.model.bind(outputs=[self._port.name])
            row, run = call.inputs[0], call.run
            read = call.outputs[0].reshape(-1)[:: -1 if self._reversed else 1].tolist

            def predict() -> Sequence[float]:
                run()
                return read()  # type: ignore[no-any-return]

        return row.reshape(-1), (lambda: _softmax(*predict())) if self.logits else predict

    def predict_rows(self, rows: Array) -> Array:
        """The same for many rows. Those that are not probabilities come back as NaN."""
        [found] = self.model.run_rows(rows.reshape(-1, *self.shape), outputs=[self._port.name])
        if self._keys:
            found = np.array([[mapping[key] for key in self._keys] for mapping in found])
        scores = found.reshape(len(rows), len(CLASSES)).astype(np.float64)[:, :: -1 if self._reversed else 1]
        with np.errstate(all="ignore"):
            if self.logits:
                scores = np.exp(scores - scores.max(axis=1, keepdims=True))
                scores /= scores.sum(axis=1, keepdims=True)
            return np.where(are_probabilities(scores)[:, None], scores, np.nan)

    def _refusal(self, expected: str, found: object) -> InputError:
        return InputError(f"{self.model.name}: expected {expected}; found {found}")

    def _check_input(self) -> tuple[Any, ...]:
        if self.model.contract:
            self.model.require(*KINDS, feature_version=FEATURE_VERSION, classes=CLASSES)
        match self.model.inputs:
            case [port] if port.shape[1:] in LAYOUTS and port.shape[0] in (1, None) and port.dtype in FLOATS:
                return port.shape[1:]
        found = " and ".join(map(str, self.model.inputs)) or "none"
        raise self._refusal("one input, float or double, shaped [1,12], [1,13] or [1,2,20]", found)

    def _check_contract(self, scaling: Scaling | None) -> str:
        contract = self.model.contract
        if contract and contract.features != LAYOUTS[self.shape]:
            wanted, found = (", ".join(names) for names in (LAYOUTS[self.shape], contract.features))
            raise self._refusal(f"the features {wanted}", f"a contract for {found or 'none'}")
        if self.shape == BOOK_SHAPE:
            return "book"
        if contract:
            trained: Scaling = "running" if contract.scaling == "running" else "none"
            if scaling not in (None, trained):
                raise self._refusal(f'scaling = "{trained}", as in its contract', f'"{scaling}"')
            scaling = trained
        return "raw" if scaling == "none" else "normalised"

    def _try_out(self) -> list[dict[Port, Any]]:
        """It must run on zeros. The other rows may be ones it could never meet, so it may fail on those."""
        model, random = self.model, np.random.default_rng(0)
        rows = random.standard_normal((TRIALS, 1, *self.shape))
        if self.source == "book":
            rows = np.exp(rows) / np.exp(rows).sum(axis=(2, 3), keepdims=True)
        results = [model.run(np.zeros_like(rows[0]))]
        for row in rows:
            with suppress(InputError):
                results.append(model.run(row))
        return [dict(zip(model.outputs, result, strict=True)) for result in results]

    def _choose_output(self, trials: list[dict[Port, Any]], name: str | None) -> tuple[Port, Array]:
        named = [port for port in self.model.outputs if name in (None, port.name)]
        if not named:
            raise self._refusal(f"an output named {name!r}", " and ".join(map(str, self.model.outputs)))
        refusal = None
        for port in named:
            values = [_as_numbers(trial[port]) for trial in trials]
            if any(row.size != len(CLASSES) or row.dtype not in FLOATS for row in values):
                continue
            scores = np.array([row.reshape(-1) for row in values])
            if not len(finite := scores[np.isfinite(scores).all(axis=1)]):
                refusal = self._refusal("numbers", f"that {port.name!r} gives {scores[0].tolist()}")
                continue
            proper = are_probabilities(finite)
            gives_logits = not proper.all()
            if gives_logits == self.logits:
                return port, scores
            if self.logits:
                refusal = self._refusal("logits, as `logits = true` says", f"probabilities in {port.name!r}")
            else:
                shown = ", ".join(f"{value:.3g}" for value in finite[~proper][0])
                found = f"that {port.name!r} gives [{shown}]. If those are logits, set `logits = true`"
                refusal = self._refusal("probabilities that sum to 1", found)
        given = (f"{port.name!r}, {port.type} {list(_as_numbers(trials[0][port]).shape)}" for port in named)
        raise refusal or self._refusal("an output of [1,3] floats: SELL, HOLD, BUY", " and ".join(given))

    def _order_of(self, keys: list[Any]) -> list[Any]:
        """A map's keys as SELL, HOLD, BUY: by name, or else from the least number up."""
        if all(isinstance(key, int) for key in keys):
            return sorted(keys)
        by_name = {key.upper(): key for key in keys}
        if by_name.keys() != set(CLASSES):
            raise self._refusal("classes that are numbers, or SELL, HOLD and BUY", ", ".join(keys))
        return [by_name[name] for name in CLASSES]

    def _is_alphabetical(self, trials: list[dict[Port, Any]], scores: Array) -> bool:
        """scikit-learn sorts named classes, which puts BUY first. Read as usual, it would trade backwards."""
        port = next((port for port in self.model.outputs if port.type == "tensor(string)"), None)
        if port is None:
            return False
        names = [str(trial[port].flat[0]).upper() for trial in trials]
        tops = {(name, row.argmax()) for name, row in zip(names, scores, strict=True) if row.max() > 0.5}
        for order in (CLASSES[::-1], CLASSES):
            if set(names) <= set(CLASSES) and all(order[top] == name for name, top in tops):
                return order != CLASSES
        raise self._refusal("the labels SELL, HOLD and BUY, all in one letter case", sorted(set(names)))


def _as_numbers(output: Any) -> Array:
    if isinstance(output, list) and output and isinstance(output[0], dict):
        return np.array([list(mapping.values()) for mapping in output])
    return output if isinstance(output, np.ndarray) else np.empty(0)


def _softmax(sell: float, hold: float, buy: float) -> tuple[float, float, float]:
    top = max(sell, hold, buy)
    sell, hold, buy = math.exp(sell - top), math.exp(hold - top), math.exp(buy - top)
    total = sell + hold + buy
    return sell / total, hold / total, buy / total
