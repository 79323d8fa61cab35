"""Reads the URLs, and hands them to the process that sends. They go nowhere else."""

import hashlib
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import msgspec

from tickpaper.config.schema import Notify
from tickpaper.errors import InputError, TickpaperError
from tickpaper.input_limits import URLS
from tickpaper.service.notify.letters import SEND_S, Letter, Message, Outcome, Receipt

MAX_URLS = 20
START_UP_S = 60
KEY_ROUNDS = 100_000
NO_ANSWER = Outcome(problem="the process that runs Apprise failed")


class Recipient:
    """One URL. People know it by its line in the file."""

    def __init__(self, url: str, line: int) -> None:
        self._url = url
        self.line = line
        # Names its bookmark. The hash is slow, since a mail URL may hold a password that can be guessed.
        self.key = hashlib.pbkdf2_hmac("sha256", url.encode(), b"tickpaper", KEY_ROUNDS).hex()[:12]

    def send(self, message: Message, receipt: Receipt | None = None, lock: int | None = None) -> Outcome:
        """Blocks. The sender holds `lock`, a file descriptor, for as long as it lives."""
        return _post(Letter([self._url], message, receipt), lock)[0]


def read_recipients(notify: Notify, config: Path) -> list[Recipient]:
    """Refuses the whole file if Apprise does not accept one of its lines."""
    if (path := notify.urls_file) is None:
        return []
    blame = f"{config}: notify.urls_file"
    if find_spec("apprise") is None:
        raise InputError(
            f"{blame} needs Apprise, which is not installed; in a clone, run: pip install '.[notify]'"
        )
    try:
        lines = [line.strip() for line in URLS.read(path).decode("utf-8-sig").splitlines()]
    except OSError as error:
        raise InputError(f"{blame}: cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise InputError(f"{blame}: {path} is not UTF-8 text") from None
    urls = {line: lines.index(line) + 1 for line in lines if line and not line.startswith("#")}
    if not 0 < len(urls) <= MAX_URLS:
        raise InputError(f"{blame}: {path} has {len(urls)} URLs; it needs 1 to {MAX_URLS}, one a line")
    for number, outcome in zip(urls.values(), _post(Letter(list(urls))), strict=True):
        if outcome == NO_ANSWER:
            raise TickpaperError(f"{blame} cannot be checked: {outcome.problem}")
        if outcome.problem:
            raise InputError(f"{blame}: line {number} of {path}: {outcome.problem}")
    return [Recipient(url, number) for url, number in urls.items()]


def _post(letter: Letter, lock: int | None = None) -> list[Outcome]:
    """Through a pipe, since anyone on the machine can read a process's arguments."""
    try:
        ended = subprocess.run(
            [sys.executable, "-P", "-m", f"{__package__}.worker"],
            input=msgspec.json.encode(letter),
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            timeout=START_UP_S + SEND_S,
            pass_fds=() if lock is None else (lock,),
            process_group=0,  # so that Ctrl-C does not cut a message off
        )
        return msgspec.json.decode(ended.stdout, type=list[Outcome])
    except (OSError, subprocess.TimeoutExpired, msgspec.DecodeError):
        return [NO_ANSWER] * len(letter.urls)
