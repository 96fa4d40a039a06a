"""The report that users hold: a summary that can render itself."""

import json
from dataclasses import dataclass, field
from typing import Any

from ..model.claim import Known, NotApplicable, Unknown
from ..model.forecast import Forecast
from . import periods as over_time
from .breakdown import Breakdown
from .periods import Period, Release
from .pictures import Picture, pictures
from .summary import Skipped, Summary, summarise
from .tally import Snapshot

_STATES = {Known: "known", Unknown: "unknown", NotApplicable: "not-applicable"}


@dataclass(frozen=True)
class Report(Summary):
    """A frozen snapshot. The renderers are imported when they are used, since most processes never print one."""

    forecasts: tuple[Forecast, ...] = field(default=(), compare=False)
    """What each change would save at each site, the largest saving first. Only a report from records has them."""
    periods: tuple[Period, ...] = ()
    """Equal stretches of time, from the first call to the last. Every call is in one."""
    releases: tuple[Release, ...] = ()
    pictures: tuple[Picture, ...] = ()
    by: Breakdown | None = None
    """The bill by the dimension that `read_report` was given."""

    def __str__(self) -> str:
        from .text import render

        return render(self)

    def to_html(self) -> str:
        """One self-contained page."""
        from .page import render

        return render(self)

    def to_dict(self) -> dict[str, Any]:
        by_code = {"reasons": dict(self.reasons), "not_counted": dict(self.not_counted)}
        return {name: plain(value) for name, value in vars(self).items() if name != "is_recorded"} | by_code

    def to_json(self) -> str:
        return json.dumps(self.to_dict(), indent=1)


def plain(value: Any) -> Any:
    if type(value) in _STATES:
        return {"state": _STATES[type(value)], **vars(value)}
    if isinstance(value, tuple):
        items = [plain(item) for item in value]
        return dict(zip(value._fields, items, strict=True)) if hasattr(value, "_fields") else items
    return value


def build_report(
    ledger: Snapshot,
    *,
    never_found: tuple[str, ...] = (),
    skipped: tuple[Skipped, ...] = (),
    histories: int = 1,
    is_recorded: bool = False,
    forecasts: tuple[Forecast, ...] = (),
) -> Report:
    summary = summarise(ledger, never_found, skipped, histories, is_recorded)
    return Report(
        **vars(summary),
        forecasts=forecasts,
        periods=over_time.periods(ledger.buckets),
        releases=over_time.releases(ledger.buckets),
        pictures=pictures(ledger.samples, over_time.trends(ledger.buckets), summary.misses),
    )
