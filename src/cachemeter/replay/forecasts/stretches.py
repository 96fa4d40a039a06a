"""Planning a call again takes as long as the rest of a report. So a large report plans only stretches of calls."""

from ...engine.cache import Visit, lifetime_of

CALLS_PLANNED_IN_FULL = 10_000  # a few seconds of planning
STRETCH_CALLS, ONE_STRETCH_IN = 2_500, 10  # of one site's. By judgement: the planner learns a site in under 100 calls.


class Stretches:
    """One site's."""

    def __init__(self) -> None:
        self.is_planning = True
        self._calls = 0
        self._resumed: float | None = None

    def note_call(self, now: float, calls_of_all_sites: int) -> None:
        number, place = divmod(self._calls, STRETCH_CALLS)
        self._calls += 1
        if place == 0:
            was_planning = self.is_planning
            self.is_planning = calls_of_all_sites < CALLS_PLANNED_IN_FULL or number % ONE_STRETCH_IN == 0
            if self.is_planning and not was_planning:
                self._resumed = now

    def lacks_its_past(self, visit: Visit) -> bool:
        """The call would have read what was written in the gap before this stretch, so it only warms the cache."""
        closest = visit.prompt.closest
        if self._resumed is None or closest is None or closest.time >= self._resumed:
            return False
        return visit.prompt.time - closest.time < lifetime_of(visit.capability, long=True)
