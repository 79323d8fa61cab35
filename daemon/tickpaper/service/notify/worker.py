"""The process that sends. Only it imports Apprise, whose logs and errors may quote a URL and go nowhere."""

import logging
import os
import re
import signal
import sys
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

import apprise
import msgspec

from tickpaper.service.kept import keep
from tickpaper.service.notify.letters import SEND_S, Letter, Message, Outcome

NICER_BY = 10
ANSWER_S = 20.0  # after Apprise's own 4 s, a slow endpoint would be sent again what it has taken
GRACE_S = 1  # after SIGTERM, which systemd sends to every process of the service
# These draw Markdown even in what Apprise sends as plain text. For the others, Apprise escapes what it must.
DRAW_MARKDOWN = ("Discord", "Fluxer", "Guilded", "Mattermost", "Revolt", "Zulip")


class _Complaints(logging.Handler):
    """Takes from Apprise's log why a message failed, and none of its words."""

    problem = "it was not accepted"

    def emit(self, record: logging.LogRecord) -> None:
        said = record.getMessage()
        if status := re.search(r"\berror=([1-5]\d\d)\b", said):
            self.problem = f"it answered with HTTP {status[1]}"
        elif "connection error" in said.lower():
            self.problem = "it could not be reached, or did not answer"


def _service_at(url: str) -> apprise.NotifyBase | None:
    service = apprise.Apprise.instantiate(url)
    if service is not None and "rto=" not in url:
        service.socket_read_timeout = ANSWER_S
    return service


def _send(service: apprise.NotifyBase, message: Message) -> bool:
    body, form = message.body, apprise.NotifyFormat.TEXT
    if str(service.service_name) in DRAW_MARKDOWN:
        body, form = re.sub(r"[\\*_~`|<>\[\]#]", r"\\\g<0>", body), apprise.NotifyFormat.MARKDOWN
    kind = apprise.NotifyType.WARNING if message.urgent else apprise.NotifyType.INFO
    return bool(apprise.Apprise(service).notify(body, message.title, kind, form))


def _attempt(service: apprise.NotifyBase, message: Message) -> str:
    complaints = _Complaints(logging.WARNING)
    logging.getLogger("apprise").addHandler(complaints)
    sending = ThreadPoolExecutor(1).submit(_send, service, message)
    if wait([sending], SEND_S).not_done:
        return f"it did not answer in {SEND_S:g} s"
    return "" if sending.exception() is None and sending.result() else complaints.problem


def _deliver(url: str, letter: Letter) -> Outcome:
    if (service := _service_at(url)) is None:
        return Outcome(problem="Apprise does not accept it as a URL")
    name, receipt = str(service.service_name), letter.receipt
    if letter.message is None:
        return Outcome(name)
    try:
        if receipt:
            keep(Path(receipt.path), receipt.leaving)
        problem = _attempt(service, letter.message)
        if receipt:
            keep(Path(receipt.path), receipt.failed if problem else receipt.delivered)
    except OSError as error:
        problem = f"the state folder cannot be written: {error.strerror}"
    return Outcome(name, problem)


def main() -> None:
    os.nice(NICER_BY)
    signal.signal(signal.SIGTERM, lambda *_: signal.alarm(GRACE_S))
    answers, sys.stdout = sys.stdout, sys.stderr
    letter = msgspec.json.decode(sys.stdin.buffer.read(), type=Letter)
    outcomes = [_deliver(url, letter) for url in letter.urls]
    try:
        os.write(answers.fileno(), msgspec.json.encode(outcomes))
    finally:
        os._exit(0)  # a thread may still be waiting for an answer


if __name__ == "__main__":
    main()
