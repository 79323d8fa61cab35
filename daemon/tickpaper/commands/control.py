"""Commands that talk to the running daemon."""

from pathlib import Path
from typing import Annotated

import msgspec
from typer import Argument, Option

from tickpaper.commands.options import DEFAULT_CONFIG, ConfigFile
from tickpaper.commands.terminal import print_table
from tickpaper.config.file import blamed_on, read_toml, state_dir_of
from tickpaper.service.control import Request, ask
from tickpaper.service.status import Status
from tickpaper.storage.folder import StateFolder
from tickpaper.units import iso_time

OneOrAll = Annotated[str | None, Argument(help="A strategy's name. Without it, all of them.")]
DaemonFolder = Annotated[
    Path | None, Option("--state-dir", help="The daemon's state folder, instead of finding it through -c.")
]


def _send(request: Request, config: Path, state_dir: Path | None) -> Status:
    if state_dir is None:
        document = read_toml(config)
        with blamed_on(config):
            state_dir = state_dir_of(document, config)
    return ask(StateFolder(state_dir), request)


def _show(status: Status) -> None:
    waiting = [symbol.symbol for symbol in status.symbols if not symbol.tradable]
    print(
        f"{'SIMULATED. ' if status.simulated else ''}Running since {iso_time(status.started_ns)}. "
        f"Connections: {status.connections_open} of {status.connections_wanted}. "
        f"Tradable books: {len(status.symbols) - len(waiting)} of {len(status.symbols)}. "
        f"Frames: {status.frames}."
    )
    if waiting:
        print(f"Not tradable: {', '.join(waiting)}")
    rows = []
    for account in status.accounts:
        held = [f"{position.qty:+.10g} {position.symbol}" for position in account.positions]
        positions = ", ".join(held) if len(held) <= 3 else f"{len(held)} symbols"
        amounts = (f"{usdt:.2f}" for usdt in (account.fees, account.net_pnl, account.equity))
        rows.append(
            (account.strategy, account.standing, positions or "flat", sum(account.fills.values()), *amounts)
        )
    if rows:
        print_table(("strategy", "standing", "positions", "fills", "fees", "net PnL", "equity"), rows, 3)
    for account in status.accounts:
        if account.why:
            print(f"{account.strategy}: {account.why}")


def status(
    config: ConfigFile = DEFAULT_CONFIG,
    state_dir: DaemonFolder = None,
    as_json: Annotated[bool, Option("--json", help="Everything, as JSON.")] = False,
) -> None:
    """Show the running daemon's feed and accounts."""
    answer = _send(Request("status"), config, state_dir)
    if as_json:
        print(msgspec.json.encode(answer).decode())
    else:
        _show(answer)


def pause(
    strategy: OneOrAll = None, config: ConfigFile = DEFAULT_CONFIG, state_dir: DaemonFolder = None
) -> None:
    """Stop opening positions. Strategies keep learning, and may still reduce."""
    _show(_send(Request("pause", strategy), config, state_dir))


def resume(
    strategy: OneOrAll = None, config: ConfigFile = DEFAULT_CONFIG, state_dir: DaemonFolder = None
) -> None:
    """Lift a pause or a halt, and restart a strategy that failed."""
    _show(_send(Request("resume", strategy), config, state_dir))


def flatten(
    strategy: OneOrAll = None, config: ConfigFile = DEFAULT_CONFIG, state_dir: DaemonFolder = None
) -> None:
    """Close positions at market, and pause."""
    _show(_send(Request("flatten", strategy), config, state_dir))


def reset(
    strategy: Annotated[str, Argument(help="A strategy's name.")],
    config: ConfigFile = DEFAULT_CONFIG,
    state_dir: DaemonFolder = None,
) -> None:
    """Close a strategy's positions and give it a fresh account. Its history and its model are kept."""
    _show(_send(Request("reset", strategy), config, state_dir))


def reload(config: ConfigFile = DEFAULT_CONFIG, state_dir: DaemonFolder = None) -> None:
    """Apply edits of the config, without dropping the feed. A bad edit is refused whole."""
    _show(_send(Request("reload"), config, state_dir))


COMMANDS = {"Operate": [status, pause, resume, flatten, reset, reload]}
