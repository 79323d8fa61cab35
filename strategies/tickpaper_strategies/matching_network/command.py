"""`tickpaper supports`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from tickpaper import InputError
from tickpaper.commands import ModelName, Symbol, check_output, replacing, say, warn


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
    from tickpaper.datasets import read_labelled_bars
    from tickpaper.training import Job, find_model, require_train_extra
    from tickpaper_strategies.matching_network.design import KIND
    from tickpaper_strategies.matching_network.training import TRAINER

    found = find_model(model)
    if found.contract is None or found.contract.kind != KIND:
        raise InputError(f"{model} does not vote with examples; name a matching_network model")
    check_output(output, [Path(found.name), examples, *inputs])
    labelled = read_labelled_bars(examples)
    require_train_extra()
    from tickpaper.training.export import with_contract

    changed = TRAINER.with_supports(found, labelled, add, Job(inputs, symbol=symbol, say=say, warn=warn))
    with replacing(output) as file:
        file.write(with_contract(changed.graph, changed.contract))
    say(f"Wrote {output}: {changed.contract.card.summary}")
