"""The report that users hold: a summary that can render itself."""

import json
from dataclasses import dataclass, fields
from typing import Any

from ..model.claim import Known, NotApplicable, Unknown
from . import periods as over_time
from .contents import Contents
from .pictures import pictures
from .summary import Skipped, summarise
from .tally import Snapshot

_STATES = {Known: "known", Unknown: "unknown", NotApplicable: "not-applicable"}
_NOT_IN_JSON = ("is_recorded", "few_periods")


@dataclass(frozen=True, repr=False)
class Report(Contents):
    """A frozen snapshot. The renderers are imported when they are used, since most processes never print one."""

    def __repr__(self) -> str:
        from .text import render_briefly

        return render_briefly(self)

    def _repr_html_(self) -> str:
        from .page import render_framed

        return render_framed(self)

    def __str__(self) -> str:
        from .text import render

        return render(self)

    def to_html(self) -> str:
        """One self-contained page."""
        from .page import render

        return render(self)

    def to_dict(self) -> dict[str, Any]:
        by_code = {name: dict(getattr(self, name)) for name in ("reasons", "output_reasons", "not_counted")}
        names = [each.name for each in fields(self) if each.name not in _NOT_IN_JSON]
        found = {name: plain(getattr(self, name)) for name in (*names, "actions")} | by_code
        if self.by:
            del found["by"]["unlisted"]  # Its calls are in the rows too, and would be added twice.
        return found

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
) -> Report:
    summary = summarise(ledger, never_found, skipped, histories, is_recorded)
    charted = over_time.for_a_chart(ledger.buckets, summary.total_calls)
    return Report(
        **vars(summary),
        periods=over_time.periods(charted),
        few_periods=over_time.periods(over_time.for_a_terminal(ledger.buckets)),
        releases=over_time.releases(ledger.buckets),
        pictures=pictures(ledger.samples, over_time.trends(charted), summary.misses),
    )
