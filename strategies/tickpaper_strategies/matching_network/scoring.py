"""A model's predictions through onnxruntime, and their scores beside the baselines."""

from typing import NamedTuple

import numpy as np

from tickpaper import Array
from tickpaper.serving import Model, Scores
from tickpaper.training import classification_metrics
from tickpaper_strategies.matching_network.design import Design, entropy
from tickpaper_strategies.matching_network.examples import Examples
from tickpaper_strategies.matching_network.patterns import BREAK, CLASSES, POSSIBLE, QUIET, SETUPS, TREND

ROWS_PER_DRAW = 64  # few-shot scores draw their supports again this often
FEW_SHOTS = (1, 5)
FEW_SHOT_ROWS = 20_000


class Predictions(NamedTuple):
    probabilities: Array
    entropy: Array  # of the attention
    nearest: Array  # the support with the most attention


def predict(model: Model, design: Design, examples: Examples, shots: int | None = None) -> Predictions:
    """With `shots`, only that many supports of each class take part, drawn at random."""
    random = np.random.default_rng(0)
    labels = np.array([support.label for support in design.supports])
    members = [np.flatnonzero(labels == label) for label in range(len(CLASSES))]
    parts = []
    for start in range(0, len(examples), ROWS_PER_DRAW):
        part = examples[start : start + ROWS_PER_DRAW]
        voting = np.ones((len(part), len(labels)), np.float32)
        if shots:
            voting[:, np.concatenate([random.permutation(own)[shots:] for own in members])] = 0
        probabilities, attention = model.run_rows(part.windows(), part.rows["setup"], voting)
        parts.append((probabilities, entropy(attention), attention.argmax(axis=1)))
    return Predictions(*map(np.concatenate, zip(*parts, strict=True)))


def _metrics(probabilities: Array, examples: Examples) -> dict[str, float | None]:
    labels, setups = examples.rows["label"], examples.rows["setup"]
    top_two = np.argsort(-probabilities, axis=1, kind="stable")[:, :2]
    found = classification_metrics(probabilities, labels)
    found["top_2_accuracy"] = float((top_two == labels[:, None]).any(axis=1).mean())
    for setup in (TREND, BREAK):
        own = setups == setup
        within = classification_metrics(probabilities[own], labels[own]) if own.any() else {}
        found |= {f"{SETUPS[setup]}_{name}": within.get(name) for name in ("accuracy", "log_loss")}
    return found


def _few_shot_accuracy(model: Model, design: Design, examples: Examples, shots: int) -> float:
    # A quiet bar has one possible class, so it is right without a vote.
    open_questions = examples[examples.rows["setup"] != QUIET]
    if not len(open_questions):
        return 1.0
    asked = open_questions.spread(FEW_SHOT_ROWS)
    wrong = predict(model, design, asked, shots).probabilities.argmax(axis=1) != asked.rows["label"]
    return float(1 - wrong.mean() * len(open_questions) / len(examples))


def _model_and_baseline(
    model: Model, design: Design, examples: Examples, predictions: Predictions
) -> tuple[dict[str, float | None], ...]:
    own = _metrics(predictions.probabilities, examples)
    for shots in FEW_SHOTS:
        own[f"accuracy_{shots}_shot"] = _few_shot_accuracy(model, design, examples, shots)
    own["attention_entropy"] = float(predictions.entropy.mean())
    return own, _metrics((POSSIBLE * design.shares)[examples.rows["setup"]], examples)


def score(
    model: Model, design: Design, examples: Examples, walk: Examples | None = None
) -> tuple[Scores, Predictions]:
    """The setup baseline knows the setup, and gives each class its share of it in training."""
    predictions = predict(model, design, examples)
    own, baseline = _model_and_baseline(model, design, examples, predictions)
    baselines = {"setup": baseline}
    if walk is not None:
        on_walk = _model_and_baseline(model, design, walk, predict(model, design, walk))
        baselines["random_walk"], baselines["random_walk_baseline"] = on_walk
    return Scores(own, baselines, len(examples)), predictions


def prediction_rows(design: Design, examples: Examples, predictions: Predictions) -> dict[str, Array]:
    rows, probabilities = examples.rows, predictions.probabilities
    return {
        "time_ns": rows["time_ns"],
        "symbol": np.array(examples.symbols)[rows["symbol"]],
        "setup": np.array(SETUPS)[rows["setup"]],
        "direction": rows["direction"],
        "label": np.array(CLASSES)[rows["label"]],
        "predicted": np.array(CLASSES)[probabilities.argmax(axis=1)],
        "confidence": probabilities.max(axis=1),
        **{f"p_{name}": probabilities[:, label] for label, name in enumerate(CLASSES)},
        "attention_entropy": predictions.entropy,
        "nearest": np.array([support.name for support in design.supports], object)[predictions.nearest],
    }
