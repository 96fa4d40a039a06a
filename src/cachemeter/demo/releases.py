"""How the shop's three releases differ."""

from typing import Literal, NamedTuple

from ..live.options import Caching


class Release(NamedTuple):
    version: str
    clock: Literal["nowhere", "system prompt", "last message"] = "nowhere"
    """Where the support chat tells the model the time."""
    shuffles_tools: bool = False
    caching: Caching = "observe"


FIRST = Release("1.0")
BAD = Release("1.1", clock="system prompt", shuffles_tools=True)
FIXED = Release("1.2", clock="last message", caching="apply")
