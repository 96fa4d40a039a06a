"""Recorded requests with a real provider's counts. No change can be tried on them, so they test the self-check."""

import gzip
import json
import warnings
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

import anthropic
import httpx2
import openai
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.trace import TracerProvider

import cachemeter
from benchmarks.harness import START_OF_2027, Clock
from cachemeter.model.forecast import Forecast

_SECONDS_APART = 5  # for a recording with no clock


def forecasts(path: Path) -> Iterator[tuple[str, Forecast]]:
    """Each recording in the file is a site of its own, with its name."""
    with gzip.open(path, "rt") as lines:
        for recording in map(json.loads, lines):
            with TemporaryDirectory() as folder:
                _play(recording, folder)
                yield from ((recording["name"], row) for row in cachemeter.read_report(folder).forecasts)


def _play(recording: dict[str, Any], folder: str) -> None:
    clock = Clock()
    with patch("time.time", clock), warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)  # Some of the models are retired.
        cachemeter.instrument(
            record=folder,
            tracer_provider=TracerProvider(shutdown_on_exit=False),
            meter_provider=MeterProvider(shutdown_on_exit=False),
        )
        try:
            for number, call in enumerate(recording["calls"]):
                clock.now = START_OF_2027 + (number * _SECONDS_APART if call["t"] is None else call["t"])
                lists = {name: [recording["parts"][at] for at in places] for name, places in call["lists"].items()}
                with cachemeter.turn("recording"):
                    _send(call, {**call["rest"], **lists}, number)
        finally:
            cachemeter.uninstrument()


def _send(call: dict[str, Any], body: dict[str, Any], number: int) -> None:
    url, model, ran = call["url"], body["model"], [{"type": name} for name in call["server_tools"]]
    answer = {"id": f"answer_{number}", "model": model, "usage": call["usage"], "content": ran, "output": ran}
    network = httpx2.Client(transport=httpx2.MockTransport(lambda _: httpx2.Response(200, json=answer)))
    settings: dict[str, Any] = {"api_key": "dummy", "http_client": network}
    if url.endswith("/v1/messages"):
        claude = anthropic.Anthropic(base_url=url.removesuffix("/v1/messages"), **settings)
        claude.messages.create(model=model, max_tokens=1, messages=[], extra_body=body)
    elif url.endswith("/responses"):
        client = openai.OpenAI(base_url=url.removesuffix("/responses"), **settings)
        client.responses.create(model=model, extra_body=body)
    else:
        client = openai.OpenAI(base_url=url.removesuffix("/chat/completions"), **settings)
        client.chat.completions.create(model=model, messages=[], extra_body=body)
