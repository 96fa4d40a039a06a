"""What one span or log entry says of a call. It holds no prompt text, so it can wait in memory or on disk."""

from msgspec import Struct

from ...catalog.capabilities import NOTHING_ASKED, Asked
from ...model import reasons
from ...model.shape import Shape
from ...model.tags import Tags
from ...model.usage import Usage

_LATEST_TIME = 1e11  # the year 5138, and the latest that a record can hold


class LogError(ValueError):
    """An entry of a known format cannot be used. The message names the cause, and quotes nothing from the entry."""


DAMAGE = (ValueError, TypeError, LookupError, AttributeError, OverflowError, RecursionError)
"""What reading an entry raises when its fields are not of the types that its format gives them."""


class LoggedPrompt(Struct, frozen=True):
    shape: Shape | None = None
    missing: str | None = reasons.PROMPT_NOT_SEEN
    """Why there is no shape."""
    blind_spots: tuple[str, ...] = ()
    asked: Asked = NOTHING_ASKED


class Answer(Struct, frozen=True):
    usage: Usage | None = None
    missing: str = reasons.NO_USAGE
    """The reason to give if there is no usage."""
    served_by: str | None = None
    price_context: tuple[str | None, ...] = (None, None, None)
    ids: tuple[str, ...] = ()
    """The provider's, for the response and the request."""
    several_passes: bool = False
    context_cleared: bool = False
    not_counted: str | None = None

    @property
    def failed(self) -> bool:
        return self.missing == reasons.CALL_FAILED


class Endpoint(Struct, frozen=True):
    wire: str
    url: str
    model: str
    provider: str | None = None
    account: str = ""
    """Whatever the log has to tell apart callers that do not share a cache."""


class Origin(Struct, frozen=True):
    """Who made a call."""

    service: str | None = None
    release: str | None = None
    instance: str | None = None
    site: str | None = None
    tags: Tags = ()


class Mention(Struct, frozen=True):
    key: str
    """The same for each copy of this span or entry, and for nothing else."""
    start: float
    end: float
    source: str
    """An instrumentation's scope, or a log format's name."""
    origin: Origin
    endpoint: Endpoint
    prompt: LoggedPrompt
    answer: Answer
    blind_spots: tuple[str, ...] = ()
    first_byte: float | None = None
    trace: str | None = None
    parent: str | None = None
    """The key of the span around it."""


class Link(Struct, frozen=True):
    """A span that is no call. It can stand between two that are, or name their site."""

    key: str
    start: float
    parent: str | None
    agent: str | None
    name: str | None
    """Its own, if the application chose it."""
    runs_a_tool: bool
    tags: Tags


def checked_time(seconds: float) -> float:
    if not 0 < seconds < _LATEST_TIME:
        raise LogError("its time is missing or out of range")
    return seconds


def likely_wire(model: str) -> str:
    """For a log that does not say. It decides only where markers could go."""
    return "anthropic" if "claude" in model.lower() else "chat"
