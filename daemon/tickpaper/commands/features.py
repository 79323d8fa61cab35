"""`features`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from tickpaper.commands.options import FeaturesConfig, Recordings
from tickpaper.commands.terminal import print_table, progress_bar, say, warn

if TYPE_CHECKING:
    from tickpaper.datasets.table import Dataset


def features(
    recordings: Recordings,
    output: Annotated[Path, Option("--output", "-o", help="A .csv or .parquet file.")],
    normalised: Annotated[bool, Option("--normalised", help="Add the z-scores that models are fed.")] = False,
    book: Annotated[bool, Option("--book", help="Add the book tensor, 20 levels a side.")] = False,
    horizon_s: Annotated[
        list[float] | None, Option("--horizon-s", help="Add the forward return and its label. Repeatable.")
    ] = None,
    threshold_bps: Annotated[
        float | None, Option(help="A move within this is HOLD. By default, a third of moves are.")
    ] = None,
    symbol: Annotated[list[str] | None, Option(help="Only this one. Repeatable.")] = None,
    fee_bps: Annotated[float | None, Option(help="One side's fee. By default, Bybit's taker fee.")] = None,
    config: FeaturesConfig = None,
    interval: Annotated[str | None, Option(help="A row for each closed bar of this, such as 1h.")] = None,
    levels: Annotated[int, Option(help="Add the price and size of this many levels a side.")] = 0,
    named: Annotated[
        list[str] | None, Option("--input", help="Add a column by name, such as BTCUSDT.rsi. Repeatable.")
    ] = None,
) -> None:
    """Write features, a row per book message or per bar, and show whether a horizon can pay."""
    from tickpaper.datasets.opening import make_dataset, open_for
    from tickpaper.datasets.table import Recipe
    from tickpaper.storage.outputs import check_output

    fee_bps = Recipe.fee_bps if fee_bps is None else fee_bps
    recipe = Recipe(
        normalised, book, horizon_s or (), threshold_bps, symbol or (), fee_bps, interval, levels, named or ()
    )
    inputs, recipe = open_for(recordings, recipe, config, warn)
    check_output(output, inputs.files)
    with progress_bar("Computing", inputs.total_bytes) as advance:
        dataset = make_dataset(inputs, recipe, warn, advance)
        dataset.write(output)
    unit = f"{recipe.interval} bar" if recipe.interval else "order book"
    if not dataset.rows:
        of_symbols = f" for {', '.join(symbol)}" if symbol else ""
        return warn(f"the input has no {unit}{of_symbols}; {output} has no rows")
    _print_profile(dataset)
    for asked_s in recipe.horizons_s:
        if all(found.horizon_s != asked_s for found in dataset.moves()):
            warn(f"no row has a label at {asked_s:g} s, since no unbroken stretch of the input is that long")
    return say(f"Wrote {dataset.rows:,} rows to {output}.")


def _print_profile(dataset: "Dataset") -> None:
    health = [(*found[:2], *(f"{value:.3g}" for value in found[2:])) for found in dataset.health()]
    print_table(("feature", "health", "mean", "lowest", "highest"), health, 2)
    moves = [
        (
            found.symbol,
            f"{found.horizon_s:g} s",
            f"{found.labelled:,}",
            f"{dataset.thresholds_bps[found.horizon_s]:.2f}",
            *(f"{share:.1%}" for share in found.class_shares),
            f"{found.mean_move_bps:.2f}",
            f"{found.round_trip_bps:.2f}",
            f"{found.share_above_cost:.1%}",
        )
        for found in dataset.moves()
    ]
    if moves:
        print()
        labels = ("symbol", "horizon", "labels", "threshold", "SELL", "HOLD", "BUY")
        print_table((*labels, "mean move", "round trip", "moves above it"), moves)
        spread = "" if dataset.recipe.interval else " and the spread"
        print(f"In bps. A round trip is two fees{spread}. Where the mean move is below it, trading")
        print("every row loses money even with every direction right.")


COMMANDS = {"Study": [features]}
