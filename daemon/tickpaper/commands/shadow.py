"""`shadow`."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from tickpaper.commands.options import InstrumentsFile
from tickpaper.commands.terminal import progress_bar, say, warn
from tickpaper.errors import InputError
from tickpaper.settings import QueueModel


def shadow(
    recordings: Annotated[
        list[Path], Argument(metavar="TAPE...", help="Book and trades for the orders' span.")
    ],
    orders: Annotated[
        Path, Option(help="CSV with placed_ns, cancel_ns, side, price and qty, or Bybit's order history.")
    ],
    instruments: InstrumentsFile = None,
    symbol: Annotated[
        str | None, Option(help="Needed if the tape has several, and the CSV no such column.")
    ] = None,
    queue_model: Annotated[
        QueueModel, Option(help="How an order's place in the queue is judged.")
    ] = "estimate",
    in_book: Annotated[
        bool,
        Option("--in-book", help="The tape's books hold these orders: take each out for its paper twin."),
    ] = False,
) -> None:
    """Play real orders as paper orders, and print them again with `paper_fill_ns`."""
    from tickpaper.bybit.instruments import read_catalogue
    from tickpaper.data.inputs import Inputs
    from tickpaper.data.orders import read_orders
    from tickpaper.replay import own_orders, shadow
    from tickpaper.storage.export import write_csv

    listed = read_orders(orders, warn)
    header, rows, real = listed.header, listed.rows, listed.orders
    inputs = Inputs(recordings, warn)
    symbol = symbol or (min(inputs.symbols) if len(inputs.symbols) == 1 else None)
    catalogue = read_catalogue(instruments) if instruments else None
    symbols = sorted({order.symbol or symbol or "" for order in real})
    if "" in symbols:
        raise InputError("say which symbol the orders are for, with --symbol or a `symbol` column")
    readings = []
    for name in symbols:
        own = [order for order in real if (order.symbol or symbol) == name]
        if catalogue:
            shadow.check_grid(own, catalogue.require(name), orders)
        readings += [(name, group) for group in (own_orders.strangers(own) if in_book else [own])]
    fills: dict[int, int | None] = {}
    with progress_bar("Shadowing", inputs.total_bytes * len(readings)) as advance:
        for name, own in readings:
            stream = inputs.events(advance)
            if in_book:
                stream = own_orders.without(stream, name, own)
            found = shadow.shadow_fills(stream, name, own, queue_model, warn)
            fills |= {order.line: fill for order, fill in zip(own, found, strict=True)}
    times = [fills[order.line] for order in real]
    write_csv(
        sys.stdout, [*header, "paper_fill_ns"], ([*row, at] for row, at in zip(rows, times, strict=True))
    )

    if real and listed.has_fills:
        verdicts = shadow.score(real, times)
        kinds = ", ".join(f"{verdicts[kind]} {kind}" for kind in shadow.WRONG)
        say(f"{1 - verdicts['right'] / len(real):.1%} of {len(real)} orders are wrong: {kinds}.")
        if not in_book:
            say("If the tape's books hold these orders, add --in-book, or each may wait behind itself.")


COMMANDS = {"Study": [shadow]}
