"""A scripted provider on a loopback port, for SDKs whose real connections matter."""

import json
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from cachemeter.simulator import Reply, SimulatedProvider

BREAK, STALL = object(), object()
"""In place of a chunk: drop the connection, or say no more until the test ends."""


class Server(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.provider = SimulatedProvider()
        self.respond = self.provider.handle
        self.requests = []
        self.released = threading.Event()

    def answer(self, reply):
        self.respond = lambda *_: reply

    @property
    def bodies(self):
        return [json.loads(body) for _, body in self.requests]


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with suppress(ConnectionError):
            super().handle()

    def do_POST(self):
        body = self.rfile.read(int(self.headers["content-length"]))
        self.server.requests.append((self.headers, body))
        reply = self.server.respond(self.path, body)
        self.send_response(reply.status)
        for name, value in {**reply.headers, "transfer-encoding": "chunked", "connection": "close"}.items():
            self.send_header(name, value)
        self.end_headers()
        for chunk in [*reply.chunks, b""]:
            if chunk is STALL:
                self.server.released.wait(10)
            if chunk is STALL or chunk is BREAK:
                return
            self.wfile.write(b"%x\r\n%s\r\n" % (len(chunk), chunk))

    def log_message(self, *_):
        pass


@contextmanager
def serving():
    with Server() as server:
        threading.Thread(target=server.serve_forever, args=(0.002,), daemon=True).start()
        try:
            yield server
        finally:
            server.released.set()
            server.shutdown()


def cut(reply, after, ending):
    return Reply(reply.status, reply.headers, [*reply.chunks[:after], ending])
