"""The server on a thread of this process, where it follows the test's clock, and workers that send it records."""

import asyncio
import contextlib
import http.client
import json
import queue
import re
import subprocess
import sys
import threading
import time
from types import SimpleNamespace
from typing import NamedTuple

from opentelemetry.exporter.otlp.proto.common.log_encoder import encode_logs
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.logs import LoggerProvider
from opentelemetry.sdk.logs.export import InMemoryLogRecordExporter, SimpleLogRecordProcessor

from cachemeter import read_report
from cachemeter.otel import destinations
from cachemeter.replay.readers.records import Records
from cachemeter.serve import writer
from cachemeter.serve.access import Access
from cachemeter.serve.app import Settings, serve
from cachemeter.simulator import SimulatedProvider
from tests.agent import SYSTEM, Agent, conversation
from tests.records.support import ask, worker
from tests.support import tool

PROTOBUF, JSON = "application/x-protobuf", "application/json"
WAIT = 10  # An SDK takes up to 5 of the 15 seconds within which a call must show.


class Answer(NamedTuple):
    status: int
    headers: http.client.HTTPMessage
    body: bytes


class Client:
    port: int

    def request(self, method, path, body=None, **headers):
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)) as connection:
            connection.request(method, path, body, {name.replace("_", "-"): value for name, value in headers.items()})
            response = connection.getresponse()
            return Answer(response.status, response.headers, response.read())

    def post(self, signal, body, **headers):
        body, kind = (json.dumps(body), JSON) if isinstance(body, dict) else (body, PROTOBUF)
        return self.request("POST", f"/v1/{signal}", body, **{"Content_Type": kind, **headers})

    def send(self, *batches):
        """Each is OTLP JSON, or a list of the SDK's spans or log records."""
        for batch in batches:
            if isinstance(batch, dict):
                signal, body = "logs" if "resourceLogs" in batch else "traces", batch
            elif hasattr(batch[0], "log_record"):
                signal, body = "logs", encode_logs(batch).SerializeToString()
            else:
                signal, body = "traces", encode_spans(batch).SerializeToString()
            answer = self.post(signal, body)
            assert (answer.status, answer.body) in ((200, b""), (200, b"{}"))

    def report(self):
        return json.loads(self.request("GET", "/report.json").body)


@contextlib.contextmanager
def command(folder):
    arguments = [sys.executable, "-m", "cachemeter", "serve", "--port", "0", "--record", folder]
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            client = Client()
            client.port = int(re.search(r"http://127\.0\.0\.1:(\d+)", process.stdout.readline())[1])
            yield process, client
        finally:
            process.kill()


class Server(Client):
    def __init__(self, folder, clock, token="", names=()):
        self.folder, self.clock, self._access = folder, clock, Access(token, names)

    def __enter__(self):
        started = queue.SimpleQueue()
        writer.time = SimpleNamespace(time=self.clock, monotonic=self.clock)

        async def run():
            task, loop = asyncio.current_task(), asyncio.get_running_loop()
            self._cancel = lambda: loop.call_soon_threadsafe(task.cancel)
            await serve(Settings(self.folder, "127.0.0.1", 0, self._access, Records()), started.put)

        self._thread = threading.Thread(target=asyncio.run, args=(run(),), daemon=True)
        self._thread.start()
        ((_, self.port),) = started.get(timeout=60)
        return self

    def __exit__(self, *_):
        if self._thread.is_alive():
            self._cancel()
            self._thread.join()
        destinations.try_default_endpoint, writer.time = True, time

    def restart(self):
        self.__exit__()
        return self.__enter__()

    def wait(self, seconds=WAIT):
        """Let time pass, and give the report."""
        self.clock.now += seconds
        return self.report()

    def from_its_folder(self):
        return json.loads(read_report(self.folder).to_json())


class Sent(NamedTuple):
    events: list
    spans: list


class Workers:
    """Each also records in `folder`, which gives the right report."""

    def __init__(self, folder, clock, monkeypatch):
        self.folder, self.clock, self._monkeypatch = folder, clock, monkeypatch
        self.agent = Agent(SimulatedProvider(clock))
        monkeypatch.setenv("CACHEMETER_KEY", "a secret of the whole fleet")

    @contextlib.contextmanager
    def one(self, service="shop"):
        exporter, provider, sent = InMemoryLogRecordExporter(), LoggerProvider(shutdown_on_exit=False), Sent([], [])
        provider.add_log_record_processor(SimpleLogRecordProcessor(exporter))
        with self._monkeypatch.context() as patch:
            patch.setattr("opentelemetry.logs.get_logger_provider", lambda: provider)
            patch.setenv("OTEL_SERVICE_NAME", service)
            with worker(self.folder) as telemetry:
                yield sent
        sent.events.extend(exporter.get_finished_logs())
        sent.spans.extend(telemetry.spans)

    def chat(self, turns, *, with_a_clock=False, service="shop", site="agent", seed="chat", gap=1):
        with self.one(service) as sent:
            for turn in turns:
                system = f"It is {self.clock.now:.0f}.\n" * with_a_clock + SYSTEM
                ask(self.agent, conversation(turn, seed, 100), system, site, tools=[tool(site, 900)])
                self.clock.now += gap
        return sent

    def report(self):
        return json.loads(read_report(self.folder).to_json())


def causes(report):
    return {miss["cause"] for miss in report["misses"]} - {"cold-start"}


def skipped(report):
    return {each["reason"]: each["count"] for each in report["skipped"]}


def undiagnosed(report):
    return {each["reason"]: each["calls"] for each in report["undiagnosed"]}
