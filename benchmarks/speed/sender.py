"""A stand-in for Bybit that only sends frames made beforehand, so that it is never the bottleneck."""

import json
import os
import re
import select
import socket
import ssl
import subprocess
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

import numpy as np
from websockets.frames import Frame, Opcode
from websockets.http11 import Request
from websockets.server import ServerProtocol

from tickpaper.simulator import GeneratedMarket

FRAMES_PER_SYMBOL_SECOND = 48
_SEQUENCE = re.compile(rb'"seq":\d+\}')


def symbol_names(count):
    return [f"C{number:03d}USDT" for number in range(count)]


def on_the_wire(frame):
    return Frame(Opcode.TEXT, frame).serialize(mask=False)


def generate(symbols, count, seed, books_only=False):
    """(symbol, bytes) pairs. A book frame's `seq` is its index, so that receivers can say which they saw."""
    frames = []
    for _, frame in GeneratedMarket(symbols, seed=seed).frames(
        4 * count / len(symbols) / FRAMES_PER_SYMBOL_SECOND
    ):
        topic = frame[10 : frame.index(b'"', 10)].decode()
        if topic.startswith("orderbook"):
            frame = _SEQUENCE.sub(b'"seq":%d}' % len(frames), frame)
        elif books_only:
            continue
        else:
            frame = re.sub(rb',"seq":\d+', b"", frame)  # so that prints are lined up with the book by time
        frames.append((topic.rpartition(".")[2], on_the_wire(frame)))
        if len(frames) == count:
            break
    return frames


def _stolen_ticks():
    return int(Path("/proc/stat").read_text().split(maxsplit=9)[8])


def _rest_handler(instruments):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            query = dict(parse_qsl(urlsplit(self.path).query))
            rows = instruments["result"]["list"] if "instruments-info" in self.path else []
            if "/kline" in self.path:
                step = int(query["interval"]) * 60_000
                starts = range(int(query["end"]) // step * step, int(query["start"]) - 1, -step)
                closes = 100 * np.exp(
                    np.random.default_rng(starts[0]).normal(0, 0.004, len(starts) + 1).cumsum()
                )
                bars = zip(starts, closes[1:], closes, strict=False)
                rows = [
                    [str(x) for x in (t, o, max(o, c) * 1.001, min(o, c) / 1.001, c, 9, 9)]
                    for t, o, c in bars
                ]
            body = json.dumps(
                {"retCode": 0, "result": {"list": rows}, "time": time.time_ns() // 10**6}
            ).encode()
            self.send_response(200)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)
            self.server.last_call = time.monotonic()

        def log_message(self, *arguments):
            pass

    return Handler


class Sender:
    def __init__(self, symbols, folder):
        """It speaks TLS, as Bybit does. Receivers trust `certificate`."""
        self.certificate, key = folder / "certificate.pem", folder / "key.pem"
        subject = ["-subj", "/CN=127.0.0.1", "-addext", "subjectAltName=IP:127.0.0.1"]
        make = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", *subject]
        subprocess.run([*make, "-out", self.certificate, "-keyout", key], check=True, capture_output=True)
        self._tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self._tls.load_cert_chain(self.certificate, key)
        self._symbols, self._sockets, self._protocols = symbols, {}, {}
        self._answered_at = 0.0
        self._steal = []  # when it looked, and the ticks that the host had taken from our cores by then
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._rest = ThreadingHTTPServer(
            ("127.0.0.1", 0), _rest_handler(GeneratedMarket(symbols).instruments_reply())
        )
        self._rest.last_call = 0
        threading.Thread(target=self._rest.serve_forever, daemon=True).start()
        self.ws_url = f"wss://127.0.0.1:{self._listener.getsockname()[1]}/v5/public/linear"
        self.rest_url = f"http://127.0.0.1:{self._rest.server_port}"

    def close(self):
        self._rest.shutdown()
        for each in (self._listener, self._rest.socket, *self._protocols):
            each.close()

    def wait_for_subscriptions(self):
        deadline = time.monotonic() + 120  # it may have to compile
        while len(self._sockets) < len(self._symbols):
            assert time.monotonic() < deadline, "the receiver never subscribed"
            self.answer(0.1)

    def rest_is_busy(self):
        return time.monotonic() - self._rest.last_call < 1.5

    def answer(self, timeout_s=0.0):
        for ready in select.select([self._listener, *self._protocols], [], [], timeout_s)[0]:
            if ready is self._listener:
                client = ready.accept()[0]
                client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                self._protocols[self._tls.wrap_socket(client, server_side=True)] = ServerProtocol()
                continue
            protocol = self._protocols[ready]
            protocol.receive_data(ready.recv(65_536))
            for event in protocol.events_received():
                if isinstance(event, Request):
                    protocol.send_response(protocol.accept(event))
                elif event.opcode is Opcode.TEXT:
                    request = json.loads(bytes(event.data))
                    books = [topic for topic in request.get("args", ()) if topic.startswith("orderbook")]
                    self._sockets |= {topic.rpartition(".")[2]: ready for topic in books}
                    reply = {
                        "success": True,
                        "ret_msg": "",
                        "op": request["op"],
                        "req_id": request.get("req_id", ""),
                    }
                    protocol.send_text(json.dumps(reply).encode())
            for data in protocol.data_to_send():
                ready.sendall(data)

    def flood(self, frames, rate):
        """Each millisecond, all that are due. Returns when each was, so that being held up counts."""
        sockets, step_ns, sent = self._sockets, 1e9 / rate, 0
        start_ns = time.monotonic_ns()
        while sent < len(frames):
            due = min(int((time.monotonic_ns() - start_ns) / step_ns) + 1, len(frames))
            batches = {}
            for symbol, wire in frames[sent:due]:
                batches.setdefault(sockets[symbol], []).append(wire)
            for target, batch in batches.items():
                target.sendall(b"".join(batch))
            sent = due
            self._answer_now_and_then()
            time.sleep(0.001)
        return start_ns + np.arange(len(frames)) * step_ns

    def pace(self, frames, rate):
        """One at a time, for a rate that never fills the socket. Returns when each was really sent.

        It does not make up for a pause of its own with a burst, which would count against the receiver.
        """
        sent_ns, step_ns = np.empty(len(frames)), 10**9 // rate
        due_ns = time.monotonic_ns()
        for index, (symbol, wire) in enumerate(frames):
            time.sleep(max(due_ns - time.monotonic_ns(), 0) / 1e9)
            target, now_ns = self._sockets[symbol], time.monotonic_ns()
            target.sendall(wire)
            sent_ns[index], due_ns = now_ns, max(due_ns, now_ns - step_ns // 2) + step_ns
            self._answer_now_and_then()
        return sent_ns

    def _answer_now_and_then(self):
        if time.monotonic() - self._answered_at > 0.1:
            self._answered_at = time.monotonic()
            self._steal.append((time.monotonic_ns(), _stolen_ticks()))
            self.answer()

    def host_paused(self, sent_ns):
        """Which of these frames were sent about when a virtual machine's host withheld a core.

        The kernel counts such time once it is over, and the receiver then has frames to catch up on.
        """
        looked_ns, ticks = np.array([*self._steal, (time.monotonic_ns(), _stolen_ticks())]).T
        paused = np.zeros(len(sent_ns), bool)
        for before in np.flatnonzero(np.diff(ticks) > 1):  # a single tick may be many tiny delays
            stolen_ns = (ticks[before + 1] - ticks[before]) * 10**9 // os.sysconf("SC_CLK_TCK")
            paused |= (looked_ns[before] - stolen_ns < sent_ns) & (
                sent_ns < looked_ns[before + 1] + 2 * stolen_ns
            )
        return paused

    def close_bars(self, minutes):
        """Confirms the running bar of each interval on every symbol, all at once."""
        for symbol, target in self._sockets.items():
            for length in minutes:
                bar = {
                    "start": time.time_ns() // (length * 60 * 10**9) * length * 60_000,
                    "interval": str(length),
                }
                bar |= {
                    "open": "100",
                    "high": "101",
                    "low": "99",
                    "close": "100.5",
                    "volume": "9",
                    "confirm": True,
                }
                frame = {
                    "topic": f"kline.{length}.{symbol}",
                    "data": [bar],
                    "ts": bar["start"],
                    "type": "snapshot",
                }
                target.sendall(on_the_wire(json.dumps(frame, separators=(",", ":")).encode()))
