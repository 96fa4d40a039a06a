"""Lambda's side of its runtime API, for one instance. As on Lambda, the instance is frozen between requests."""

import json
import os
import queue
import signal
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from checks.servers.test_stops import PATIENCE_SECONDS


class Instance:
    def __init__(self, shell):
        self._events, self._answers = events, answers = queue.Queue(), queue.Queue()
        instance = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                body = json.dumps(events.get()).encode()
                self.send_response(200)
                self.send_header("Lambda-Runtime-Aws-Request-Id", "1")
                self.send_header("Lambda-Runtime-Deadline-Ms", str(2**42))
                self.send_header("Content-Type", "application/json")
                self.send_header("Content-Length", str(len(body)))
                self.end_headers()
                self.wfile.write(body)

            def do_POST(self):
                body = self.rfile.read(int(self.headers["Content-Length"]))
                os.kill(instance.process.pid, signal.SIGSTOP)
                self.send_response(202)
                self.end_headers()
                answers.put(json.loads(body))

        server = shell.stack.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), Handler))
        threading.Thread(target=server.serve_forever, daemon=True).start()
        shell.stack.callback(server.shutdown)
        address = f"AWS_LAMBDA_RUNTIME_API=127.0.0.1:{server.server_port}"
        self.process = shell.spawn(f"env {address} python -m awslambdaric function.handler")

    def invoke(self, event):
        os.kill(self.process.pid, signal.SIGCONT)
        self._events.put(event)
        return self._answers.get(timeout=PATIENCE_SECONDS)
