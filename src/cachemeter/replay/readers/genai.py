"""The prompt of a span that follows the GenAI conventions: three attributes that hold JSON."""

from collections.abc import Mapping
from typing import Any

from ...otel.foreign import decoded
from ...wires.prompt import Json
from . import reshaped
from .bodies import CUT, Shaper
from .mention import Endpoint, LoggedPrompt

_MESSAGES, _SYSTEM, _TOOLS = "gen_ai.input.messages", "gen_ai.system_instructions", "gen_ai.tool.definitions"
_MEDIA = {"blob": "content", "uri": "uri", "file": "file_id", "binary": "content", "image-url": "url"}


def read_prompt(attributes: Mapping[str, Any], endpoint: Endpoint, shaper: Shaper) -> LoggedPrompt | None:
    if _MESSAGES not in attributes:
        return None
    given = attributes.get(_SYSTEM) or []
    is_bare_text = isinstance(given, str) and not given.startswith(("[{", "[]", "[\n"))
    system = [{"type": "text", "content": given}] if is_bare_text else decoded(given)
    messages, tools = decoded(attributes[_MESSAGES]), decoded(attributes.get(_TOOLS) or [])
    if None in (system, messages, tools) or attributes.get("anthropic.content.truncated"):
        return CUT
    if any(part.keys() == {"type"} and part["type"] == "text" for each in messages for part in _parts_of(each)):
        return LoggedPrompt()  # With content switched off, pydantic-ai still lists the parts.
    converted = [reshaped.message(each["role"], list(map(_part, _parts_of(each)))) for each in messages]
    return reshaped.read(shaper, "genai", endpoint, tools, list(map(_part, system)), converted)


def _parts_of(message: Json) -> list[Json]:
    """Some gateways put OpenAI's messages in the conventions' attribute."""
    given = message["parts"] if "parts" in message else message.get("content") or []
    parts = [{"type": "text", "content": given}] if isinstance(given, str) else given
    return [*parts, *message["tool_calls"]] if message.get("tool_calls") else parts


def _part(part: Json) -> Json:
    kind = part.get("type")
    if kind == "text":
        return reshaped.text_part(part["content"] if "content" in part else part["text"])
    if kind == "tool_call":
        return reshaped.tool_call(part.get("id"), part.get("name"), part.get("arguments"))
    if kind == "tool_call_response":
        return reshaped.tool_result(part.get("id"), part.get("response", part.get("result")))
    if kind in ("reasoning", "thinking"):
        return reshaped.thinking(part.get("content"))
    if kind in _MEDIA:
        return reshaped.media(part.get(_MEDIA[kind]))
    return reshaped.NO_DATA if part.keys() == {"type"} else part
