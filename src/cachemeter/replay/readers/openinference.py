"""OpenInference's spans. Those of a provider's client hold the request and the response as they were sent."""

from collections.abc import Mapping
from typing import Any

from ...otel.foreign import decoded
from ...wires.anthropic import ANTHROPIC
from ...wires.base import Wire, mapping
from ...wires.openai import CHAT, RESPONSES
from ...wires.prompt import Json
from . import reshaped
from .bodies import Shaper
from .mention import Endpoint, LoggedPrompt

# These log their own arguments under the same names, and translate them before they are sent.
_FRAMEWORKS = ("langchain", "litellm", "llama_index", "dspy", "haystack", "agents")


def whole_request(attributes: Mapping[str, Any], scope: str) -> tuple[Wire, Json] | None:
    """Logfire's spans have one too, under a name of their own."""
    if any(name in scope for name in _FRAMEWORKS):
        return None
    body = mapping(decoded(attributes.get("input.value") or attributes.get("request_data")))
    if "model" not in body:
        return None
    if "messages" not in body:
        return (RESPONSES, body) if "input" in body and "embedding" not in str(body["model"]) else None
    is_anthropics = "anthropic" in scope or "system" in body or attributes.get("llm.system") == "anthropic"
    body |= mapping(body.pop("extra_body", None))
    return ANTHROPIC if is_anthropics else CHAT, body


def hides_images(attributes: Mapping[str, Any]) -> bool:
    return '"__REDACTED__"' in str(attributes.get("input.value"))


def whole_response(attributes: Mapping[str, Any]) -> Json:
    return mapping(decoded(attributes.get("output.value")))


def read_prompt(attributes: Mapping[str, Any], endpoint: Endpoint, shaper: Shaper) -> LoggedPrompt | None:
    """From the attributes that each hold one field of one message."""
    messages = [_message(fields) for fields in reshaped.numbered(attributes, "llm.input_messages.")]
    if not messages:
        return None
    tools = [decoded(tool.get("tool.json_schema")) for tool in reshaped.numbered(attributes, "llm.tools.")]
    return reshaped.read(shaper, "openinference", endpoint, tools, [], messages)


def _message(fields: Json) -> Json:
    content, parts = fields.get("message.content"), []
    if "message.tool_call_id" in fields:
        parts.append(reshaped.tool_result(fields["message.tool_call_id"], content))
    elif content:
        parts.append(reshaped.text_part(content))
    parts += map(_part, reshaped.numbered(fields, "message.contents."))
    for call in reshaped.numbered(fields, "message.tool_calls."):
        named = (call.get(f"tool_call.{key}") for key in ("id", "function.name", "function.arguments"))
        parts.append(reshaped.tool_call(*named))
    return reshaped.message(fields.get("message.role"), parts)


def _part(fields: Json) -> Json:
    kind, text = fields.get("message_content.type"), fields.get("message_content.text")
    if kind == "reasoning":
        return reshaped.thinking(text)
    if kind == "image":
        url = fields.get("message_content.image.image.url")
        return reshaped.media(None if reshaped.is_elided(url) else url)
    return dict(sorted(fields.items())) if text is None else reshaped.text_part(text)
