"""Bedrock's model invocation logs."""

import re
from collections.abc import Callable
from typing import Any

from msgspec.structs import replace

from ...model import reasons
from ...model.tags import stored_tags
from ...wires.base import Wire, mapping
from ...wires.converse import CONVERSE
from ...wires.invoke import METRICS, InvokeWire, invoke_wire
from ...wires.openai import RESPONSES
from ...wires.prompt import Json
from .bodies import CUT, Shaper, answer_in, text, texts
from .fields import digest, seconds, unquoted
from .mention import Endpoint, LogError, LoggedPrompt, Mention, Origin

SOURCE = "bedrock-log"
PROVIDER = "aws.bedrock"

_NOT_CALLS = re.compile(r"Guardrail|CountTokens|Async|Bidirectional|Rerank")
# An application's own profile stays an ARN, since its name says nothing of the model.
_ARN_OF_A_NAMED_MODEL = re.compile(r"^arn:[^/]*:(inference-profile|foundation-model)/")
_ROLE = re.compile(r":(?:assumed-role/([^/]+)/|(?:user|role)/(?:.*/)?([^/]+)$)")
_CONVERSE_NAMES = {
    "inputTokenCount": "inputTokens",
    "outputTokenCount": "outputTokens",
    "cacheReadInputTokenCount": "cacheReadInputTokens",
    "cacheWriteInputTokenCount": "cacheWriteInputTokens",
}
_MEDIA = ("image", "document", "video", "audio")
_RESPONSES = InvokeWire(RESPONSES)


def is_entry(entry: Json) -> bool:
    return entry.get("schemaType") == "ModelInvocationLog" or entry.keys() >= {"modelId", "requestId", "input"}


def read(entry: Json, shaper: Shaper, body_at: Callable[[str], Any]) -> Mention | None:
    """`body_at` gives a body that was too large for the entry, by its S3 path, if its file is at hand."""
    if not (named := text(entry.get("modelId"))):
        raise LogError("modelId is missing")
    model, operation = _ARN_OF_A_NAMED_MODEL.sub("", named), str(entry.get("operation"))
    given, got = mapping(entry.get("input")), mapping(entry.get("output"))
    request, response = _body(given, "input", body_at), _body(got, "output", body_at)
    body, wire = mapping(request), _wire(operation, model, mapping(request))
    if wire is None or _NOT_CALLS.search(operation):
        return None
    time, region = seconds(entry.get("timestamp"), "timestamp"), text(entry.get("region"))
    counts = {name: count for name in _CONVERSE_NAMES if (count := (given | got).get(name)) is not None} or None
    events = response if isinstance(response, list) else [response]
    if wire is CONVERSE:
        events = [{"usage": counts and {_CONVERSE_NAMES[name]: counts[name] for name in counts}}, *events]
    else:
        events = [*events, {METRICS: counts}]
    answer = answer_in(wire, events, body, failed=bool(entry.get("errorCode")))
    role = _ROLE.search(str(mapping(entry.get("identity")).get("arn")))
    account = f"{entry.get('accountId')} {entry.get('inferenceRegion') or region}"
    return Mention(
        digest(SOURCE, entry.get("requestId"), time, counts),
        time,
        time,
        SOURCE,
        Origin(site=role and (role[1] or role[2]), tags=stored_tags(mapping(entry.get("requestMetadata")).items())),
        Endpoint(
            wire.name, f"https://bedrock-runtime.{region}.amazonaws.com" if region else "", model, PROVIDER, account
        ),
        _prompt(wire, body, shaper) if body else CUT if request or given.get("inputBodyS3Path") else LoggedPrompt(),
        replace(answer, ids=(*answer.ids, *texts(entry.get("requestId")))),
        (reasons.COARSE_TIMES,),
    )


def _body(part: Json, name: str, body_at: Callable[[str], Any]) -> Any:
    inline, path = part.get(f"{name}BodyJson"), text(part.get(f"{name}BodyS3Path"))
    return body_at(path) if path and not inline else unquoted(inline)


def _wire(operation: str, model: str, body: Json) -> Wire | None:
    if operation.startswith("Converse"):
        return CONVERSE
    wire = invoke_wire(model, body)
    return _RESPONSES if wire and "input" in body and "messages" not in body else wire


def _prompt(wire: Wire, body: Json, shaper: Shaper) -> LoggedPrompt:
    dropped = [_drop_copied_media(mapping(message).get("content")) for message in body.get("messages") or ()]
    return shaper.read(wire, body, SOURCE, (reasons.MEDIA_DROPPED,) if any(dropped) else ())


def _drop_copied_media(parts: object) -> bool:
    """Bedrock logs a file as the place of its own copy, which is new on every call and would look like a change."""
    found = False
    for part in map(mapping, parts if isinstance(parts, list) else ()):
        found |= _drop_copied_media(mapping(part.get("toolResult")).get("content"))
        for media in filter(None, (mapping(part.get(kind)) for kind in _MEDIA)):
            source = mapping(media.get("source"))
            if not any(map(source.get, ("bytes", "s3Location", "text", "content"))):
                media["source"], found = {}, True
    return found
