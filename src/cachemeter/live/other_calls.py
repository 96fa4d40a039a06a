"""Calls that we see only as another instrumentation's span. Each becomes a record with no prompt."""

import time
from collections.abc import Callable
from typing import Any, NamedTuple

from opentelemetry.sdk.trace import Span

from .. import internals
from ..bounded import BoundedDict
from ..catalog.meter import measure
from ..catalog.pricing import PriceBook
from ..catalog.targets import Targets
from ..model import reasons
from ..model.labels import CappedLabels
from ..model.record import Outcome, Request
from ..model.result import Result
from ..otel import abandoned, attributes, duplicates, foreign, names, other_spans
from ..otel.metrics import Counters
from .counting import count
from .feed import Feed
from .lock import STATE
from .sites import SiteFinder
from .tagging import with_conversation
from .turns import open_turns, tags_of

_verdicts: BoundedDict[int, tuple[Result | None, set[int]]] = BoundedDict(other_spans.MAX_REMEMBERED)
"""An ended LLM span's id to its result, if it counts, and the ids of the recorders that have it."""
_is_counted_elsewhere = STATE.holding(duplicates.is_counted_elsewhere)


class SpanMeter(NamedTuple):
    """What one recorder reads spans with."""

    targets: Targets
    prices: PriceBook
    sites: SiteFinder
    sources: CappedLabels
    outlets: Callable[[], tuple[Feed, Counters | None]]

    def note_start(self, span: Span, scope: str, on_dropped: Callable[[Any], None]) -> None:
        key = other_spans.span_id(span)
        _verdicts.pop(key, None)  # Ids repeat under a seeded generator.
        other_spans.track(span, key, scope)
        abandoned.note_start(span, scope, self._site_of, on_dropped)

    def result_for(self, recorder_id: int, span: Any, scope: str) -> Result | None:
        """Every recorder on a provider sees each span. The first sight decides for all, and each is told once."""
        key = other_spans.span_id(span)
        claimed = other_spans.release(key)
        if key not in _verdicts:
            if not other_spans.is_inference(span):
                return None
            if claimed:
                duplicates.note_claimed(span, scope)
            _verdicts[key] = None if claimed else self._read(span, scope), set()
        result, already_told = _verdicts[key]
        if recorder_id in already_told:
            return None
        already_told.add(recorder_id)
        return result

    def _read(self, span: Any, scope: str) -> Result | None:
        now, failed = time.time(), not span.status.is_ok
        call = foreign.read_span(span.attributes, scope)
        if call.usage is None and not other_spans.declares_inference(span.attributes):
            return None
        if _is_counted_elsewhere(span, scope, call, failed=failed):
            return None
        target = self.targets.find("span", call.url, call.model, call.provider)
        measured = measure(
            call.usage,
            target,
            self.prices,
            if_missing=reasons.CALL_FAILED if failed else reasons.NO_USAGE,
            served_by=call.served_by,
            price_context=(call.tier, None, None),
            lifetimes=None,
            now=now,
        )
        site = span.site if isinstance(span, abandoned.Dropped) else self._site_of(span)
        source, (feed, counters) = self.sources[scope or "unknown"], self.outlets()
        tags = with_conversation(tags_of(open_turns.get()), _with_ancestors(span))
        request = Request(
            feed.worker(), site, target, source=source, no_shape_reason=reasons.PROMPT_NOT_SEEN, tags=tags
        )
        result = feed.ended(feed.sent(request, now), None, Outcome(measured, failed), now)
        _annotate(span, {**attributes.of_measurement(measured), names.SITE: site, names.SOURCE: source})
        _annotate(span, {names.RECORD: result.record} if result.record else {})
        _annotate(span, attributes.of_tags(tags))
        count(result, (), open_turns.get(), counters)
        return result

    def _site_of(self, span: Any) -> str:
        ancestors = _with_ancestors(span)
        return self.sites.site(next((turn.name for turn in reversed(open_turns.get()) if turn.name), None), ancestors)


def _with_ancestors(span: Any) -> list[Any]:
    return [span, *other_spans.enclosing([], other_spans.parent_id(span))]


def _annotate(span: Any, ours: attributes.Attributes) -> None:
    """All or nothing: near its limit, a span would keep a state and drop the figures that go with it."""
    if isinstance(span, Span) and span.is_recording():  # An ending span still records, from opentelemetry-sdk 1.46.1.
        limit = internals.attribute_limit(span)
        if limit is None or len(other_spans.attributes_of(span)) + len(ours) <= limit:
            span.set_attributes(ours)
