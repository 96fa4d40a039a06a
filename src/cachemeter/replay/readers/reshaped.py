"""Prompts that a tool logged in a form of its own. Each is put into Anthropic's, which has a place for every part."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

from ...model import reasons
from ...wires.anthropic import ANTHROPIC
from ...wires.base import mapping
from ...wires.prompt import Json
from .bodies import CUT, Shaper
from .mention import Endpoint, LoggedPrompt

ANTHROPIC_HOST = "api.anthropic.com"
NO_DATA = {"type": "image"}
"""Stands for an image or a file whose data the log leaves out."""

_ROLES = {"system": "system", "developer": "system", "assistant": "assistant", "model": "assistant", "ai": "assistant"}
_HAS_A_SYSTEM_FIELD = re.compile(r"claude|gemini|nova", re.I)
# How tools mark a text that they shortened or withheld.
_ELISION = re.compile(
    r"(__REDACTED__|<redacted>|\[redacted\]|\[Scrubbed due to .*|.*(\.\.\.|…) ?[\[(]truncated[\])])", re.I | re.S
)
_ELISION_CHARACTERS, _ELISION_ENDINGS = 64, ("_", ">", "]", ")")


def message(role: object, parts: list[Json]) -> Json:
    return {"role": _ROLES.get(str(role).lower(), "user"), "content": parts}


def text_part(text: object) -> Json:
    return {"type": "text", "text": text}


def tool_call(call_id: object, name: object, arguments: object) -> Json:
    return {"type": "tool_use", "id": call_id, "name": name, "input": arguments}


def tool_result(call_id: object, content: object) -> Json:
    return {"type": "tool_result", "tool_use_id": call_id, "content": content}


def thinking(text: object) -> Json:
    return {"type": "thinking", "thinking": text}


def media(data: object) -> Json:
    return {"type": "image", "data": data} if data else NO_DATA


def numbered(attributes: Mapping[str, Any], prefix: str) -> list[Json]:
    """A list that was flattened into attributes such as `prefix0.role`. Raises `IndexError` if it has holes."""
    elements: defaultdict[int, Json] = defaultdict(dict)
    for key, value in attributes.items():
        if key.startswith(prefix):
            index, _, rest = key[len(prefix) :].partition(".")
            if index.isdecimal():
                elements[int(index)][rest] = value
    if elements and max(elements) >= len(elements):
        raise IndexError
    return [elements[index] for index in range(len(elements))]


def read(
    shaper: Shaper, form: str, endpoint: Endpoint, tools: Iterable[Any], system: list[Json], messages: list[Json]
) -> LoggedPrompt:
    if _HAS_A_SYSTEM_FIELD.search(endpoint.model):  # so that a culprit's path is the one in the request that was sent
        while messages and messages[0]["role"] == "system":
            system, messages = [*system, *messages[0]["content"]], messages[1:]
    parts = [*system, *(part for each in messages for part in each["content"])]
    if any(is_elided(part.get("text")) for part in parts):
        return CUT
    blind_spots = (reasons.RESHAPED, reasons.MEDIA_DROPPED) if any(map(_lacks_data, parts)) else (reasons.RESHAPED,)
    is_own_host = endpoint.provider == "anthropic" and endpoint.url in ("https://", f"https://{ANTHROPIC_HOST}")
    wire = ANTHROPIC.on_host(ANTHROPIC_HOST) if is_own_host else ANTHROPIC
    return shaper.read(wire, {"tools": list(tools), "system": system, "messages": messages}, form, blind_spots)


def is_elided(text: object) -> bool:
    return (
        type(text) is str and text.endswith(_ELISION_ENDINGS) and bool(_ELISION.fullmatch(text[-_ELISION_CHARACTERS:]))
    )


def _lacks_data(part: Json) -> bool:
    inner = part.get("content")
    return part == NO_DATA or (type(inner) is list and any(mapping(each).keys() == {"type"} for each in inner))
