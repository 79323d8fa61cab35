import asyncio
import json
import random
from unittest import mock

import pytest
from websockets.asyncio.server import serve
from websockets.frames import CLOSE, PONG, TEXT, Frame
from websockets.server import ServerProtocol

from tickpaper.bybit.connection import Connection
from tickpaper.bybit.direct_socket import DirectSocket
from tickpaper.bybit.frames import MAX_FRAME_BYTES, Reply


class Sink:
    def __init__(self, room):
        self.room, self.frames, self.dropped = room, [], asyncio.Future()

    def take_frames(self, frames):
        self.frames += frames
        if len(self.frames) <= self.room:
            return True
        del self.frames[self.room :]
        self.room = 99  # room that comes later must not leave a hole in the middle
        return False

    def connected(self, symbols):
        pass

    def disconnected(self, symbols, reason):
        self.dropped.set_result(reason)


async def receive(messages, room=99):
    async def send_all(socket):
        await socket.recv()
        for message in messages:
            await (message(socket) if callable(message) else socket.send(message))

    async with serve(send_all, "127.0.0.1", 0, close_timeout=0.1) as server:
        return await follow(server, Sink(room))


async def follow(server, sink):
    connection = Connection(f"ws://127.0.0.1:{server.sockets[0].getsockname()[1]}", 10, sink)
    connection.set_topics("X", ("tickers.X",))
    task = asyncio.create_task(connection.run())
    reason = await asyncio.wait_for(sink.dropped, 30)
    task.cancel()
    return sink.frames, reason


async def test_messages_keep_their_order_when_one_comes_in_parts():
    frames, _ = await receive(["1", "2", ["3", "4"], "5", b"6", "7"])
    assert frames == [b"1", b"2", b"34", b"5", b"6", b"7"]


def raw(wire, step):
    async def send(socket):
        for at in range(0, len(wire), step):
            socket.transport.write(wire[at : at + step])
            for _ in range(3):  # so that each part is read alone
                await asyncio.sleep(0)

    return send


def wire_of(*frames):
    return b"".join(frame.serialize(mask=False) for frame in frames)


@pytest.mark.parametrize(
    ("step", "lengths"), [(1, (0, 125, 126, 300)), (7, (127, 1, 256)), (9999, (65_535, 65_536, 2, 70_000))]
)
async def test_messages_of_any_length_come_whole_however_they_are_cut_and_without_the_queue(
    step, lengths, monkeypatch
):
    monkeypatch.setattr(DirectSocket, "recv", lambda self, _: closed(self))
    messages = [random.Random(length).randbytes(length) for length in lengths]
    wire = b"".join(wire_of(Frame(TEXT, message), Frame(PONG, b"\x81\x01")) for message in messages)

    async def closed(socket):
        await socket.wait_closed()
        raise EOFError

    async def ping_is_answered(socket):
        await asyncio.wait_for(await socket.ping(), 5)
        await socket.send("answered")

    assert (await receive([raw(wire, step), ping_is_answered]))[0] == [*messages, b"answered"]


@pytest.mark.parametrize(
    ("wire", "reason"),
    [
        (b"\x81\x84" + bytes(8), "incorrect masking"),
        (b"\x81\x7f" + (MAX_FRAME_BYTES + 1).to_bytes(8), "message too big"),
        (b"\xc1\x01x", "reserved bits"),
        (b"\x89\x7e\x00\x7e" + bytes(126), "control frame too long"),
        (wire_of(Frame(CLOSE, b"\x03\xe9bye")), "bye"),
    ],
)
async def test_nothing_is_delivered_after_a_broken_frame_or_a_close(wire, reason):
    good = wire_of(Frame(TEXT, b"1"))
    frames, given = await receive([raw(good + wire + good, 999)])
    assert frames == [b"1"] and reason in given


async def test_frames_that_come_with_the_handshake_are_kept():
    async def answer(reader, writer):
        request = await reader.readuntil(b"\r\n\r\n")
        (protocol := ServerProtocol()).receive_data(request)
        response = protocol.accept(protocol.events_received()[0]).serialize()
        writer.write(response + wire_of(Frame(TEXT, b"1\n")) + b"\x81\x02")
        await reader.read(1)
        writer.write(b"\x81\x00" + wire_of(Frame(TEXT, b"3")))
        writer.close()

    async with await asyncio.start_server(answer, "127.0.0.1", 0) as server:
        assert (await follow(server, Sink(99)))[0] == [b"1\n", b"\x81\x00", b"3"]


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
