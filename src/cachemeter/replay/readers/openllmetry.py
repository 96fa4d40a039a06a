"""The prompt of an older OpenLLMetry span, which has an attribute for each field of each message."""

from collections.abc import Mapping
from typing import Any

from ...otel.foreign import decoded
from ...wires.prompt import Json
from . import reshaped
from .bodies import Shaper
from .mention import Endpoint, LoggedPrompt


def read_prompt(attributes: Mapping[str, Any], endpoint: Endpoint, shaper: Shaper) -> LoggedPrompt | None:
    messages = [_message(fields) for fields in reshaped.numbered(attributes, "gen_ai.prompt.")]
    if not messages:
        return None
    tools = [dict(sorted(tool.items())) for tool in reshaped.numbered(attributes, "llm.request.functions.")]
    return reshaped.read(shaper, "openllmetry", endpoint, tools, [], messages)


def _message(fields: Json) -> Json:
    content = fields.get("content")
    parts = [reshaped.tool_result(fields["tool_call_id"], content)] if "tool_call_id" in fields else _parts(content)
    for call in reshaped.numbered(fields, "tool_calls."):
        parts.append(reshaped.tool_call(call.get("id"), call.get("name"), call.get("arguments")))
    return reshaped.message(fields.get("role"), parts)


def _parts(content: Any) -> list[Json]:
    """A list of parts is logged as its JSON, with any markers that it has."""
    if isinstance(content, str) and content.startswith('[{"'):
        parts = decoded(content)
        if isinstance(parts, list) and all(isinstance(part, dict) and "type" in part for part in parts):
            return parts
    return [reshaped.text_part(content)] if content else []
