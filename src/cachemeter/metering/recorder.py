"""The span processor that meters calls and reports on them."""

import os
import time
from collections.abc import Mapping
from typing import Any
from weakref import WeakSet

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.sdk.trace import ReadableSpan, Span, SpanProcessor

from .. import reasons
from ..capabilities import Capability
from ..guard import STATE, report_fault
from ..labels import MAX_MODELS, MAX_SITES, CappedLabels
from ..options import Options, with_options
from ..sites import SiteFinder
from ..targets import Targets
from ..telemetry import attributes, names, other_spans
from ..telemetry.metrics import Counters, counters_of
from ..telemetry.providers import Providers, application_meter_provider
from ..turns import open_turns, record_in_turns
from . import foreign
from .meter import measure
from .pricing import Price, PriceBook
from .report import Report, build_report
from .tally import CallRecord, Ledger, make_record

_recorders: "WeakSet[CacheRecorder]" = WeakSet()
_foreign_records = other_spans.Recent()


def record_everywhere(record: CallRecord) -> None:
    """Hand a patched call to every recorder, since a processor never sees an unsampled span. Under the state lock."""
    for recorder in _recorders:
        recorder._ledger.add(record)


class CacheRecorder(SpanProcessor):
    """`instrument()` returns one. Added to a tracer provider by hand, it meters other instrumentations' LLM spans.

    No processor method raises.
    """

    def __init__(
        self,
        *,
        prices: Mapping[str, Price] | None = None,
        aliases: Mapping[str, str] | None = None,
        capabilities: Mapping[str, Capability] | None = None,
    ) -> None:
        self._ledger = Ledger()
        self._listening = True
        self._sources = CappedLabels(MAX_MODELS)
        self.providers: Providers | None = None
        self.site_labels = CappedLabels(MAX_SITES)
        self.configure(with_options(Options(), prices=prices, aliases=aliases, capabilities=capabilities))
        with STATE:
            _recorders.add(self)

    def configure(self, options: Options) -> None:
        self.targets = Targets(options.aliases, options.capabilities)
        self.prices = PriceBook(options.prices, options.aliases)
        self.sites = SiteFinder(options.skip_modules)

    def report(self) -> Report:
        return build_report(self._ledger)

    def reset(self) -> None:
        """Start the report afresh. Metrics, and what is known of the cache, carry on."""
        with STATE:
            self._ledger = Ledger()

    def site(self, turn_name: str | None, ancestors: list[Any]) -> str:
        name = turn_name or (ancestors and other_spans.agent_name(ancestors)) or self.sites.find()
        if not name:  # an LLM span's name only repeats the model
            others = (span for span in ancestors if not other_spans.is_inference(other_spans.attributes_of(span)))
            name = getattr(next(others, None), "name", None)
        return self.site_labels[str(name or "unknown")]

    def on_start(self, span: Span, parent_context: Context | None = None) -> None:
        try:
            if self._listening and getattr(span.instrumentation_scope, "name", None) != names.SCOPE:
                other_spans.track(span)
                if (inside := other_spans.call_in_progress.get()) is not None:
                    inside.append(span)
                    other_spans.claimed_spans.remember(other_spans.span_id(span), True)
        except Exception as error:
            report_fault("tracking a span", error)

    def _on_ending(self, span: Span) -> None:
        self._meter(span, writable=True)

    def on_end(self, span: ReadableSpan) -> None:
        self._meter(span, writable=False)  # SDKs before 1.40 never call _on_ending

    def shutdown(self) -> None:
        self._listening = False
        with STATE:
            _recorders.discard(self)

    def _meter(self, span: Any, *, writable: bool) -> None:
        scope = getattr(span.instrumentation_scope, "name", "")
        if scope == names.SCOPE or not self._listening:
            return None
        try:
            span_id = other_spans.span_id(span)
            record, counted_by = _foreign_records.get(span_id) or (None, [])
            if record is None:
                if span_id in other_spans.claimed_spans or not other_spans.is_inference(span.attributes):
                    return None
                if STATE.held_here():  # ended by the garbage collector
                    return STATE.defer(lambda: self._meter(span, writable=False)) if not writable else None
                if (record := self._read(span, scope, writable=writable)) is None:
                    return None
            with STATE:
                if id(self) not in counted_by:
                    self._ledger.add(record)
                    _foreign_records.remember(span_id, (record, [*counted_by, id(self)]))
        except Exception as error:
            report_fault("metering another instrumentation's span", error)

    def _read(self, span: Any, scope: str, *, writable: bool) -> CallRecord | None:
        now, given = time.time(), span.attributes
        call = foreign.read_span(given, scope)
        response_id = given.get(names.RESPONSE_ID)
        if other_spans.response_ids.get(response_id, scope) != scope or foreign.is_followed_by_usage(given, scope):
            return None
        if response_id:
            other_spans.response_ids.remember(response_id, scope)
        spans = other_spans.open_spans(trace.get_current_span())
        ancestors = list(other_spans.enclosing(spans, getattr(span.parent, "span_id", None)))
        failed = not span.status.is_ok
        for outer in ancestors:  # a framework's span for the same call
            if other_spans.is_inference(other_spans.attributes_of(outer)):
                other_spans.claimed_spans.remember(other_spans.span_id(outer), True)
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
        turns = open_turns.get()
        site = self.site(next((turn.name for turn in reversed(turns) if turn.name), None), ancestors)
        source = self._sources[scope or "unknown"]
        labels = target.provider_label, target.model_label, site, source
        record = make_record(labels, (None, None, None), measured, None, reasons.PROMPT_NOT_SEEN, (0, 0, 0, 0), now)
        if writable and span.is_recording():
            span.set_attributes({**attributes.of_measurement(measured), names.SITE: site, names.SOURCE: source})
        counters = self._counters()
        with STATE:
            record_in_turns(turns, record)
            if counters:
                counters.tally.add(record)
        return record

    def _counters(self) -> Counters | None:
        providers = self.providers or next((each.providers for each in list(_recorders) if each.providers), None)
        if providers:
            return providers.counters()
        provider = application_meter_provider()
        return counters_of(provider) if provider else None


def _forget_parent_calls() -> None:
    for recorder in _recorders:
        recorder._ledger = Ledger()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_parent_calls)
