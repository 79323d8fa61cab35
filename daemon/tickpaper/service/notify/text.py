"""Words for messages."""

import re

from tickpaper.units import iso_time

ZERO_WIDTH_SPACE = "\u200b"

# What pings people: @everyone and @name in most services, and <!channel> in Slack and its likes.
_MENTION = re.compile(r"@(?=\S)|<(?=[!#])")


def as_text(users_words: str, most: int = 300) -> str:
    """On one line, so that it cannot pose as another item, and with no mention that works."""
    line = " ".join("".join(each if each.isprintable() else " " for each in users_words[: most + 1]).split())
    cut = line if len(users_words) <= most else f"{line[:most]}…"
    return _MENTION.sub(rf"\g<0>{ZERO_WIDTH_SPACE}", cut)


def moment(time_ns: int) -> str:
    return iso_time(time_ns).replace("T", " ").replace("Z", " UTC")


def usdt(amount: float) -> str:
    return f"{amount:+z,.2f}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
