"""Works out what a model gives, or says why it cannot be served."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from operator import itemgetter
from typing import Any

import numpy as np

from tickpaper import Array, InputError
from tickpaper.datasets import CLASSES
from tickpaper.serving import Model, Port
from tickpaper_strategies.onnx_classifier.layout import FLOATS, ModelKeys, layout_of, refusal

TRIALS = 16
LEAST_SUM, MOST_SUM = 0.99, 1.01
LEAST_PROBABILITY = -1e-6  # tree ensembles round a zero to either side
OUTPUTS = {
    "classes": ((3,), "[1,3] floats: SELL, HOLD, BUY"),
    "up_probability": ((1, 2), "[1,1] or [1,2] floats, the last for a rise"),
    "return_bps": ((1,), "[1,1] floats"),
}
CLASS_NAMES = (CLASSES, ("SELL", "BUY"), ("DOWN", "UP"), ("SHORT", "LONG"), ("FALSE", "TRUE"), ("0", "1"))

Predict = Callable[[], Sequence[float]]


def are_probabilities(values: Array) -> Array:
    """For each row. The strategy applies the same rule to plain floats."""
    if values.shape[-1] == 1:
        values = np.concatenate([1 - values, values], axis=-1)
    sums = values.sum(axis=-1)
    return np.asarray((sums > LEAST_SUM) & (sums < MOST_SUM) & (values.min(axis=-1) >= LEAST_PROBABILITY))


class Predictor:
    """A model that was tried on a few made-up rows.

    It gives a regressor's one number, or the probabilities of SELL, HOLD and BUY. Two classes have no HOLD.
    """

    def __init__(self, model: Model, keys: ModelKeys | None = None) -> None:
        keys = keys or ModelKeys()
        self.model, self.layout, self._logits = model, layout_of(model, keys), keys.logits
        self.is_regressor = self.layout.predicts == "return_bps"
        if self.is_regressor and keys.logits:
            raise InputError('`logits` is for a classifier, and this model predicts "return_bps"')
        trials = self._try_out()
        self._port, scores = self._choose_output(trials, keys.output)
        self._count = scores.shape[1]
        self._keys = None if self._port.dtype else self._in_order(list(trials[0][self._port][0]))
        self._order = list(range(self._count)) if self._keys else self._order_of_scores(trials, scores)

    def bind(self) -> tuple[Array, Predict]:
        """A flat buffer for one decision's input, and what gives the answer to it."""
        predict: Predict
        row = np.zeros((1, *self.layout.shape), self.model.inputs[0].dtype)
        if keys := self._keys:
            # scikit-learn's list of maps is no tensor, so it cannot be bound to a buffer.
            run, names, feed = self.model.session.run, [self._port.name], {self.model.inputs[0].name: row}
            pick = itemgetter(*keys)

            def predict() -> Sequence[float]:
                return pick(run(names, feed)[0][0])  # type: ignore[no-any-return]
        else:
            call = self.model.bind(row, outputs=[self._port.name])
            row, run, scores, order = call.inputs[0], call.run, call.outputs[0].reshape(-1), self._order
            read: Predict = scores.tolist if order == sorted(order) else lambda: scores[order].tolist()

            def predict() -> Sequence[float]:
                run()
                return read()

        if self.is_regressor or (self._count == len(CLASSES) and not self._logits):
            return row.reshape(-1), predict
        return row.reshape(-1), lambda: _as_classes(predict(), self._logits)

    def predict_rows(self, rows: Array) -> Array:
        """The same for many decisions. Answers of no use come back as NaN."""
        [found] = self.model.run_rows(rows.reshape(-1, *self.layout.shape), outputs=[self._port.name])
        if self._keys:
            found = np.array([[mapping[key] for key in self._keys] for mapping in found])
        scores = found.reshape(len(rows), self._count).astype(np.float64)[:, self._order]
        if self.is_regressor:
            return np.where(np.isfinite(scores), scores, np.nan)
        with np.errstate(all="ignore"):
            if self._count == 1:
                scores = np.hstack([0 * scores if self._logits else 1 - scores, scores])
            if self._logits:
                scores = np.exp(scores - scores.max(axis=1, keepdims=True))
                scores /= scores.sum(axis=1, keepdims=True)
            if self._count < len(CLASSES):
                scores = np.insert(scores, 1, 0.0, axis=1)
            return np.where(are_probabilities(scores)[:, None], scores, np.nan)

    def _try_out(self) -> list[dict[Port, Any]]:
        """It must run on zeros. The other rows may be ones it could never meet, so it may fail on those."""
        model, random = self.model, np.random.default_rng(0)
        rows = random.standard_normal((TRIALS, 1, *self.layout.shape))
        if self.layout.source == "book":
            rows = np.exp(rows) / np.exp(rows).sum(axis=(2, 3), keepdims=True)
        elif self.layout.source is None:
            rows[::2] = np.abs(rows[::2])  # prices and sizes, of which it may take a logarithm
        results = [model.run(np.zeros_like(rows[0]))]
        for row in rows:
            with suppress(InputError):
                results.append(model.run(row))
        return [dict(zip(model.outputs, result, strict=True)) for result in results]

    def _choose_output(self, trials: list[dict[Port, Any]], name: str | None) -> tuple[Port, Array]:
        model, (counts, wanted) = self.model, OUTPUTS[self.layout.predicts]
        named = [port for port in model.outputs if name in (None, port.name)]
        if not named:
            raise refusal(model, f"an output named {name!r}", " and ".join(map(str, model.outputs)))
        problem = None
        for port in named:
            values = [_as_numbers(trial[port]) for trial in trials]
            if all(row.size in counts and row.dtype in FLOATS for row in values):
                scores = np.array([row.reshape(-1) for row in values])
                if (problem := self._objection(port, scores)) is None:
                    return port, scores
        given = (f"{port.name!r}, {port.type} {list(_as_numbers(trials[0][port]).shape)}" for port in named)
        mend = f'`predicts` is "{self.layout.predicts}", and can be {", ".join(OUTPUTS)}'
        raise problem or refusal(model, f"an output of {wanted}", f"{' and '.join(given)}. {mend}")

    def _objection(self, port: Port, scores: Array) -> InputError | None:
        if not len(finite := scores[np.isfinite(scores).all(axis=1)]):
            return refusal(self.model, "numbers", f"that {port.name!r} gives {scores[0].tolist()}")
        proper = are_probabilities(finite)
        # A single logit can lie between 0 and 1 on every trial.
        if self.is_regressor or self._logits != proper.all() or (self._logits and scores.shape[1] == 1):
            return None
        if self._logits:
            return refusal(self.model, "logits, as `logits = true` says", f"probabilities in {port.name!r}")
        shown = ", ".join(f"{value:.3g}" for value in finite[~proper][0])
        found = f"that {port.name!r} gives [{shown}]. If those are logits, set `logits = true`"
        return refusal(
            self.model, "probabilities that sum to 1" if scores.shape[1] > 1 else "a probability", found
        )

    def _in_order(self, classes: Sequence[Any]) -> list[Any]:
        """From a fall to a rise: by name, or else from the least number up."""
        if all(isinstance(each, int) for each in classes):
            return sorted(classes)
        by_name = {each.upper(): each for each in classes}
        for names in CLASS_NAMES:
            if by_name.keys() == set(names) and len(names) == len(classes):
                return [by_name[name] for name in names]
        known = "SELL, HOLD and BUY" if len(classes) > 2 else "SELL and BUY, DOWN and UP, or SHORT and LONG"
        raise refusal(self.model, f"classes that are numbers, or {known}", ", ".join(classes))

    def _order_of_scores(self, trials: list[dict[Port, Any]], scores: Array) -> list[int]:
        """scikit-learn sorts named classes, which puts BUY first. Read as usual, it would trade backwards."""
        listed, usual = self.model.class_names, list(range(self._count))
        if self._count == 1:
            return usual
        if len(listed) == self._count:
            return [listed.index(name) for name in self._in_order(listed)]
        port = next((port for port in self.model.outputs if port.type == "tensor(string)"), None)
        if port is None:
            return usual
        # A graph that does not list its classes shows their order by the labels that it gives.
        names = [str(trial[port].flat[0]).upper() for trial in trials]
        tops = {(name, row.argmax()) for name, row in zip(names, scores, strict=True) if row.max() > 0.5}
        for known in (each for each in CLASS_NAMES if len(each) == self._count and set(names) <= set(each)):
            for order in (sorted(known), known):
                if all(order[top] == name for name, top in tops):
                    return [order.index(name) for name in known]
        raise refusal(self.model, "the labels SELL, HOLD and BUY, all in one letter case", sorted(set(names)))


def _as_numbers(output: Any) -> Array:
    if isinstance(output, list) and output and isinstance(output[0], dict):
        return np.array([list(mapping.values()) for mapping in output])
    return output if isinstance(output, np.ndarray) else np.empty(0)


def _as_classes(scores: Sequence[float], logits: bool) -> Sequence[float]:
    if len(scores) == 1:
        scores = (0.0 if logits else 1 - scores[0], scores[0])
    if logits:
        top = max(scores)
        odds = [math.exp(score - top) for score in scores]
        total = sum(odds)
        scores = [each / total for each in odds]
    return scores if len(scores) == len(CLASSES) else (scores[0], 0.0, scores[1])
