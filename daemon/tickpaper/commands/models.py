"""`train`, `evaluate`, `card` and `starter-models`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import msgspec
from typer import Argument, Option

from tickpaper.commands.options import AsJson, FeaturesConfig, ModelName, Symbol
from tickpaper.commands.terminal import print_json, print_table, say, warn
from tickpaper.errors import InputError
from tickpaper.units import iso_time

if TYPE_CHECKING:
    from tickpaper.serving import Contract, Scores

Data = Annotated[
    list[Path], Argument(metavar="INPUT...", help="Recordings for a book model; candles for a bar model.")
]
Device = Annotated[str, Option(help="Where torch trains: cpu, cuda, cuda:1, mps.")]


def train(
    kind: Annotated[str, Argument(metavar="KIND", help="Such as gbm or mlp, or your own file.py:function.")],
    inputs: Data,
    output: Annotated[Path, Option("--output", "-o", help="The .onnx file to write.")],
    settings: Annotated[
        list[str] | None,
        Option("--set", metavar="KEY=VALUE", help="Repeatable. `tickpaper card KIND --keys` lists the keys."),
    ] = None,
    symbol: Symbol = None,
    device: Device = "cpu",
    config: FeaturesConfig = None,
) -> None:
    """Fit a model, and score it beside its baselines on later data."""
    from tickpaper.training import Job, workflow

    job = Job(inputs, None, symbol, device, say, warn, config)
    _print_card(workflow.train(kind, job, workflow.read_settings(settings or ()), output))
    say(f"Wrote {output}.")


def evaluate(
    model: ModelName,
    inputs: Data,
    symbol: Symbol = None,
    as_json: AsJson = False,
    rows: Annotated[Path | None, Option(help="Write each prediction to this CSV file.")] = None,
    settings: Annotated[
        list[str] | None, Option("--set", metavar="KEY=VALUE", help="Such as horizon_s=5. Repeatable.")
    ] = None,
    config: FeaturesConfig = None,
) -> None:
    """Score a model beside its baselines."""
    from tickpaper.storage.outputs import check_output, write_csv
    from tickpaper.training import Job, workflow

    if rows:
        check_output(rows, [*inputs, Path(model)])
    job = Job(inputs, symbol=symbol, say=say, warn=warn, config=config)
    evaluation = workflow.evaluate(model, job, workflow.read_settings(settings or ()))
    if rows:
        write_csv(rows, evaluation.rows)
    if as_json:
        print_json(evaluation.scores.as_json() | {"notes": evaluation.notes} | evaluation.details)
    else:
        _print_scores(f"{evaluation.scores.rows:,} predictions", evaluation.scores)
        for note in evaluation.notes:
            print(note)


def card(
    model: ModelName,
    as_json: AsJson = False,
    keys: Annotated[bool, Option("--keys", help="List a kind's keys for `train --set` instead.")] = False,
) -> None:
    """Show what a model was trained on, and how it scored."""
    from tickpaper.training import workflow

    if keys:
        for field in msgspec.structs.fields(workflow.find_trainer(model).Params):
            print(f"{field.encode_name}={msgspec.json.encode(field.default, enc_hook=str).decode()}")
    elif (contract := workflow.find_model(model).contract) is None:
        raise InputError(f"{model} has no card, since `tickpaper train` did not make it; try `evaluate`")
    elif as_json:
        print_json(contract)
    else:
        _print_card(contract)


def starter_models(
    data: Annotated[Path, Argument(metavar="DATA", help="A folder with tapes/ and candles/ in it.")],
    kinds: Annotated[list[str] | None, Argument(metavar="[KIND]...", help="By default, all.")] = None,
    device: Device = "cpu",
) -> None:
    """Train the starter models again, in place of those installed."""
    from tickpaper.training.workflow import rebuild_starters

    for path, contract in rebuild_starters(data, kinds or (), device, say, warn):
        _print_card(contract)
        say(f"Wrote {path}.")


def _print_scores(title: str, scores: "Scores") -> None:
    def cell(value: float | None) -> str:
        if value is None:
            return "-"
        return f"{value:,}" if isinstance(value, int) else f"{value:#.4g}"

    columns = {"model": scores.model, **scores.baselines}
    names = dict.fromkeys(name for metrics in columns.values() for name in metrics)
    rows = [(name, *(cell(metrics.get(name)) for metrics in columns.values())) for name in names]
    print_table((title, *columns), rows)


def _print_card(contract: "Contract") -> None:
    card = contract.card
    print(f"{contract.kind}: {card.summary}")
    if contract.trained_on:
        span = " to ".join(map(iso_time, contract.trained_on))
        symbols = f" on {', '.join(contract.symbols)}" if contract.symbols else ""
        files = f" Inputs: {', '.join(card.inputs)}." if card.inputs else ""
        print(f"Trained{symbols} from {span}.{files}")
    if card.params:
        print("Settings:", *(f"{key}={msgspec.json.encode(x).decode()}" for key, x in card.params.items()))
    for span, scores in card.results.items():
        print()
        _print_scores(f"{span}, {scores.rows:,} rows", scores)
    print("", *card.notes, sep="\n")


COMMANDS = {"Models": [train, evaluate, card, starter_models]}
