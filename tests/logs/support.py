"""Calls to the simulator, logged as each emitter logs them. `make check-logs` runs the emitters themselves."""

import json
import uuid
from datetime import UTC, datetime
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


def sdk_spans(call):
    return batch(genai_span(call))


def official_spans(call):
    outer = genai_span(call, scope=OFFICIAL)
    return batch(span(SDK, call.time, genai_usage(call), outer), outer)


def openinference_spans(call):
    attributes = {
        "openinference.span.kind": "LLM",
        "llm.provider": "anthropic",
        "llm.token_count.prompt": call.counts[0],
        "input.value": json.dumps(call.request),
        "output.value": json.dumps(call.response),
    }
    outer = span("openinference.instrumentation.anthropic", call.time, attributes)
    return batch(span(SDK, call.time, genai_usage(call), outer), outer)


def _with_a_system_message(call):
    return [{"role": "system", "content": call.request["system"]}, *call.request["messages"]]


def _texts(call):
    return [(each["role"], each["content"][0]["text"]) for each in _with_a_system_message(call)]


def flat_openinference_spans(call):
    input, read, write = call.counts
    attributes = {"openinference.span.kind": "LLM", "llm.provider": "anthropic", "llm.model_name": CLAUDE}
    attributes |= {"llm.token_count.prompt": input, "llm.token_count.prompt_details.cache_read": read}
    attributes["llm.token_count.prompt_details.cache_write"] = write
    for at, (role, text) in enumerate(_texts(call)):
        attributes |= {f"llm.input_messages.{at}.message.role": role, f"llm.input_messages.{at}.message.content": text}
    return batch(span("openinference.instrumentation.langchain", call.time, attributes))


def old_openllmetry_spans(call, longest=None, **fields):
    input, read, write = call.counts
    attributes = {"llm.request.type": "chat", "gen_ai.system": "Anthropic", "gen_ai.request.model": CLAUDE}
    attributes |= {"gen_ai.usage.prompt_tokens": input, "gen_ai.usage.cache_read_input_tokens": read}
    attributes["gen_ai.usage.cache_creation_input_tokens"] = write
    for at, (role, text) in enumerate(_texts(call)):
        attributes |= {f"gen_ai.prompt.{at}.role": role, f"gen_ai.prompt.{at}.content": text[:longest]}
    return batch(span("opentelemetry.instrumentation.anthropic", call.time, attributes, **fields))


def vercel_spans(call):
    usage = {key: value for key, value in genai_usage(call).items() if not key.startswith("anthropic.")}
    usage["gen_ai.usage.cache_creation.input_tokens"] = usage.pop("gen_ai.usage.cache_write.input_tokens")
    agent = span("gen_ai", call.time, usage | {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": "shop"})
    step = span("gen_ai", call.time, {"gen_ai.operation.name": "agent_step"}, agent, name="step 1")
    return batch(span("gen_ai", call.time, usage | genai_prompt(call), step), step, agent)


def legacy_vercel_spans(call):
    def converted(each):
        (block,) = each["content"]
        content = block["text"] if each["role"] == "system" else [text_block(block["text"])]
        options = {"anthropic": {"cacheControl": block["cache_control"]}} if "cache_control" in block else None
        return {"role": each["role"], "content": content, "providerOptions": options}

    shared = {"ai.model.provider": "anthropic.messages", "ai.model.id": CLAUDE, "ai.usage.inputTokens": call.counts[0]}
    shared["ai.response.providerMetadata"] = json.dumps({"anthropic": {"usage": call.response["usage"]}})
    outer = span("ai", call.time, shared | {"ai.operationId": "ai.generateText"})
    messages = json.dumps(list(map(converted, _with_a_system_message(call))))
    inner = shared | {"ai.operationId": "ai.generateText.doGenerate", "ai.prompt.messages": messages}
    return batch(span("ai", call.time, inner, outer), outer)


def jaeger_download(call):
    def converted(scope):
        (each,) = scope["spans"]
        tags = [{"key": "otel.scope.name", "type": "string", "value": scope["scope"]["name"]}]
        for pair in each["attributes"]:
            ((kind, value),) = pair["value"].items()
            is_number = kind == "intValue"
            tags.append(
                {
                    "key": pair["key"],
                    "type": ("string", "int64")[is_number],
                    "value": int(value) if is_number else value,
                }
            )
        parents = [{"refType": "CHILD_OF", "spanID": each["parentSpanId"]}] if each["parentSpanId"] else []
        times = {"startTime": int(call.time * 1e6), "duration": 10**6}
        return {
            "traceID": each["traceId"],
            "spanID": each["spanId"],
            "references": parents,
            **times,
            "tags": tags,
            "processID": "p1",
        }

    spans = list(map(converted, official_spans(call)["resourceSpans"][0]["scopeSpans"]))
    trace = {"traceID": spans[0]["traceID"], "spans": spans, "processes": {"p1": {"serviceName": "shop", "tags": []}}}
    return {"data": [trace], "total": 0, "errors": None}


def litellm_payload(call, **more):
    (input, read, write), split = call.counts, call.response["usage"]["cache_creation"]
    details = {"cached_tokens": read, "cache_creation_tokens": write, "cache_creation_token_details": split}
    usage = {"prompt_tokens": input, "completion_tokens": call.response["usage"]["output_tokens"], "cost": 9.0}
    return {
        "id": f"chatcmpl-{uuid.uuid4()}",
        "call_type": "acompletion",
        "status": "success",
        "custom_llm_provider": "anthropic",
        "startTime": call.time,
        "endTime": call.time + 1,
        "model": CLAUDE,
        "api_base": call.url,
        "cache_hit": None,
        "prompt_tokens": input,
        "metadata": {"user_api_key_alias": "shop", "usage_object": usage | {"prompt_tokens_details": details}},
        "messages": _with_a_system_message(call),
        "model_parameters": {"max_tokens": 9},
        **more,
    }


def iso(time):
    return datetime.fromtimestamp(time, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def bedrock_entry(call, **more):
    body = {"anthropic_version": "bedrock-2023-05-31"} | {k: v for k, v in call.request.items() if k != "model"}
    return {
        "schemaType": "ModelInvocationLog",
        "timestamp": iso(call.time),
        "accountId": "111122223333",
        "region": "us-east-1",
        "requestId": str(uuid.uuid4()),
        "operation": "InvokeModel",
        "modelId": f"global.anthropic.{CLAUDE}",
        "identity": {"arn": "arn:aws:sts::111122223333:assumed-role/shop/i-0123"},
        "input": {"inputBodyJson": body, "inputTokenCount": call.response["usage"]["input_tokens"]},
        "output": {"outputBodyJson": call.response},
        **more,
    }


def plain_entry(call, **more):
    return {"time": call.time, "url": call.url, "request": call.request, "response": call.response, **more}


def batch_input(call):
    return {"custom_id": f"request-{call.time:.0f}", "params": call.request}


def batch_result(call):
    return {"custom_id": f"request-{call.time:.0f}", "result": {"type": "succeeded", "message": call.response}}


AS_SENT = [openinference_spans, litellm_payload, bedrock_entry, plain_entry]
RESHAPED = [
    sdk_spans, official_spans, flat_openinference_spans, old_openllmetry_spans, vercel_spans, legacy_vercel_spans,
    jaeger_download,
]  # fmt: skip


def save(path, entries):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(entry) + "\n" for entry in entries))
    return path


def figures(report):
    counts = report.input_tokens, report.read_tokens, report.write_tokens
    return (report.total_calls, *(claim.value if claim.is_known else None for claim in counts))


def causes(report):
    return {miss.cause for miss in report.misses} - {"cold-start"}


def gaps(report):
    return {gap.reason: gap for source in report.sources for gap in source.gaps}
