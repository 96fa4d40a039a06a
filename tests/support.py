"""The real SDKs over mock transports, and the real OpenTelemetry SDK in memory."""

import importlib
import json
import random
import subprocess
import sys
import textwrap
from pathlib import Path

from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

import cachemeter

ROOT = Path(__file__).parent.parent
SHARED = ROOT.parent / "shared"
CLAUDE, GPT, GPT_EXPLICIT = "claude-sonnet-4-6", "gpt-4.1", "gpt-5.6-sol"
HELLO = [{"role": "user", "content": "Hello"}]
MARK = {"cache_control": {"type": "ephemeral"}}


class Clock:
    def __init__(self):
        self.now = 1_798_900_000.0

    def __call__(self):
        return self.now


class Telemetry:
    def __init__(self, **tracer_options):
        self.exporter, self.reader = InMemorySpanExporter(), InMemoryMetricReader()
        self.tracer_provider = TracerProvider(shutdown_on_exit=False, **tracer_options)
        self.tracer_provider.add_span_processor(SimpleSpanProcessor(self.exporter))
        self.meter_provider = MeterProvider([self.reader], shutdown_on_exit=False)

    def instrument(self, **options):
        self.recorder = cachemeter.instrument(
            tracer_provider=self.tracer_provider, meter_provider=self.meter_provider, **options
        )
        return self.recorder

    @property
    def spans(self):
        return self.exporter.get_finished_spans()

    @property
    def call_spans(self):
        return [span for span in self.spans if "cachemeter.usage.state" in span.attributes]

    @property
    def calls(self):
        """Each call span's attributes, without the `cachemeter.` prefix."""
        return [_short(span) for span in self.call_spans]

    @property
    def only_call(self):
        (call,) = self.calls
        return call

    def named(self, name):
        return [_short(span) for span in self.spans if span.name == f"cachemeter.{name}"]

    def points(self, name):
        data = self.reader.get_metrics_data()
        return [
            point
            for resource in (data.resource_metrics if data else ())
            for scope in resource.scope_metrics
            for metric in scope.metrics
            if metric.name == f"cachemeter.{name}"
            for point in metric.data.data_points
        ]

    def total(self, name, **labels):
        """`None` when no series matches."""
        values = [point.value for point in self.points(name) if labels.items() <= dict(point.attributes).items()]
        return sum(values) if values else None


def _short(span):
    return {key.removeprefix("cachemeter."): value for key, value in span.attributes.items()}


def http_of(sdk):
    """httpx2 or httpx, whichever the installed version of the SDK is built on."""
    base = importlib.import_module(f"{sdk}._base_client")
    return getattr(base, "httpx2", None) or base.httpx


class Transport:
    """Answers each request with `respond(url, body)`: a status, a content type and chunks of bytes.

    A chunk that is an exception is raised, and one that is callable is awaited, at that point of the body.
    """

    def __init__(self, respond):
        self.respond = respond
        self.requests = []
        self.closed = 0

    @property
    def bodies(self):
        return [json.loads(request.content) for request in self.requests]

    def http_client(self, http, is_async=False):
        transport = self

        class Body(http.SyncByteStream, http.AsyncByteStream):
            def __init__(self, chunks):
                self.chunks = chunks

            def __iter__(self):
                for chunk in self.chunks:
                    if isinstance(chunk, Exception):
                        raise chunk
                    yield chunk

            async def __aiter__(self):
                for chunk in self:
                    if callable(chunk):
                        await chunk()
                    else:
                        yield chunk

            def close(self):
                transport.closed += 1

            async def aclose(self):
                self.close()

        def handle(request):
            self.requests.append(request)
            status, headers, chunks = self.respond(str(request.url), request.content)
            headers = {"content-type": headers} if isinstance(headers, str) else headers
            return http.Response(status, headers=headers, stream=Body(chunks))

        return (http.AsyncClient if is_async else http.Client)(transport=http.MockTransport(handle), trust_env=False)

    def client(self, sdk, name=None, *, is_async=False, **options):
        name = name or {"anthropic": "Anthropic", "openai": "OpenAI"}[sdk]
        make = getattr(importlib.import_module(sdk), f"Async{name}" if is_async else name)
        if name in ("Anthropic", "OpenAI"):
            options.setdefault("api_key", "dummy")
        return make(**{"max_retries": 0, **options}, http_client=self.http_client(http_of(sdk), is_async))


def replying(body, status=200):
    return Transport(lambda *_: (status, "application/json", [json.dumps(body).encode()]))


def streaming(chunks):
    return Transport(lambda *_: (200, "text/event-stream", chunks))


def simulated(provider=None):
    """A transport to a simulated provider, which is its `.provider`."""
    from cachemeter.simulator import SimulatedProvider

    provider = provider or SimulatedProvider()

    def respond(url, body):
        reply = provider.handle(url, body)
        return reply.status, dict(reply.headers), reply.chunks

    transport = Transport(respond)
    transport.provider = provider
    return transport


def sse(*events):
    return [
        ((f"event: {event['type']}\n" if "type" in event else "") + f"data: {json.dumps(event)}\n\n").encode()
        for event in events
    ]


def claude_usage(fresh=100, read=800, write=100, **more):
    counts = {"input_tokens": fresh, "cache_read_input_tokens": read, "cache_creation_input_tokens": write}
    return {**counts, "output_tokens": 5, **more}


def message(usage, model=CLAUDE, text="Hi.", **more):
    content = [{"type": "text", "text": text}]
    base = {"id": "msg_1", "type": "message", "role": "assistant", "model": model, "stop_reason": "end_turn"}
    return {**base, "content": content, "usage": usage, **more}


def message_events(usage, delta_usage=None, text="Hi."):
    return [
        {"type": "message_start", "message": {**message(usage), "content": [], "stop_reason": None}},
        {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
        {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": text}},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": delta_usage or {"output_tokens": 5}},
        {"type": "message_stop"},
    ]


def chat_usage(input=1000, read=800, **details):
    return {
        "prompt_tokens": input,
        "completion_tokens": 5,
        "total_tokens": 1005,
        "prompt_tokens_details": {"cached_tokens": read, **details},
    }


def completion(usage, model=GPT, text="Hi.", finish_reason="stop", **more):
    choice = {"index": 0, "finish_reason": finish_reason, "message": {"role": "assistant", "content": text}}
    base = {"id": "chatcmpl-1", "object": "chat.completion", "created": 1, "model": model}
    return {**base, "choices": [choice], "usage": usage, **more}


def chat_events(usage, text="Hi."):
    base = {"id": "chatcmpl-1", "object": "chat.completion.chunk", "created": 1, "model": GPT, "usage": None}
    deltas = [({"role": "assistant", "content": ""}, None), ({"content": text}, None), ({}, "stop")]
    events = [{**base, "choices": [{"index": 0, "delta": delta, "finish_reason": end}]} for delta, end in deltas]
    return [*events, {**base, "choices": [], "usage": usage}] if usage else events


def responses_usage(input=1000, read=800, **details):
    return {
        "input_tokens": input,
        "input_tokens_details": {"cached_tokens": read, **details},
        "output_tokens": 5,
        "output_tokens_details": {"reasoning_tokens": 0},
        "total_tokens": 1005,
    }


def response(usage, model=GPT, text="Hi.", **more):
    part = {"type": "output_text", "text": text, "annotations": []}
    item = {"id": "msg_1", "type": "message", "role": "assistant", "status": "completed", "content": [part]}
    base = {"id": "resp_1", "object": "response", "created_at": 1, "model": model, "status": "completed"}
    return {**base, "output": [item], "usage": usage, **more}


def response_events(usage, text="Hi."):
    started = {**response(None), "output": [], "status": "in_progress"}
    return [
        {"type": "response.created", "sequence_number": 0, "response": started},
        {"type": "response.in_progress", "sequence_number": 1, "response": started},
        {"type": "response.completed", "sequence_number": 2, "response": response(usage, text=text)},
    ]


def prose(seed, characters):
    rng = random.Random(seed)
    words = ["".join(rng.choices("etaoinshrdlucmfw", k=rng.randint(2, 9))) for _ in range(300)]
    return " ".join(rng.choices(words, k=characters // 3 + 1))[:characters].strip()


def text_block(text, **more):
    return {"type": "text", "text": text, **more}


def tool(name, characters=300):
    properties = {"query": {"type": "string"}, "limit": {"type": "integer"}}
    schema = {"type": "object", "properties": properties}
    return {"name": name, "description": prose(name, characters), "input_schema": schema}


def run_python(script, *, env=None, launcher=(), cwd=ROOT):
    """Run a script in a new interpreter, for what needs global providers or an exit of its own."""
    import os

    command = [*launcher, sys.executable, "-c", textwrap.dedent(script)]
    environment = {key: value for key, value in {**os.environ, **(env or {})}.items() if value is not None}
    return subprocess.run(command, env=environment, cwd=cwd, capture_output=True, text=True, timeout=120)
