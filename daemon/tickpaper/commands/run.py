"""`run` and `demo`."""

import os
import re
import socket
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from tickpaper.commands.options import DEFAULT_CONFIG, ConfigFile
from tickpaper.commands.setup import config_template
from tickpaper.commands.terminal import print_accounts
from tickpaper.errors import InputError
from tickpaper.units import HOUR, SECOND

if TYPE_CHECKING:
    from tickpaper.service.daemon import Daemon

DEMO_PORT = 9464
FIRST_BAR_S = 15


def run(config: ConfigFile = DEFAULT_CONFIG) -> None:
    """Paper-trade Bybit live. No API key is used, and no real order can be placed."""
    import signal

    signal.signal(signal.SIGHUP, signal.SIG_IGN)  # a reload asked for while starting must not end us
    from tickpaper.service.start import run_daemon

    run_daemon(config)


def demo(
    seconds: Annotated[
        float | None, Option(min=0, help="Stop after this long, instead of at Ctrl-C.")
    ] = None,
    edge_bps: Annotated[
        float, Option(min=0, max=100, help="The edge planted in the market; 0 for none.")
    ] = 3.0,
    seed: Annotated[int, Option(min=0, help="The market's seed.")] = 0,
    speed: Annotated[float, Option(min=1, max=100, help="Simulated seconds per real second.")] = 1.0,
    listen: Annotated[str | None, Option(help="host:port of the status page and metrics.")] = None,
    state_dir: Annotated[Path | None, Option(help="Keep the run in this new folder.")] = None,
) -> None:
    """Run the daemon against a simulated Bybit on loopback."""
    import asyncio

    from tickpaper.engine.summary import summarise_accounts
    from tickpaper.service.start import run_daemon
    from tickpaper.simulator import GeneratedMarket, serve_in_thread

    async def stop_in_time(daemon: "Daemon") -> None:
        if seconds is not None:
            await asyncio.sleep(seconds)
            daemon.stop()

    if state_dir and state_dir.exists() and any(state_dir.iterdir()):
        raise InputError(f"{state_dir} is not empty; simulated results get a folder of their own")
    os.environ["no_proxy"] = "127.0.0.1"
    print(
        f"SIMULATED MARKET, with a planted edge of {edge_bps:g} bps a second. It says nothing about Bybit.",
        flush=True,
    )
    _compile_kernels()
    clock = _demo_clock(speed)
    market = GeneratedMarket(["BTCUSDT", "ETHUSDT"], seed=seed, edge_bps=edge_bps)
    with (
        tempfile.TemporaryDirectory(prefix="tickpaper-demo-") as scratch,
        serve_in_thread(market, clock=clock) as exchange,
    ):
        folder, listen = state_dir or Path(scratch), listen or _free_address()
        folder.mkdir(parents=True, exist_ok=True)
        path = folder / "config.toml"
        path.write_text(_demo_config(exchange.ws_url, exchange.rest_url, listen), "utf-8")
        print(f"Status page: http://{listen}/   Control: tickpaper status -c {path}", flush=True)
        engine = run_daemon(path, simulated=clock, alongside=stop_in_time)
    print("Simulated results:")
    print_accounts(summarise_accounts(engine))


def _compile_kernels() -> None:
    """On a first run this takes a while, which must not use up the demo's seconds before the hour."""
    import tomllib

    from tickpaper.config.load import build_config
    from tickpaper.market.market import Market

    Market("", build_config(tomllib.loads(config_template()), Path("config.toml")).settings)


def _demo_clock(speed: float) -> Callable[[], int]:
    """Starts just before the hour, so that the bar models need not wait long for their first bar."""
    start_ns = time.time_ns() // HOUR * HOUR - round(FIRST_BAR_S * speed * SECOND)
    real_start_ns = time.monotonic_ns()
    return lambda: start_ns + round((time.monotonic_ns() - real_start_ns) * speed)


def _free_address() -> str:
    """The usual port, unless a daemon already has it."""
    try:
        probe = socket.create_server(("127.0.0.1", DEMO_PORT))
    except OSError:
        probe = socket.create_server(("127.0.0.1", 0))
    with probe:
        return f"127.0.0.1:{probe.getsockname()[1]}"


def _demo_config(ws_url: str, rest_url: str, listen: str) -> str:
    text = config_template()
    for key, value in {"state_dir": ".", "ws_url": ws_url, "rest_url": rest_url, "listen": listen}.items():
        text, count = re.subn(rf'^{key} = "[^"]*"', f'{key} = "{value}"', text, flags=re.MULTILINE)
        assert count == 1, f"the template must set {key} once"
    return text


COMMANDS = {"Run": [run, demo]}
