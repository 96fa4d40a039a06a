"""What one change's forecast rests on at one site, and whether that is enough for a figure."""

from collections import Counter
from typing import TypeAlias

from ...model import reasons
from ...model.claim import Claim, Known, NotApplicable, Unknown
from ...model.record import Record
from ...report.figures import REAL_SHARE
from .recorded import Replayed, why_not_priced

MOST_REPLAY_ERROR = 0.03  # of the measured bill, with each call's error counted, so that errors cannot cancel

Obstacle: TypeAlias = NotApplicable | Unknown
"""Why a change would leave a call as it is, or why nobody can tell what it would do."""


class Tally:
    def __init__(self) -> None:
        self.calls = self._tokens = 0
        self._measured = self._replay_error = 0.0
        self._not_applicable: Counter[str] = Counter()
        self._left_out: Counter[str] = Counter()
        self._left_out_tokens = self._left_out_unsized = 0

    def count(self, record: Record, call: Replayed | None, obstacle: Obstacle | None, unreplayed: str | None) -> None:
        """For a call that was served. `unreplayed` is the reason code for having no `call`."""
        measured = record.outcome.measured
        if isinstance(obstacle, NotApplicable):
            self._not_applicable[obstacle.evidence] += 1
        elif obstacle is None and call and call.cost is not None:
            self.calls += 1
            self._tokens += measured.usage.input or 0
            self._measured += measured.spent or 0
            self._replay_error += abs(call.cost - (measured.spent or 0))
        else:
            why = reasons.explain(unreplayed or why_not_priced(record)) if obstacle is None else obstacle.reason
            tokens = measured.usage.input or (call.served.usage.input if call else None)
            self._left_out[why] += 1
            self._left_out_tokens += tokens or 0
            self._left_out_unsized += tokens is None

    def claim(self, saved: float, of_calls: int, scaled_calls: int = 0, in_doubt: float = 0) -> Claim[float]:
        if not (self.calls or self._left_out):
            commonest = self._not_applicable.most_common(1)
            return NotApplicable(commonest[0][0]) if commonest else Unknown("no call was billed")
        if not self.calls or self._share_left_out() >= REAL_SHARE:
            [(why, _)] = self._left_out.most_common(1)
            return Unknown(f"{'Too many of the' if self.calls else 'The'} calls cannot be replayed. {why}")
        error = self._replay_error / self._measured if self._measured else 0
        if error > MOST_REPLAY_ERROR:
            return Unknown(
                f"a replay of the calls as they were misses the measured bill by {error:.0%}, so the provider or a "
                "gateway does something that the records do not show"
            )
        if in_doubt > MOST_REPLAY_ERROR * self._measured:
            return Unknown("the calls come too fast for a whole long lifetime of them to be planned again")
        replayed = f"a replay of {self.calls - scaled_calls:,} of {of_calls:,} calls"
        scaled = f", scaled to {self.calls:,}" if scaled_calls else ""
        return Known(saved, f"{replayed}{scaled}; with no change, it is within {error:.1%} of the measured bill")

    def _share_left_out(self) -> float:
        """A call that reported no input is taken to be as large as those that were replayed."""
        tokens = self._left_out_tokens + self._left_out_unsized * self._tokens / self.calls
        return tokens / (tokens + self._tokens)
