"""One WebSocket client, as the exchange sees it."""

import asyncio
import contextlib

from websockets.asyncio.server import ServerConnection
from websockets.exceptions import ConnectionClosed

MAX_BACKLOG_FRAMES = 100_000


class Client:
    """Owns one connection's subscriptions, and the frames that wait to be sent on it."""

    def __init__(self, socket: ServerConnection) -> None:
        self.socket = socket
        self.topics: set[str] = set()
        self.silenced: set[str] = set()
        self.half_open = False
        self._outbox: asyncio.Queue[bytes] = asyncio.Queue()

    @property
    def backlog(self) -> int:
        return self._outbox.qsize()

    def hears(self, topic: str) -> bool:
        return topic in self.topics and topic not in self.silenced

    def send(self, frame: bytes) -> None:
        """Queue a frame, so that one slow client holds up nobody else."""
        if self.backlog >= MAX_BACKLOG_FRAMES:
            self.drop()
        else:
            self._outbox.put_nowait(frame)

    def drop(self) -> None:
        """Cut the connection without a closing handshake: the peer sees code 1006."""
        self.socket.transport.abort()

    def go_half_open(self) -> None:
        self.half_open = True
        # With reading paused, protocol pings and close frames go unanswered too.
        self.socket.transport.pause_reading()

    async def write_until_closed(self) -> None:
        with contextlib.suppress(ConnectionClosed):
            while True:
                frame = await self._outbox.get()
                if not self.half_open:
                    await self.socket.send(frame, text=True)
