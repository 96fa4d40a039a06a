"""The responses behind one call. Middleware can make a call out of several billed requests, or out of none."""

from ..model import reasons
from ..model.usage import Usage
from .base import Reading, Wire, mapping
from .prompt import Json


def usage_in(wire: Wire, reading: Reading, if_missing: str) -> Usage:
    usage = wire.read_usage(reading.usage or {})
    is_whole_body = if_missing in (reasons.NO_USAGE, reasons.BODY_NOT_READ)
    return usage._replace(output=None) if reading.is_partial and not is_whole_body else usage


class Responses:
    """The application's response is the billed one, unless a patch lists each request's own in `received`."""

    def __init__(self, wire: Wire) -> None:
        self.wire = wire
        self.shown = Reading()
        """What the application was given."""
        self.received: list[Reading] | None = None
        self.replayed = False
        """A gateway or an HTTP cache says that it answered from its own store."""

    def billed(self) -> list[Reading]:
        """Oldest first, and never empty."""
        if self.replayed:
            return [Reading()]
        if self.received is None:
            return [self.shown]
        *earlier, last = [reading for reading in self.received if reading.usage] or [Reading()]
        return [last] if self._lists(last, earlier) else [*earlier, last]

    def _lists(self, last: Reading, earlier: list[Reading]) -> bool:
        """Whether `last` opens its own list of passes with the earlier responses, which must not be added again."""
        passes = mapping(last.usage).get("iterations")
        if type(passes) is not list or len(passes) <= len(earlier):
            return False
        read = self.wire.read_usage
        return all(
            read(mapping(listed))._replace(model=None) == read(mapping(reading.usage))
            for listed, reading in zip(passes, earlier, strict=False)
        )

    def why_not_counted(self, request: Json) -> str | None:
        """For a call that did not fail: a code from `reasons`, if it is to stay out of the totals."""
        if self.replayed or self.received == []:
            return reasons.REPLAYED
        if self.shown.usage is None and request.get("background") is True:
            return reasons.BACKGROUND
        return None
