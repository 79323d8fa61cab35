"""What an operator can ask of the running daemon."""

import asyncio
import contextlib
import time
from typing import Protocol

import msgspec
import structlog

from tickpaper import events
from tickpaper.config.load import load_config
from tickpaper.config.schema import Config
from tickpaper.engine.engine import Engine
from tickpaper.engine.messages import check_message
from tickpaper.errors import InputError, TickpaperError
from tickpaper.service.background import in_background
from tickpaper.service.board import Board
from tickpaper.service.bus import Bus
from tickpaper.service.control import Answer, Request
from tickpaper.service.notify.courier import Recipient, read_recipients
from tickpaper.service.systemd import notify_systemd
from tickpaper.settings import Settings
from tickpaper.validation import suggest

log = structlog.get_logger()


def _needing_a_restart(config: Config) -> dict[str, object]:
    feed = config.feed
    return {
        "state_dir": config.state_dir,
        "metrics.listen": config.metrics.listen,
        "feed.ws_url": feed.ws_url,
        "feed.rest_url": feed.rest_url,
    }


class Operated(Protocol):
    """What the operator needs of the daemon."""

    config: Config
    engine: Engine
    bus: Bus
    board: Board

    def pin(self, config: Config) -> Settings: ...

    async def adopt(self, config: Config, settings: Settings, recipients: list[Recipient]) -> None: ...

    async def settled(self) -> None: ...


class Operator:
    """Answers the control socket and SIGHUP. It owns the count of refused reloads."""

    def __init__(self, daemon: Operated) -> None:
        self.failed_reloads = 0
        self.refused_reload = ""
        self.hangup = asyncio.Event()
        self._daemon = daemon
        self._config_path = (
            daemon.config.path.absolute()
        )  # now, since a plug-in may change the working folder
        self._one_reload = asyncio.Lock()

    async def serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with contextlib.closing(writer), contextlib.suppress(ConnectionError):
            try:
                await self._obey(msgspec.json.decode(await reader.readline(), type=Request))
                answer = Answer(self._daemon.board.status)
            except (TickpaperError, ValueError) as error:
                answer = Answer(error=str(error), bad_input=isinstance(error, InputError))
            writer.write(msgspec.json.encode(answer) + b"\n")
            await writer.drain()

    async def reload_on_hangup(self) -> None:
        while True:
            await self.hangup.wait()
            self.hangup.clear()
            with contextlib.suppress(TickpaperError):
                await self.reload()

    async def reload(self) -> None:
        """Nothing changes until the whole edit is known to be good."""
        async with self._one_reload:
            notify_systemd(f"RELOADING=1\nMONOTONIC_USEC={time.monotonic_ns() // 1000}")
            try:
                config, settings, recipients = await in_background(self._read_edit)
                await self._daemon.adopt(config, settings, recipients)
                self.refused_reload = ""
                log.info("reloaded", config=str(config.path))
            except (TickpaperError, OSError) as error:
                self.failed_reloads += 1
                self.refused_reload = str(error)
                log.error("reload_refused", reason=str(error), effect="the old config runs on")
                kind = InputError if isinstance(error, InputError) else TickpaperError
                raise kind(f"{error}\nThe old config runs on.") from None
            finally:
                notify_systemd("READY=1")

    def _read_edit(self) -> tuple[Config, Settings, list[Recipient]]:
        running = self._daemon.config
        config = load_config(self._config_path)
        for key, value in _needing_a_restart(config).items():
            if value != _needing_a_restart(running)[key]:
                raise InputError(f"{config.path}: a change of {key} needs a restart")
        recipients = read_recipients(config.notify, config.path)
        return config, self._daemon.pin(config), recipients

    async def _obey(self, request: Request) -> None:
        daemon = self._daemon
        if request.action == "reload":
            await self.reload()
        elif request.action != "status":
            names = daemon.engine.settings.strategies
            if request.strategy is not None and request.strategy not in names:
                raise InputError(
                    f"there is no strategy {request.strategy!r}; {suggest(request.strategy, names)}"
                )
            if request.action == "send":
                if request.strategy is None:
                    raise InputError("a message needs the name of a strategy")
                check_message(daemon.engine.runners[request.strategy], request.message)
                daemon.bus.publish(events.Message, request.strategy, request.message)
            else:
                daemon.bus.publish(events.Command, request.action, request.strategy)
            await daemon.settled()
