"""`supports`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from tickpaper.commands.models import ModelName, Symbol
from tickpaper.commands.terminal import say, warn
from tickpaper.errors import InputError


def supports(
    model: ModelName,
    examples: Annotated[
        Path, Argument(metavar="EXAMPLES", help="CSV with time and label, and perhaps symbol and direction.")
    ],
    inputs: Annotated[list[Path], Argument(metavar="CANDLES...", help="The candles that hold those bars.")],
    output: Annotated[Path, Option("--output", "-o", help="The .onnx file to write.")],
    add: Annotated[bool, Option("--add", help="Keep all of the model's own examples too.")] = False,
    symbol: Symbol = None,
) -> None:
    """Give a matching network your own labelled examples, without training it again."""
    from tickpaper.data.labelled import read_labelled_bars
    from tickpaper.storage.outputs import check_output, replacing
    from tickpaper.training import Job, workflow

    found = workflow.find_model(model)
    with_supports = found.contract and getattr(
        workflow.find_trainer(found.contract.kind), "with_supports", None
    )
    if not with_supports:
        raise InputError(f"{model} does not vote with examples; name a matching_network model")
    check_output(output, [Path(found.name), examples, *inputs])
    labelled = read_labelled_bars(examples)
    workflow.require_train_extra()
    from tickpaper.training.export import with_contract

    changed = with_supports(found, labelled, add, Job(inputs, symbol=symbol, say=say, warn=warn))
    with replacing(output) as file:
        file.write(with_contract(changed.graph, changed.contract))
    say(f"Wrote {output}: {changed.contract.card.summary}")


COMMANDS = {"Models": [supports]}
