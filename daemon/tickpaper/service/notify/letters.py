"""What passes between the daemon and the process that sends."""

from msgspec import Struct

SEND_S = 30.0  # the longest that one attempt may take


class Message(Struct, frozen=True):
    title: str
    body: str
    urgent: bool = False


class Cursor(Struct, frozen=True):
    """The last row that is dealt with. Its time finds the place again in a journal that was rebuilt."""

    rowid: int
    time_ns: int


class Bookmark(Struct, frozen=True):
    """How far one URL has been told."""

    notices: Cursor
    fills: Cursor | None  # None while they are not wanted
    bulletin: int
    spent_until_s: float = 0.0  # when, on the wall clock, its allowance of messages is whole again
    unanswered_ns: int = 0  # when a message left whose fate is not known


class Receipt(Struct, frozen=True):
    """The bookmark to keep at each stage. The sender keeps it itself, since it may outlive the daemon."""

    path: str
    leaving: Bookmark
    delivered: Bookmark
    failed: Bookmark


class Letter(Struct, frozen=True):
    """Without a message, the URLs are only checked."""

    urls: list[str]
    message: Message | None = None
    receipt: Receipt | None = None


class Outcome(Struct, frozen=True):
    """Both are in fixed words, never the URL's or the endpoint's."""

    service: str = ""
    problem: str = ""
