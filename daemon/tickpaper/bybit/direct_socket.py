"""A WebSocket that hands plain messages straight on, since websockets' parser is much of a frame's cost."""

from collections.abc import Callable

from websockets.asyncio.client import ClientConnection
from websockets.protocol import CONNECTING

from tickpaper.bybit.frames import MAX_FRAME_BYTES

# A frame's first byte, where it is a whole message (RFC 6455, section 5.2).
WHOLE_TEXT, PING, PONG = 0x81, 0x89, 0x8A
# Its second is the length, or says in how many more bytes that follows. Above these, it is masked.
LENGTH_IN_2, LENGTH_IN_8 = 126, 127


class DirectSocket(ClientConnection):
    """It only finds where frames end. The handshake, pings, closing and every fault are left to websockets.

    From the first message that cannot go to `deliver`, all go to `recv`, so that they keep their order.
    """

    deliver: Callable[[list[bytes]], None] | None = None
    _is_direct = True
    _unfinished = b""

    def data_received(self, data: bytes) -> None:
        while data and self.state is CONNECTING:  # by lines, since frames may follow the response at once
            line, newline, data = data.partition(b"\n")
            super().data_received(line + newline)
        data, self._unfinished = self._unfinished + data, b""
        if self._is_direct and self.deliver:
            messages, data = self._split(data)
            self.deliver(messages)
        if data:
            self._is_direct = False
            super().data_received(data)

    def _split(self, data: bytes) -> tuple[list[bytes], bytes]:
        """The whole text messages at the start, and what is left for websockets."""
        messages: list[bytes] = []
        at, size = 0, len(data)
        while (start := at + 2) <= size:
            kind, length = data[at], data[at + 1]
            if length > LENGTH_IN_8 or kind not in (WHOLE_TEXT, PING, PONG):
                return messages, data[at:]
            if length >= LENGTH_IN_2:
                start += 2 if length == LENGTH_IN_2 else 8
                length = int.from_bytes(data[at + 2 : start])
                if length > MAX_FRAME_BYTES or kind != WHOLE_TEXT:
                    return messages, data[at:]
            if (end := start + length) > size:
                break
            if kind == WHOLE_TEXT:
                messages.append(data[start:end])
            else:
                super().data_received(data[at:end])
            at = end
        self._unfinished = data[at:]
        return messages, b""
