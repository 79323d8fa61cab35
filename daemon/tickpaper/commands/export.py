"""`export`."""

import sys
from typing import Annotated

from typer import Argument

from tickpaper.commands.options import StateDir
from tickpaper.errors import InputError

TABLES = (
    "fills, orders, signals, ledger, equity, accounts, refusals, order_updates, epochs, health or notices."
)


def export(state_dir: StateDir, table: Annotated[str, Argument(help=TABLES)]) -> None:
    """Print a table of the journal as CSV. Works while the daemon runs."""
    from tickpaper.storage.export import QUERIES, export_table
    from tickpaper.storage.folder import StateFolder
    from tickpaper.storage.journal import Journal
    from tickpaper.validation import suggest

    if table not in QUERIES:
        raise InputError(f"there is no table {table!r}; {suggest(table, QUERIES)}")
    with Journal(StateFolder(state_dir).journal) as journal:
        export_table(journal, table, sys.stdout)


COMMANDS = {"Study": [export]}
