import asyncio
import json
from unittest import mock

import pytest
from websockets.asyncio.server import serve

from tickpaper.bybit.connection import Connection
from tickpaper.bybit.frames import Reply


class Sink:
    def __init__(self, room):
        self.room, self.frames, self.dropped = room, [], asyncio.Future()

    def frame(self, frame):
        if len(self.frames) < self.room:
            self.frames.append(frame)
            return True
        self.room = 99  # room that comes later must not leave a hole in the middle
        return False

    def end_of_frames(self):
        pass

    def connected(self, symbols):
        pass

    def disconnected(self, symbols, reason):
        self.dropped.set_result(reason)


async def receive(messages, room=99):
    async def send_all(socket):
        await socket.recv()
        for message in messages:
            await socket.send(message)

    sink = Sink(room)
    async with serve(send_all, "127.0.0.1", 0) as server:
        connection = Connection(f"ws://127.0.0.1:{server.sockets[0].getsockname()[1]}", 10, sink)
        connection.set_topics("X", ("tickers.X",))
        task = asyncio.create_task(connection.run())
        reason = await asyncio.wait_for(sink.dropped, 30)
        task.cancel()
    return sink.frames, reason


async def test_messages_keep_their_order_when_one_comes_in_parts():
    frames, _ = await receive(["1", "2", ["3", "4"], "5", b"6", "7"])
    assert frames == [b"1", b"2", b"34", b"5", b"6", b"7"]


async def test_a_full_bus_drops_the_connection_and_says_why():
    assert await receive(["1", "2", "3", "4"], room=2) == ([b"1", b"2"], "the event bus is full")


def test_a_reply_without_its_id_confirms_the_oldest_request_and_a_resync_unsubscribes_first():
    connection = Connection("ws://127.0.0.1:1", 10, None)
    connection.open = True
    connection.set_topics("X", ("orderbook.50.X", "tickers.X"))
    connection.on_reply(Reply("subscribe"))
    assert list(connection._unconfirmed) == ["tickers.X"]
    connection.resubscribe("X", book_only=False)
    sent = [json.loads(connection._outbox.get_nowait())["op"] for _ in range(6)]
    assert sent[2:] == ["unsubscribe", "subscribe"] * 2


def test_a_stop_at_the_moment_that_the_link_drops_is_obeyed(monkeypatch):
    async def open_socket(*_):
        return mock.Mock()

    async def drop_while_being_stopped(*_):
        if not sink.disconnected.called:
            asyncio.current_task().cancel()
            raise ConnectionResetError
        raise AssertionError("it connected again")

    monkeypatch.setattr("tickpaper.bybit.connection.open_socket", open_socket)
    monkeypatch.setattr(Connection, "_read", drop_while_being_stopped)
    with pytest.raises(asyncio.CancelledError):
        asyncio.run(Connection("ws://127.0.0.1:1", 10, sink := mock.Mock()).run())
