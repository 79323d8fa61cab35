"""`notify`."""

from tickpaper.commands.options import DEFAULT_CONFIG, ConfigFile
from tickpaper.errors import InputError, TickpaperError


def notify(config: ConfigFile = DEFAULT_CONFIG) -> None:
    """Send a test message to each URL in notify.urls_file. It needs no running daemon."""
    from concurrent.futures import ThreadPoolExecutor

    from tickpaper.config.load import load_notify
    from tickpaper.service.notify.courier import read_recipients
    from tickpaper.service.notify.letters import Message

    settings = load_notify(config)
    if settings.urls_file is None:
        raise InputError(f"{config} has no notify.urls_file; set it to a file of Apprise URLs, one a line")
    recipients = read_recipients(settings, config)
    events = ", ".join(settings.events) or "none"
    message = Message("tickpaper: test", f"This is a test message. The daemon sends these events: {events}.")
    with ThreadPoolExecutor(len(recipients)) as pool:
        outcomes = list(pool.map(lambda recipient: recipient.send(message), recipients))
    for recipient, outcome in zip(recipients, outcomes, strict=True):
        print(f"Line {recipient.line} ({outcome.service or 'unknown service'}): {outcome.problem or 'sent'}")
    if failed := sum(bool(outcome.problem) for outcome in outcomes):
        raise TickpaperError(f"{failed} of the {len(outcomes)} URLs in {settings.urls_file} did not take it")


COMMANDS = {"Operate": [notify]}
