"""Calls on which a planner would only arrive at markers that are at hand. A scenario borrows those, and plans nothing.

Where the application marks well, neither scenario has anything to add. And where `apply-long` asks for no long
lifetime, `apply` would do the same. It is `apply` that borrows, since pauses take longest to learn about.
"""

from ...engine.cache import Marked
from ...engine.prediction import minimum_of
from .recorded import Replayed, was_served

CALLS_BEFORE_BORROWING = 200  # By judgement: a planner learns a site in under 100 calls, and keeps that for later.


class Streak:
    """One site's calls in a row whose markers could have been borrowed."""

    def __init__(self) -> None:
        self.is_borrowing = False
        self._calls, self._needed = 0, CALLS_BEFORE_BORROWING

    def note(self, *, could_borrow: bool) -> bool:
        """Whether borrowing has just ended. The planner has then missed some calls, so it is slower to stop again."""
        has_ended = self.is_borrowing and not could_borrow
        self._needed *= 2 if has_ended else 1
        self._calls = self._calls + 1 if could_borrow else 0
        self.is_borrowing = self._calls > self._needed
        return has_ended


def is_marked_well(call: Replayed) -> bool:
    """The application's own markers write all that can be written, and read all that can be read."""
    visit, prompt, shape = call.visit, call.visit.prompt, call.visit.prompt.shape
    if not was_served(call.record.outcome):
        return True
    if call.record.request.added or call.record.request.made_explicit:
        return False
    if visit.capability.implicit_breakpoint and shape.implicit:  # It may pay to switch that one off.
        return False
    if call.ruler.tokens(shape.layout.length) < minimum_of(visit):
        return True
    if shape.blocks.nearest_markable(shape.layout.length - 1) not in visit.marked:
        return False
    readable = call.ruler.tokens(prompt.known if "long" in visit.marked.values() else prompt.repeated)
    if call.limits.most is not None:
        readable = min(readable, call.limits.most)
    return readable <= (call.served.usage.read or 0) or readable < minimum_of(visit)


def adds_no_long_lifetime(call: Replayed, marked: Marked) -> bool:
    """Any marker before a long one of the application's is long, whatever the scenario."""
    own = call.visit.prompt.shape.markers
    last_long = max((position for position, lifetime in own if lifetime == "long"), default=-1)
    return all(position <= last_long or lifetime == "short" for position, lifetime in marked.items())
