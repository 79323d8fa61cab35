"""`export`."""

import sys
from typing import Annotated

from typer import Argument

from tickpaper.commands.options import StateDir
from tickpaper.commands.terminal import warn
from tickpaper.errors import InputError

TABLES = (
    "trips, fills, orders, signals, ledger, equity, accounts, refusals, order_updates, "
    "epochs, health, models or notices."
)


def export(state_dir: StateDir, table: Annotated[str, Argument(help=TABLES)]) -> None:
    """Print a table of the journal as CSV. Works while the daemon runs."""
    from tickpaper.storage.export import QUERIES, export_table, omissions
    from tickpaper.storage.folder import StateFolder
    from tickpaper.storage.journal import Journal
    from tickpaper.validation import suggest

    if table not in (known := [*QUERIES, "trips"]):
        raise InputError(f"there is no table {table!r}; {suggest(table, known)}")
    with Journal(StateFolder(state_dir).journal) as journal:
        for omission in omissions(journal, table):
            warn(omission)
        if table == "trips":
            from tickpaper.report.trips import export_trips

            export_trips(journal, sys.stdout)
        else:
            export_table(journal, table, sys.stdout)


COMMANDS = {"Study": [export]}
