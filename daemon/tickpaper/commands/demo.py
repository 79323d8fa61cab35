"""`demo`."""

import os
import re
import shlex
import socket
import struct
import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Annotated, NamedTuple

from typer import Option

from tickpaper.commands.setup import config_template
from tickpaper.commands.terminal import print_accounts
from tickpaper.errors import InputError
from tickpaper.units import HOUR, SECOND

if TYPE_CHECKING:
    from sqlite3 import Connection

    from tickpaper.service.daemon import Daemon

DEMO_PORT = 9464
FIRST_BAR_S = 15
SYMBOLS = ("BTCUSDT", "ETHUSDT")
_ADDRESSES = re.compile(r'^(state_dir|ws_url|rest_url|listen) = "[^"]*"', re.MULTILINE)


class _SoFar(NamedTuple):
    """Where the demo in a folder stopped."""

    config: str
    time_ns: int = 0
    prices: Mapping[str, float] = {}


def demo(
    seconds: Annotated[
        float | None, Option(min=0, help="Stop after this long, instead of at Ctrl-C.")
    ] = None,
    edge_bps: Annotated[
        float, Option(min=0, max=100, help="Predictable move a second, in bps; 0 for none.")
    ] = 3.0,
    seed: Annotated[int, Option(min=0, help="The market's random seed.")] = 0,
    speed: Annotated[float, Option(min=1, max=100, help="Simulated seconds per real second.")] = 1.0,
    listen: Annotated[str | None, Option(help="host:port of the status page and metrics.")] = None,
    state_dir: Annotated[
        Path | None, Option(help="Keep the run in this new folder, or go on with the demo that is in it.")
    ] = None,
) -> None:
    """Run the daemon against a simulated Bybit on this machine."""
    from tickpaper.storage.folder import StateFolder

    os.environ["no_proxy"] = "127.0.0.1"
    with ExitStack() as stack:
        folder = state_dir or Path(stack.enter_context(TemporaryDirectory(prefix="tickpaper-demo-")))
        path, listen = folder / "config.toml", _address(listen)
        with StateFolder(folder).locked():  # a demo that is still running keeps its config
            so_far = _so_far(folder)
            edge = f"a planted edge of {edge_bps:g} bps a second" if edge_bps else "no edge"
            print(f"SIMULATED MARKET, with {edge}. It says nothing about Bybit.")
            print(f"Status page: http://{listen}/")
            print(f"From another terminal: tickpaper status -c {shlex.quote(str(path))}", flush=True)
            _compile_kernels()

            from tickpaper.simulator import GeneratedMarket, serve_in_thread

            clock = _clock(speed, so_far.time_ns)
            # A market that went on with the same seed would repeat what the learners have seen.
            market = GeneratedMarket(
                SYMBOLS, seed=seed + so_far.time_ns // SECOND, edge_bps=edge_bps, prices=so_far.prices
            )
            exchange = stack.enter_context(serve_in_thread(market, clock=clock))
            path.write_text(_addressed(so_far.config, exchange.ws_url, exchange.rest_url, listen), "utf-8")
        _run(path, clock, seconds)


def _run(config: Path, clock: Callable[[], int], seconds: float | None) -> None:
    import asyncio

    from tickpaper.engine.summary import summarise_accounts
    from tickpaper.service.start import run_daemon

    async def stop_in_time(daemon: "Daemon") -> None:
        if seconds is not None:
            await asyncio.sleep(seconds)
            daemon.stop()

    engine = run_daemon(config, simulated=clock, alongside=stop_in_time)
    print("Simulated results:")
    print_accounts(summarise_accounts(engine))


def _so_far(folder: Path) -> _SoFar:
    """Refuses any folder but a demo's own, since its accounts would hold simulated money for good."""
    from tickpaper.input_limits import CONFIG
    from tickpaper.storage.folder import StateFolder
    from tickpaper.storage.journal import Journal

    if not any(folder.iterdir()):
        return _SoFar(config_template())
    path, journal_file = folder / "config.toml", StateFolder(folder).journal
    config = CONFIG.read(path).decode(errors="replace") if path.is_file() else ""
    if config and journal_file.is_file():
        with Journal(journal_file) as journal:
            if (facts := journal.facts()).get("simulated"):
                prices = {symbol: mid for symbol in SYMBOLS if (mid := _last_mid(journal.db, symbol))}
                return _SoFar(config, int(facts.get("time_ns", 0)), prices)
    elif _ADDRESSES.sub("", config) == _ADDRESSES.sub("", config_template()) and 'state_dir = "."' in config:
        return _SoFar(config)  # it was stopped as it started
    raise InputError(f"{folder} is not empty, and holds no demo; simulated results get a folder of their own")


def _last_mid(db: "Connection", symbol: str) -> float | None:
    rows = db.execute("SELECT points FROM mids WHERE symbol = ? ORDER BY rowid DESC", [symbol])
    mids = (mid for (points,) in rows for _, mid in reversed(list(struct.iter_unpack("<qd", points))))
    return next((mid for mid in mids if mid > 0), None)


def _compile_kernels() -> None:
    """On a first run this takes a while, which must not use up the demo's seconds before the hour."""
    import tomllib

    from tickpaper.config.load import build_config
    from tickpaper.service.logs import configure_logging
    from tickpaper.service.start import load_kernels

    configure_logging("info", market="simulated")
    build_config(tomllib.loads(config_template()), Path("config.toml"))
    load_kernels()


def _clock(speed: float, stopped_ns: int) -> Callable[[], int]:
    """Starts just before an hour, so that the bar models need not wait long for their first bar."""
    lead_ns = round(FIRST_BAR_S * speed * SECOND)
    # After a kill the tape runs a little past the journal, which a second lead covers.
    start_ns = max(time.time_ns(), stopped_ns + 2 * lead_ns + HOUR) // HOUR * HOUR - lead_ns
    real_start_ns = time.monotonic_ns()
    return lambda: start_ns + round((time.monotonic_ns() - real_start_ns) * speed)


def _address(asked: str | None) -> str:
    """The usual port, unless a daemon already has it. Port 0 is chosen now, so that it can be printed."""
    if asked and asked != "127.0.0.1:0":
        # It goes into the folder's config as it is, where a quote would spoil the file for good.
        if not re.fullmatch(r"[\w.:%\[\]-]+:\d{1,5}", asked):
            raise InputError(f'--listen cannot be {asked!r}; write "host:port", as "127.0.0.1:{DEMO_PORT}"')
        return asked
    try:
        probe = socket.create_server(("127.0.0.1", 0 if asked else DEMO_PORT))
    except OSError:
        probe = socket.create_server(("127.0.0.1", 0))
    with probe:
        return f"127.0.0.1:{probe.getsockname()[1]}"


def _addressed(config: str, ws_url: str, rest_url: str, listen: str) -> str:
    """Any other edit of the user's stays."""
    values = {"state_dir": ".", "ws_url": ws_url, "rest_url": rest_url, "listen": listen}
    if sorted(_ADDRESSES.findall(config)) != sorted(values):
        raise InputError(f"a demo's config.toml must keep one line for each of {', '.join(values)}")
    return _ADDRESSES.sub(lambda line: f'{line[1]} = "{values[line[1]]}"', config)


COMMANDS = {"Run": [demo]}
