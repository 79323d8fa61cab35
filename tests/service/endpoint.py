"""A server on loopback that takes notifications, or hangs, or refuses them."""

import json
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

TOKEN = "s3cr3tT0KENxyz"


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        endpoint = self.server
        endpoint.received.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        endpoint.answering.wait()
        echo = f"{self.path} {self.headers}".encode()  # as some do, and it holds the token
        with suppress(OSError):
            self.send_response(endpoint.status, self.path)
            self.send_header("Content-Length", str(len(echo)))
            self.end_headers()
            self.wfile.write(echo)

    def log_message(self, *_):
        pass


class Endpoint(ThreadingHTTPServer):
    def __init__(self, status=200, hangs=False):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.port, self.status, self.received = self.server_address[1], status, []
        self.url = f"json://user:{TOKEN}@127.0.0.1:{self.port}/{TOKEN}"
        self.answering = threading.Event()
        if not hangs:
            self.answering.set()
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def __exit__(self, *_):
        self.answering.set()
        self.shutdown()
        self.server_close()

    def text(self):
        return "\n".join(message["message"] for message in self.received)
