"""A span's prompt, in the fullest form that it has, and whether that was cut short."""

from collections.abc import Mapping
from typing import Any
from urllib.parse import urlsplit

from msgspec.structs import replace

from ...model import reasons
from ...model.usage import Usage
from ...wires.base import Wire
from ...wires.prompt import Json
from . import genai, openinference, openllmetry, reshaped, vercel
from .bodies import CUT, Shaper
from .mention import Endpoint, LoggedPrompt

_READERS = (vercel.read_prompt, genai.read_prompt, openinference.read_prompt, openllmetry.read_prompt)
_SCRUBBED = "logfire.scrubbed"
# A text of such a length is taken to have met a limit on the length of values. One in 500 has it by chance.
_USUAL_LIMITS, _STEPS_OF_LIMITS = (128, 256, 500, 512, 2047, 4095, 8191, 65535), (1000, 1024)
_FEWEST_BYTES_PER_TOKEN = 3.5  # in prose. A prompt with more has lost little or nothing.
_FLATTENED = ("gen_ai.prompt.", "llm.input_messages.")


def as_sent(attributes: Mapping[str, Any], endpoint: Endpoint, wire: Wire, body: Json, shaper: Shaper) -> LoggedPrompt:
    if _SCRUBBED in attributes:
        return CUT
    host = urlsplit(endpoint.url).hostname or reshaped.ANTHROPIC_HOST
    blind_spots = (reasons.MEDIA_DROPPED,) if openinference.hides_images(attributes) else ()
    return shaper.read(wire.on_host(host), body, "span", blind_spots)


def as_reshaped(
    attributes: Mapping[str, Any], endpoint: Endpoint, usage: Usage | None, shaper: Shaper, *, lost_some: bool
) -> LoggedPrompt:
    """`lost_some` says that the span had more attributes than its SDK keeps."""
    try:
        prompt = next(filter(None, (read(attributes, endpoint, shaper) for read in _READERS)), LoggedPrompt())
    except IndexError:
        return CUT
    except (TypeError, KeyError, AttributeError):
        return LoggedPrompt(missing=reasons.PROMPT_UNREADABLE)
    if prompt.shape is None:
        return prompt
    if lost_some or _SCRUBBED in attributes:
        return CUT
    may_lack_text = not (usage and usage.input) or prompt.shape.blocks.ends[-1] < usage.input * _FEWEST_BYTES_PER_TOKEN
    if may_lack_text and _met_a_length_limit(attributes):
        return replace(prompt, blind_spots=(reasons.PROMPT_CUT, *prompt.blind_spots))
    return prompt


def _met_a_length_limit(attributes: Mapping[str, Any]) -> bool:
    """JSON that was cut no longer parses. A plain text that was cut shows only by its length."""
    lengths = {key: len(value) for key, value in attributes.items() if isinstance(value, str)}
    longest = max(lengths.values(), default=0)
    if not any(length == longest and key.startswith(_FLATTENED) for key, length in lengths.items()):
        return False
    is_beside_cut_json = lengths.get("input.value") == longest and attributes["input.value"].startswith("{")
    return is_beside_cut_json or longest in _USUAL_LIMITS or any(longest % step == 0 for step in _STEPS_OF_LIMITS)
