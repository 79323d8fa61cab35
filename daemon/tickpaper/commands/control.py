"""Commands that talk to the running daemon."""

import os
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Annotated

import msgspec
from typer import Argument, Option

from tickpaper.commands.options import DEFAULT_CONFIG, ConfigFile
from tickpaper.commands.terminal import print_table
from tickpaper.config.file import blamed_on, read_toml, state_dir_of
from tickpaper.errors import InputError
from tickpaper.input_limits import MESSAGE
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


def send(
    strategy: Annotated[str, Argument(help="A strategy's name.")],
    message: Annotated[str | None, Argument(help="A JSON object. Without it, one a line from stdin.")] = None,
    config: ConfigFile = DEFAULT_CONFIG,
    state_dir: DaemonFolder = None,
) -> None:
    """Give a strategy a message, such as a signal made elsewhere. It is on disk when this returns."""

    def deliver(raw: bytes) -> None:
        MESSAGE.check("the text", len(raw))
        try:
            text = raw.decode("utf-8-sig")
        except UnicodeDecodeError:
            raise InputError("the message is not UTF-8 text") from None
        _send(Request("send", strategy, text), config, state_dir)

    if message not in (None, "-"):
        return deliver(os.fsencode(str(message)))
    refused = 0
    # One bad line must not end a feed that runs for days.
    for number, line in _stdin_lines():
        try:
            deliver(line)
        except InputError as error:
            refused += 1
            print(f"line {number}: {error}", file=sys.stderr, flush=True)
    if refused:
        raise InputError(f"{refused} of the lines were refused, and the others delivered")
    return None


def _stdin_lines() -> Iterator[tuple[int, bytes]]:
    """Those that are not blank. An overlong one ends the input, since it may have no end."""
    for number, line in enumerate(iter(partial(sys.stdin.buffer.readline, MESSAGE.most_bytes + 2), b""), 1):
        MESSAGE.check(f"nothing more was delivered: line {number}", len(line.rstrip(b"\r\n")))
        if line.strip():
            yield number, line.strip()


def reload(config: ConfigFile = DEFAULT_CONFIG, state_dir: DaemonFolder = None) -> None:
    """Apply edits of the config, without dropping the feed. A bad edit is refused whole."""
    _show(_send(Request("reload"), config, state_dir))


COMMANDS = {"Operate": [status, pause, resume, flatten, reset, reload, send]}
