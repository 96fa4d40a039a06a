"""The simulated provider on a loopback port."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from .provider import SimulatedProvider

_STOP_POLL_SECONDS = 0.01


@contextmanager
def serve(provider: SimulatedProvider, port: int = 0) -> Iterator[str]:
    """Serve ``provider`` on 127.0.0.1, by default on a free port, and yield the base URL."""

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def handle(self) -> None:
            # A client may hang up in the middle of a stream.
            with suppress(ConnectionError):
                super().handle()

        def do_POST(self) -> None:
            reply = provider.handle(self.path, b"".join(self._body()), dict(self.headers))
            self.send_response(reply.status)
            for name, value in {**reply.headers, "content-length": str(len(reply.body))}.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.writelines(reply.chunks)

        def _body(self) -> Iterator[bytes]:
            """A gateway that streams a request on sends it in chunks, with no length."""
            if "chunked" not in self.headers.get("transfer-encoding", "").lower():
                yield self.rfile.read(int(self.headers.get("content-length", 0)))
                return
            while size := int(self.rfile.readline().partition(b";")[0].strip() or b"0", 16):
                yield self.rfile.read(size)
                self.rfile.readline()
            self.rfile.readline()

        def log_message(self, format: str, *args: object) -> None:
            """Stay silent."""

    class Server(ThreadingHTTPServer):
        request_queue_size = 128

    with Server(("127.0.0.1", port), Handler) as server:
        thread = threading.Thread(target=server.serve_forever, args=(_STOP_POLL_SECONDS,), daemon=True)
        thread.start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
            thread.join()
