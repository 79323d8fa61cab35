"""`train`, `evaluate` and `supports` for the matching network. Torch is imported only when it is needed."""

from collections.abc import Sequence
from pathlib import Path

import msgspec
from msgspec import structs

from tickpaper import InputError
from tickpaper.bars import BAR_FEATURE_VERSION, INTERVALS_NS
from tickpaper.datasets import Candles, LabelledBar, common_interval, read_candles
from tickpaper.serving import Card, Contract, Model
from tickpaper.training import Evaluation, Job, Starter, Trained, Trainer, split_by_time
from tickpaper_strategies.matching_network.design import (
    KIND,
    STARTER,
    View,
    read_design,
)
from tickpaper_strategies.matching_network.examples import Examples, make_examples, random_walk
from tickpaper_strategies.matching_network.params import MatchingParams
from tickpaper_strategies.matching_network.patterns import CLASSES
from tickpaper_strategies.matching_network.scoring import prediction_rows, score

WALK_BARS = 10_000
NOTES = (
    "The setup baseline knows only the setup, and how often each pattern followed it in training. "
    "Only a log loss below its log loss shows any skill.",
    "random_walk is this model on generated bars with nothing to predict, and random_walk_baseline is the "
    "setup baseline on the same. A gain that is there too comes from how the labels are defined.",
)


def _control(like: Candles, view: View) -> Examples | None:
    """None where a column is so often missing that no bar of the walk is whole."""
    walk = make_examples([random_walk(like, WALK_BARS + view.warm_up)], view, Job(())).labelled()
    return walk if len(walk) else None


class MatchingTrainer(Trainer):
    """Fits and scores the detector, and gives a trained one other supports."""

    Params = MatchingParams
    starters = (
        Starter(
            STARTER,
            ["candles/*USDT-15m.parquet"],
            notes=["A starter model: it shows the method at work, and has no proven edge after costs."],
        ),
    )

    def train(self, job: Job) -> Trained:
        from tickpaper_strategies.matching_network.graph import to_graph
        from tickpaper_strategies.matching_network.learning import learn

        params: MatchingParams = job.params
        candles = read_candles(job.inputs, job.warn, job.symbol, params.interval)
        interval = common_interval(candles)
        examples = make_examples(candles, params.view, job).labelled()
        split = split_by_time(examples.rows["time_ns"], examples.rows["known_ns"], params)
        detector, design = learn(examples[split.train], examples[split.validation], job)
        job.say("Exporting and scoring.")
        graph = to_graph(detector, examples[split.validation].spread(256))
        model, control = Model(graph), _control(candles[0], params.view)
        results = {
            "validation": score(model, design, examples[split.validation])[0],
            "test": score(model, design, examples[split.test], control)[0],
        }
        summary = (
            f"five chart patterns on {interval} bars, judged {params.horizon_bars} bars later, "
            f"by the vote of {len(design.supports)} examples."
        )
        contract = Contract(
            kind=KIND,
            features=params.features,
            feature_version=BAR_FEATURE_VERSION,
            interval=interval,
            horizon_s=params.horizon_bars * INTERVALS_NS[interval] / 1e9,
            classes=CLASSES,
            trained_on=split.trained_on,
            symbols=examples.symbols,
            extras=msgspec.to_builtins(design),
            card=Card(summary=summary, results=results, notes=NOTES),
        )
        return Trained(graph, contract)

    def evaluate(self, model: Model, job: Job) -> Evaluation:
        contract, design, view = read_design(model)
        candles = read_candles(job.inputs, job.warn, job.symbol, contract.interval)
        examples = make_examples(candles, view, job).labelled()
        if not len(examples):
            raise InputError(
                f"no bar can be scored: each needs {view.warm_up} whole {contract.interval} bars up to it, "
                f"and {view.horizon_bars} after it"
            )
        scores, predictions = score(model, design, examples, _control(candles[0], view))
        return Evaluation(scores, prediction_rows(design, examples, predictions), NOTES)

    def with_supports(self, model: Model, labelled: Sequence[LabelledBar], add: bool, job: Job) -> Trained:
        """The same network, voting with a user's examples."""
        from tickpaper_strategies.matching_network.own_supports import encode, find_examples

        contract, design, view = read_design(model)
        candles = read_candles(job.inputs, job.warn, job.symbol, contract.interval)
        seen = make_examples(candles, view, job)
        examples = find_examples(labelled, seen, job)
        graph, design = encode(Path(model.name), design, examples, add)
        first_ns, last_ns = int(examples.rows["time_ns"].min()), int(examples.rows["known_ns"].max())
        span = contract.trained_on or (first_ns, last_ns)
        card = structs.replace(
            contract.card,
            summary=f"{len(examples)} of its {len(design.supports)} examples were given after training.",
            results={},
            notes=("Its scores are unknown. Run `tickpaper evaluate` on candles later than its examples.",),
            inputs=tuple(dict.fromkeys([*contract.card.inputs, *(path.name for path in job.inputs)])),
        )
        changed = structs.replace(
            contract,
            trained_on=(min(span[0], first_ns), max(span[1], last_ns)),
            symbols=tuple(sorted({*contract.symbols, *seen.symbols})),
            extras=msgspec.to_builtins(design),
            card=card,
        )
        return Trained(graph, changed)


TRAINER = MatchingTrainer()
