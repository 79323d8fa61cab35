"""The control socket: one JSON line each way, on a Unix socket that only its owner can use."""

import asyncio
import contextlib
import socket
from collections.abc import Awaitable, Callable
from typing import Literal

import msgspec
from msgspec import Struct

from tickpaper.errors import InputError, TickpaperError
from tickpaper.events import Action
from tickpaper.input_limits import MESSAGE
from tickpaper.service.status import Status
from tickpaper.storage.folder import StateFolder, status_of

MAX_REQUEST_BYTES = 8 * MESSAGE.most_bytes  # escaping can make a message six times as long
ANSWER_WITHIN_S = 120  # a reload may compile kernels and ask Bybit for instruments
LOOK_EVERY_S = 0.25

Serve = Callable[[asyncio.StreamReader, asyncio.StreamWriter], Awaitable[None]]


class Request(Struct):
    action: Action | Literal["status", "reload", "send"]
    strategy: str | None = None
    message: str = ""


class Answer(Struct):
    status: Status | None = None
    error: str = ""
    bad_input: bool = False


def listen(folder: StateFolder) -> socket.socket:
    """Call it with the folder locked, so that any socket found there is a dead daemon's."""
    server = socket.socket(socket.AF_UNIX)
    folder.control_socket.unlink(missing_ok=True)
    # From inside the folder, because a socket's path may have only 107 bytes.
    with contextlib.chdir(folder.path):
        server.bind(folder.control_socket.name)
    folder.control_socket.chmod(0o600)  # before anyone can connect
    server.listen()
    return server


class Listener:
    """Owns the daemon's end of the socket, and makes it again if its file is removed."""

    def __init__(self, folder: StateFolder, serve: Serve) -> None:
        self._folder, self._serve = folder, serve
        self._server: asyncio.Server | None = None
        self._inode = 0

    async def open(self) -> None:
        self.close()
        bound = listen(self._folder)
        self._server = await asyncio.start_unix_server(self._serve, sock=bound, limit=MAX_REQUEST_BYTES)
        self._inode = self._folder.control_socket.stat().st_ino

    async def keep_open(self) -> None:
        while True:
            await asyncio.sleep(LOOK_EVERY_S)
            found = status_of(self._folder.control_socket)
            if (found is None or found.st_ino != self._inode) and not self._folder.lost_its_lock():
                with contextlib.suppress(FileNotFoundError):  # the folder is still being deleted
                    await self.open()

    def close(self) -> None:
        if self._server:
            self._server.close()
            self._server = None
            if not self._folder.lost_its_lock():  # or the socket there may be another daemon's
                self._folder.control_socket.unlink(missing_ok=True)


def ask(folder: StateFolder, request: Request) -> Status:
    with socket.socket(socket.AF_UNIX) as client:
        client.settimeout(ANSWER_WITHIN_S)
        try:
            with contextlib.chdir(folder.path):
                client.connect(folder.control_socket.name)
            client.sendall(msgspec.json.encode(request) + b"\n")
            line = client.makefile("rb").readline()
        except (FileNotFoundError, ConnectionRefusedError):
            raise TickpaperError(
                f"no daemon is running on {folder.path}; `tickpaper run` starts one"
            ) from None
        except PermissionError:
            raise TickpaperError(f"only the daemon's own user may use {folder.control_socket}") from None
        except TimeoutError:
            raise TickpaperError(f"the daemon gave no answer in {ANSWER_WITHIN_S} s") from None
    if not line:
        raise TickpaperError("the daemon stopped before it answered")
    answer = msgspec.json.decode(line, type=Answer)
    if answer.status is None:
        raise (InputError if answer.bad_input else TickpaperError)(answer.error)
    return answer.status
