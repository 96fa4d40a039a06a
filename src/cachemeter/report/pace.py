"""Dollars in a window of time, as dollars per day or per month."""

from typing import NamedTuple

from ..model.claim import Claim, Known, Unknown

FEWEST_CALLS = 100  # By judgement: with fewer, one conversation sets the pace.
DAILY_AFTER_SECONDS = 3600  # The longest usual lifetime. A shorter window shows no pause that would outlast it.
MONTHLY_AFTER_SECONDS = 20 * 3600  # Nearly a day, so that it has both the busy hours and the quiet ones.
_DAY, _MONTH = 86_400, 30 * 86_400


class Window(NamedTuple):
    seconds: float | None
    measured_calls: int

    def per_day(self, dollars: Claim[float]) -> Claim[float]:
        return self._per(_DAY, dollars, DAILY_AFTER_SECONDS)

    def per_month(self, dollars: Claim[float]) -> Claim[float]:
        return self._per(_MONTH, dollars, MONTHLY_AFTER_SECONDS)

    def _per(self, period: float, dollars: Claim[float], shortest: float) -> Claim[float]:
        if not isinstance(dollars, Known):
            return dollars
        if self.measured_calls < FEWEST_CALLS or not self.seconds or self.seconds < shortest:
            return Unknown(f"it takes {FEWEST_CALLS} measured calls over {_length(shortest)}")
        return Known(dollars.value * period / self.seconds, f"at the pace of a window of {_length(self.seconds)}")


def _length(seconds: float) -> str:
    if seconds < 3 * 3600:
        return f"{seconds / 60:.0f} minutes"
    return f"{seconds / 3600:.0f} hours" if seconds < 3 * _DAY else f"{seconds / _DAY:.0f} days"
