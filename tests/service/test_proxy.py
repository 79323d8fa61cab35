"""Proxy variables, against a small proxy that goes nowhere but to the test's own exchange."""

import contextlib
import select
import socket
import socketserver
from threading import Thread

import pytest

from service.rig import free_port


class Tunnel(socketserver.BaseRequestHandler):
    def handle(self):
        client = self.request
        with (
            contextlib.suppress(OSError),
            socket.create_connection(("127.0.0.1", self.server.exchange_port)) as upstream,
        ):
            first = client.recv(65_536)
            if first.startswith(b"\x05"):  # SOCKS5: no authentication, then success
                client.sendall(b"\x05\x00")
                client.recv(1024)
                client.sendall(b"\x05\x00\x00\x01" + bytes(6))
            elif first.startswith(b"CONNECT"):
                client.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
            else:
                upstream.sendall(first)
            other = {client: upstream, upstream: client}
            while data := (ready := select.select(list(other), [], [])[0][0]).recv(65_536):
                other[ready].sendall(data)


@pytest.fixture
def proxy_port(rig):
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Tunnel) as server:
        server.daemon_threads, server.exchange_port = True, rig.exchange.port
        Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server.server_address[1]
        server.shutdown()


@pytest.mark.parametrize(
    ("variable", "scheme"),
    [("http_proxy", "http"), ("HTTP_PROXY", "http"), ("ALL_PROXY", "http"), ("ALL_PROXY", "socks5h")],
)
def test_the_stream_and_rest_both_go_through_the_proxy(rig, proxy_port, variable, scheme):
    closed = f"127.0.0.1:{free_port()}"  # so only the proxy leads to the exchange
    rig.configure(feed={"ws_url": f"ws://{closed}/v5/public/linear", "rest_url": f"http://{closed}"})
    rig.start(environment={variable: f"{scheme}://127.0.0.1:{proxy_port}"})
    assert rig.counters.open_connections == 1


def test_no_proxy_is_heeded(rig):
    rig.start(environment={"ALL_PROXY": f"http://127.0.0.1:{free_port()}", "NO_PROXY": "127.0.0.1"})
    assert rig.counters.open_connections == 1


def test_a_dead_proxy_is_reported_without_its_password(rig):
    rig.start().stop()  # with the instruments known, the stream is tried as well
    rig.start(trading=False, environment={"http_proxy": f"http://me:hunter2@127.0.0.1:{free_port()}"})
    assert "proxy" in rig.await_log("cannot_fetch_instruments")["reason"]
    rig.await_log("cannot_reach_stream")
    assert "hunter2" not in rig.daemon.stderr.read_text()
