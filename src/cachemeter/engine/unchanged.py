"""A prefix that was sent before, exactly as it is, and was not read. The cause lies with the markers, the clock or the
provider. Each shortfall must exceed the doubt in the figure that it is measured against.
"""

from msgspec.structs import replace

from ..model import causes
from ..model.result import Culprit
from . import tuning
from .history import Remembered
from .shortfall import Evidence, Shortfall, fault, padded


class UnchangedPrefix:
    """The findings that both kinds of cache share. `marked` and `automatic` each decide among them."""

    def __init__(self, call: Evidence, closest: Remembered) -> None:
        self._call, self._closest = call, closest
        self._prompt, self._capability, self._ruler = call.prompt, call.capability, call.ruler

    def _found(
        self, cause: str, position: int, lost: int, fix: str | None = None, remark: str | None = None
    ) -> Shortfall:
        found = fault(cause, Culprit(self._prompt.shape.path(position), position), lost, fix=fix, remark=remark)
        return Shortfall(
            [found],
            lost,
            self._closest,
            self._witnesses(position),
            position,
            first_sender=self._first_sender(position, lost),
        )

    def _witnesses(self, position: int) -> list[Remembered]:
        key = self._prompt.prefix_keys[position]
        recent = (earlier for earlier in self._prompt.recent if key in earlier.prefix_keys[position : position + 1])
        return [self._closest, *recent]

    def _unexplained(self, position: int, lost: int) -> Shortfall:
        found, path = self._found(causes.UNEXPLAINED, position, lost), self._prompt.shape.path(0)
        blamed = [fault(causes.SETTINGS_CHANGED, Culprit(path, name=name), lost) for name in self._call.suspects]
        return replace(found, faults=blamed or found.faults)

    def _first_sender(self, position: int, lost: int) -> int | None:
        """The one call that brought most of the lost tokens, which end at `position`."""
        growth = self._closest.growth_with(position)
        if growth is None:
            return None
        start, sender = growth
        return sender if 2 * self._ruler.between(start, position + 1) > lost else None

    def _surely_above_minimum(self, estimate: int) -> bool:
        minimum = self._capability.minimum_tokens or tuning.USUAL_MINIMUM_TOKENS
        return self._call.is_surely_at_least(estimate, minimum)

    def _beyond_any_lifetime(self, position: int, lost: int) -> Shortfall:
        """All that a fix can save is the premium on a write that, like the one before it, nobody will read."""
        wasted = (self._call.write or 0) if self._closest.aftermath.read == 0 else 0
        found = self._found(causes.EXPIRED, position, lost, causes.STOP_MARKING if wasted else causes.NOTHING_TO_FIX)
        return replace(found, is_recoverable=False, writes_stopped=wasted)

    def _below_minimum(self, position: int, tokens: int) -> Shortfall:
        return padded(self._call, Shortfall([], tokens, self._closest, self._witnesses(position), position))
