"""What every wire offers, and the reading of a response that they all fill in."""

from collections.abc import Sequence
from typing import Any

from msgspec import Struct

from ..model import reasons
from ..model.capability import Capability
from ..model.markers import Marker
from ..model.usage import Usage
from .prompt import Json, Prompt, UnreadablePrompt

_EMPTY: Json = {}
_WRITE_TOTAL = "cache_creation_input_tokens"


def mapping(value: object) -> Json:
    """`value` if it is a JSON object, else an empty one that must not be changed."""
    return value if isinstance(value, dict) else _EMPTY


def listed(value: object) -> Sequence[Any]:
    """A request's list, without consuming anything that only looks like one."""
    if isinstance(value, (list, tuple)):
        return value
    if value is None:
        return ()
    raise UnreadablePrompt(reasons.PROMPT_UNREADABLE)


def _merged(old: Json, new: Json) -> Json:
    merged = dict(old)
    total, earlier = new.get(_WRITE_TOTAL), old.get(_WRITE_TOTAL)
    if type(total) is int and type(earlier) is int and total < earlier:
        merged.pop("cache_creation", None)  # A stream can lower the total and not repeat its split by lifetime.
    for key, value in new.items():
        if type(value) is dict:
            merged[key] = _merged(mapping(old.get(key)), value)
        elif value is not None:
            merged[key] = value
    return merged


class Reading(Struct, eq=False):
    """What a response has said so far. Its size does not grow with a stream's length."""

    id: Any = None
    model: Any = None
    tier: Any = None
    usage: Json | None = None
    diagnostics: Any = None
    failed: bool = False
    several_passes: bool = False
    """The provider ran tools of its own, so the counts cover more than the prompt that was sent."""
    context_cleared: bool = False
    credit_token: Any = None
    """The model refused, and a retry on another model can redeem this."""
    is_partial: bool = False
    """The answer was unfinished when `usage` arrived, so in a stream more output would have followed."""

    def merge_usage(self, usage: object) -> None:
        """Streams repeat cumulative counts, some only in part: the latest value of each field stands."""
        if isinstance(usage, dict):
            # The first is kept as it is, and never changed: most responses have only one.
            self.usage = _merged(self.usage, usage) if self.usage else usage


class Wire:
    """A wire that takes no markers needs only `read_prompt`, `read_event` and `read_usage`."""

    name: str
    text_event = ""
    """The `type` of the stream events that carry only a piece of the answer. They need not be read."""

    def operation(self, body: Json) -> str:
        """The GenAI conventions' name for this request."""
        return "chat"

    @property
    def dialect(self) -> str:
        """Wires of one dialect take markers on the same blocks."""
        return self.name

    def on_host(self, host: str) -> "Wire":
        """This wire as that host reads a prompt."""
        return self

    def read_prompt(self, body: Json) -> Prompt:
        """Raises `UnreadablePrompt`, or a `TypeError` or the like on a body of another shape."""
        raise UnreadablePrompt(reasons.PROMPT_UNREADABLE)

    def read_event(self, reading: Reading, event: Json) -> None:
        """Fold in a whole response body, or one event of a stream."""
        raise NotImplementedError

    def read_usage(self, usage: Json) -> Usage:
        raise NotImplementedError

    def price_context(self, reading: Reading, body: Json) -> tuple[Any, Any, Any]:
        """The service tier, speed and region that the call was billed at."""
        return reading.tier, None, None

    def silent_stream_reason(self, body: Json) -> str:
        """Why a stream for this request might end with no usage."""
        return reasons.STREAM_ENDED_EARLY

    def can_mark(self, prompt: Prompt, position: int) -> bool:
        return False

    def write_markers(self, prompt: Prompt, markers: Sequence[Marker], capability: Capability) -> Json:
        """A copy of the prompt's body with the markers on it. Shares whatever it leaves unchanged."""
        raise NotImplementedError

    def make_explicit(self, body: Json) -> Json:
        """A copy of the body on which the provider adds no marker of its own. Only some wires have such a marker."""
        raise NotImplementedError

    def split_text(self, prompt: Prompt, position: int, offset: int) -> Json:
        """A copy of the prompt's body with one markable text block cut in two."""
        raise NotImplementedError
