"""The HTTP server, with clients that are slow, many, malformed or come under another name."""

import resource
import socket
import threading
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from urllib.parse import urlsplit

import pytest
import yaml

from service.rig import fetch
from tickpaper.config.load import build_config
from tickpaper.config.schema import Metrics
from tickpaper.errors import InputError
from tickpaper.service import http_server
from tickpaper.service.hosts import is_ours
from tickpaper.service.http_server import MAX_CONNECTIONS, Response, listen, serving

COMPOSE = yaml.safe_load((Path(__file__).parents[2] / "compose.yaml").read_text())
(COMPOSE_TARGET,) = yaml.safe_load(COMPOSE["configs"]["targets"]["content"])[0]["targets"]
HALF_SENT = b"GET /metrics HTTP/1.1\r\nHost: 127.0"
LARGE = b"x" * 20_000_000  # more than the kernel buffers


@contextmanager
def server():
    async def answer(request):
        if request.path == "/broken":
            raise KeyError("secret")
        return Response(http_server.HTTPStatus.OK, "text/plain", LARGE if request.path == "/large" else b"hi")

    with listen(("127.0.0.1", 0)) as listener, serving(listener, answer, {}):
        yield listener.getsockname()[1]


def connect(port, sent=b"", source="127.0.0.1"):
    client = socket.create_connection(("127.0.0.1", port), timeout=30, source_address=(source, 0))
    client.sendall(sent)
    return client


def rest_of(client):
    received = bytearray()
    with client, suppress(ConnectionResetError):
        while more := client.recv(1 << 20):
            received += more
    return bytes(received)


def status_of(port, path, host):
    return int(rest_of(connect(port, f"GET {path} HTTP/1.1\r\nHost: {host}\r\n\r\n".encode())).split()[1])


def test_the_daemon_outlasts_a_flood_and_answers_only_to_its_own_names(rig):
    rig.configure(storage={"checkpoint_every_s": 0.1}).start()
    resource.prlimit(rig.daemon.process.pid, resource.RLIMIT_NOFILE, (256, 256))
    port = urlsplit(rig.url).port
    with ExitStack() as clients:
        for _ in range(600):
            clients.enter_context(connect(port, HALF_SENT))
        assert rig.metric("process_open_fds") < 256
        assert fetch(rig.url + "healthz")[0] == 200
        rig.await_trading()

    for path in ("/", "/status.json", "/metrics"):
        assert status_of(port, path, "paper.example.org") == 403
        assert status_of(port, path, COMPOSE_TARGET) == 200
    assert status_of(port, "http://paper.example.org/metrics", "localhost") == 403
    assert status_of(port, "/healthz", "paper.example.org") == 200
    assert len(rig.log("host_refused")) == 1
    rig.configure(metrics={"allowed_hosts": ["Paper.example.org"]}).tell("reload")
    assert status_of(port, "/status.json", "paper.example.org:443") == 200
    with connect(port, HALF_SENT):
        rig.stop()


@pytest.mark.parametrize(
    "host",
    [
        *("", "127.0.0.1:9464", "[::1]:9464", "192.168.1.7", "LOCALHOST:8000", "localhost.", "a.localhost"),
        *("my_service:9464", "host.docker.internal:9464", "box.example.net:9464", "proxy.example.org."),
    ],
)
def test_addresses_private_names_and_listed_names_are_ours(host):
    assert is_ours(host, Metrics("box.example.net:9464", ("proxy.example.org",)))


@pytest.mark.parametrize(
    "host",
    [
        *("evil.example", "evil.example.", "127.0.0.1.evil.example", "localhost.evil.example:9464"),
        *("a.proxy.example.org", "evil.example@localhost", "[evil.example]", "localhost:1.evil.example"),
        "evil.notlocal",
    ],
)
def test_other_names_are_not(host):
    assert not is_ours(host, Metrics(allowed_hosts=("proxy.example.org",)))


@pytest.mark.parametrize("name", ["https://a.example", "a.example:443", "*", ""])
def test_an_allowed_host_is_a_bare_name(name):
    with pytest.raises(InputError, match=r"metrics\.allowed_hosts.*no scheme, port or wildcard"):
        build_config({"metrics": {"allowed_hosts": [name]}}, Path("config.toml"))


def test_room_is_made_at_the_cost_of_the_address_with_most_connections(monkeypatch):
    monkeypatch.setattr(http_server, "REQUEST_S", 60)
    with server() as port, ExitStack() as clients:
        scraper = connect(port, b"GET / HTTP/1.1\r\n", source="127.0.0.2")
        flood = [clients.enter_context(connect(port, HALF_SENT)) for _ in range(2 * MAX_CONNECTIONS)]
        assert rest_of(flood[MAX_CONNECTIONS]) == b""
        for waiting in (scraper, flood[MAX_CONNECTIONS + 1]):
            waiting.sendall(b"\r\n\r\n")
            assert rest_of(waiting).endswith(b"hi")


def test_a_request_that_trickles_and_a_response_that_is_not_read_are_cut_off(monkeypatch):
    monkeypatch.setattr(http_server, "REQUEST_S", 0.3)
    monkeypatch.setattr(http_server, "RESPONSE_S", 0.1)
    with server() as port:
        deaf = connect(port, b"GET /large HTTP/1.1\r\n\r\n")
        deaf.recv(1)
        with connect(port, HALF_SENT) as slow, pytest.raises(ConnectionError):
            for _ in range(500):
                slow.sendall(b"0")
                time.sleep(0.02)
        assert 0 < len(rest_of(deaf)) < len(LARGE)


def test_bad_requests_get_a_status_and_leave_no_thread_behind():
    answers = {
        b"GET / HTTP/1.0\n\n": 200,
        b"\x16\x03\x01\xff\r\n\r\n": 400,
        b"GET http://[ HTTP/1.1\r\n\r\n": 400,
        b"GET / HTTP/1.1\r\nHost: a\r\nHost: b\r\n\r\n": 400,
        b"GET / HTTP/1.1\r\n" + b"a: b\r\n" * 200 + b"\r\n": 400,
        b"G" * (http_server.MAX_REQUEST_BYTES + 1): 431,
        b"DELETE / HTTP/1.1\r\n\r\n": 501,
        b"GET /broken HTTP/1.1\r\n\r\n": 500,
    }
    with server() as port:
        for request, status in answers.items():
            response = rest_of(connect(port, request))
            assert int(response.split()[1]) == status and b"secret" not in response
        assert rest_of(connect(port, b"HEAD / HTTP/1.1\r\n\r\n")).endswith(b"close\r\n\r\n")
    assert "http" not in [thread.name for thread in threading.enumerate()]
