"""The control socket: one JSON line each way, on a Unix socket that only its owner can use."""

import contextlib
import socket
from typing import Literal

import msgspec
from msgspec import Struct

from tickpaper.errors import InputError, TickpaperError
from tickpaper.events import Action
from tickpaper.input_limits import MESSAGE
from tickpaper.service.status import Status
from tickpaper.storage.folder import StateFolder

MAX_REQUEST_BYTES = 8 * MESSAGE.most_bytes  # escaping can make a message six times as long
ANSWER_WITHIN_S = 120  # a reload may compile kernels and ask Bybit for instruments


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
