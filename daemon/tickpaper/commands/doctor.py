"""`doctor`."""

from pathlib import Path
from typing import Annotated
from urllib.parse import urlsplit

from typer import Exit, Option

from tickpaper.commands.history import BOOKS_URL, TRADES_URL, check_url
from tickpaper.commands.options import DEFAULT_CONFIG, AsJson, ConfigFile
from tickpaper.commands.terminal import print_json, say
from tickpaper.errors import InputError

MOST_SECONDS = 600  # the frames are held in memory


def doctor(
    config: ConfigFile = DEFAULT_CONFIG,
    seconds: Annotated[float, Option(help="How long to listen. Over 60 takes in the close of a bar.")] = 65,
    as_json: AsJson = False,
    save: Annotated[Path | None, Option(help="Write the frames to this file, for a bug report.")] = None,
    books_url: Annotated[str | None, Option(help="Where the order-book archives are.")] = None,
    trades_url: Annotated[str | None, Option(help="Where the trade archives are.")] = None,
) -> None:
    """Test the exchange against what tickpaper assumes, and suggest a latency."""
    from tickpaper.config.load import load_config
    from tickpaper.doctor.examine import examine
    from tickpaper.storage.outputs import check_output, replacing

    if not 0 < seconds <= MOST_SECONDS:
        raise InputError(f"--seconds must be above 0 and at most {MOST_SECONDS}, not {seconds:g}")
    loaded = load_config(config)
    if save:
        check_output(save, [config])
    # An exchange on this machine, such as the simulator, serves its own archives.
    rest_url = loaded.feed.rest_url
    own_url = rest_url if urlsplit(rest_url).hostname in ("127.0.0.1", "localhost", "::1") else None
    books_url = check_url(books_url or own_url or BOOKS_URL, "--books-url")
    trades_url = check_url(trades_url or own_url or TRADES_URL, "--trades-url")
    say(f"Asking REST, then listening for {seconds:g} s.")
    findings, frames = examine(loaded, seconds, books_url, trades_url)
    if as_json:
        print_json(findings)
    else:
        for check in findings.checks:
            print(f"{'ok' if check.ok else 'FAILED':7}{check.name:18}{check.detail}")
    if save:
        with replacing(save) as file:
            file.writelines(b"%d %b\n" % (time_ns, frame.replace(b"\n", b" ")) for time_ns, frame in frames)
        say(f"Saved {len(frames):,} frames to {save}.")
    if not findings.ok:
        raise Exit(1)


COMMANDS = {"Run": [doctor]}
