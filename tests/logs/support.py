"""Calls to the simulator, logged as each emitter logs them. `make check-logs` runs the emitters themselves."""

import json
import uuid
from typing import NamedTuple

from google.protobuf.json_format import MessageToDict
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans

from cachemeter.simulator import SimulatedProvider
from tests.support import CLAUDE, MARK, Clock, prose, text_block

ANTHROPIC_URL = "https://api.anthropic.com/v1/messages"
SDK, OFFICIAL = "com.anthropic.sdk.python", "opentelemetry.instrumentation.genai.anthropic"
RULES = "\n".join(prose(line, 200) for line in range(50))


class Call(NamedTuple):
    time: float
    url: str
    request: dict
    response: dict

    @property
    def counts(self):
        """Of a response in Anthropic's form: input, read and write."""
        usage = self.response["usage"]
        read, write = usage["cache_read_input_tokens"], usage["cache_creation_input_tokens"]
        return usage["input_tokens"] + read + write, read, write


def sent(requests, url=ANTHROPIC_URL, gap=10):
    clock = Clock()
    provider = SimulatedProvider(clock)
    for request in requests:
        reply = provider.handle(url, json.dumps(request).encode())
        yield Call(clock.now, url, request, json.loads(reply.body))
        clock.now += gap


def conversation(calls=4, *, clock=False, mark=MARK, seed=""):
    for number in range(calls):
        system = f"It is 10:00:{number:02}.\n" * clock + seed + RULES
        texts = [prose(f"{seed} {turn}", 400) for turn in range(2 * number + 1)]
        messages = [
            {"role": ("user", "assistant")[at % 2], "content": [text_block(text)]} for at, text in enumerate(texts)
        ]
        messages[-1]["content"][0].update(mark)
        yield {"model": CLAUDE, "max_tokens": 9, "system": [text_block(system, **mark)], "messages": messages}


def chat(calls=4, *, gap=10, **options):
    return list(sent(conversation(calls, **options), gap=gap))


def totals(calls):
    return (len(calls), *map(sum, zip(*(call.counts for call in calls), strict=True)))


def otlp_batch(spans):
    """Of the SDK's own spans. Protobuf's JSON has ids in base64, and enums by name."""
    return MessageToDict(encode_spans(spans))


def _value(value):
    if isinstance(value, list):
        return {"arrayValue": {"values": list(map(_value, value))}}
    kind = {str: "stringValue", bool: "boolValue", int: "intValue", float: "doubleValue"}[type(value)]
    return {kind: str(value) if kind == "intValue" else value}


def pairs(attributes):
    return [{"key": key, "value": _value(value)} for key, value in attributes.items() if value is not None]


def span(scope, time, attributes, parent=None, *, name="chat", seconds=1, **fields):
    """With its scope, which `batch` takes off again."""
    return {
        "scope": scope,
        "traceId": parent["traceId"] if parent else uuid.uuid4().hex,
        "spanId": uuid.uuid4().hex[:16],
        "parentSpanId": parent["spanId"] if parent else "",
        "name": name,
        "startTimeUnixNano": str(int(time * 1e9)),
        "endTimeUnixNano": str(int((time + seconds) * 1e9)),
        "attributes": pairs(attributes),
        **fields,
    }


def batch(*spans, service="shop"):
    scopes = [
        {"scope": {"name": each["scope"]}, "spans": [{key: each[key] for key in each if key != "scope"}]}
        for each in spans
    ]
    return {"resourceSpans": [{"resource": {"attributes": pairs({"service.name": service})}, "scopeSpans": scopes}]}


def genai_usage(call, *, with_id=True):
    input, read, write = call.counts
    split = call.response["usage"]["cache_creation"]
    return {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": "anthropic",
        "gen_ai.request.model": call.request["model"],
        "gen_ai.response.id": call.response["id"] if with_id else None,
        "gen_ai.usage.input_tokens": input,
        "gen_ai.usage.cache_read.input_tokens": read,
        "gen_ai.usage.cache_write.input_tokens": write,
        **{f"anthropic.usage.cache_creation.{name}": tokens for name, tokens in split.items()},
    }


def genai_prompt(call):
    def parts(blocks):
        return [
            {"type": "text", "content": block["text"]} if "text" in block else {"type": f"anthropic_{block['type']}"}
            for block in blocks
        ]

    messages = [{"role": each["role"], "parts": parts(each["content"])} for each in call.request["messages"]]
    return {
        "gen_ai.system_instructions": json.dumps(parts(call.request["system"])),
        "gen_ai.input.messages": json.dumps(messages),
    }


def genai_span(call, parent=None, scope=SDK, more=None, **fields):
    return span(scope, call.time, genai_usage(call) | genai_prompt(call) | (more or {}), parent, **fields)
