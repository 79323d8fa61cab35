"""What commands show a person: warnings and progress on stderr, tables on stdout."""

import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager

import msgspec

from tickpaper.rows import AccountSummary


def say(message: str) -> None:
    sys.stderr.write(f"{message}\n")  # in one piece, since threads share it


def warn(message: str) -> None:
    say(f"warning: {message}")


@contextmanager
def progress_bar(description: str, total: float) -> Iterator[Callable[[int], None] | None]:
    """Yields what advances the bar, or None where nobody is watching."""
    if not sys.stderr.isatty():
        yield None
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as progress:
        task = progress.add_task(description, total=total)
        yield lambda amount: progress.advance(task, amount)


def print_json(value: object) -> None:
    print(msgspec.json.format(msgspec.json.encode(value, enc_hook=lambda array: array.tolist())).decode())


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]], text_columns: int = 1) -> None:
    """The first `text_columns` align left and the rest right. No cell is read as markup, or cut short."""
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for index, name in enumerate(header):
        table.add_column(Text(name), justify="left" if index < text_columns else "right")
    for row in rows:
        table.add_row(*(Text(str(cell)) for cell in row))
    Console(width=1000).print(table)


def print_accounts(accounts: Sequence[AccountSummary], stops: Mapping[str, str] | None = None) -> None:
    """`stops` has words for what stopped each strategy along the way, if anything did."""
    if not accounts:
        return
    rows = []
    for account in accounts:
        gross = account.net_pnl + account.fees - account.funding
        amounts = (gross, account.fees, account.funding, account.net_pnl, account.equity)
        stopped = (stops or {}).get(account.strategy) or account.standing
        standing = stopped if stopped.startswith(account.standing) else f"{account.standing} ({stopped})"
        rows.append((account.strategy, standing, account.fills, *(f"{usdt:.2f}" for usdt in amounts)))
    print_table(
        ("strategy", "standing", "fills", "gross PnL", "fees", "funding", "net PnL", "equity"), rows, 2
    )
    at_mid = any(account.valued_at == "mid" for account in accounts)
    price = "the mid where there is no mark price" if at_mid else "the mark"
    print(f"In USDT. Open positions are valued at {price}, before the cost of closing them.")
