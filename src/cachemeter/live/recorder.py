"""The span processor that meters calls and reports on them."""

from collections.abc import Mapping
from typing import Any
from weakref import ref

from opentelemetry.context import Context
from opentelemetry.sdk.trace import ReadableSpan, Span, SpanProcessor

from ..catalog import price_list
from ..catalog.pricing import Price, PriceBook
from ..catalog.targets import Targets
from ..guard import report_fault
from ..model.capability import Capability
from ..model.labels import MAX_MODELS, CappedLabels
from ..otel import names, other_spans
from ..otel.metrics import Counters, counters_of
from ..otel.providers import Providers, application_meter_provider, flush_global_providers
from ..report.report import Report, build_report
from ..report.tally import Ledger
from . import ledgers
from .counting import count
from .feed import Feed
from .lock import STATE
from .options import Options, with_options
from .other_calls import SpanMeter
from .sites import SiteFinder

_recorders: set[ref["CacheRecorder"]] = set()
"""Unlike a `WeakSet`, it can be copied in one step while other threads add to it."""


def _all_recorders() -> list["CacheRecorder"]:
    return [recorder for reference in _recorders.copy() if (recorder := reference())]


def all_ledgers() -> list[Ledger]:
    """A patched call goes to every recorder directly, since a span processor never sees an unsampled span."""
    return [recorder._ledger for recorder in _all_recorders()]


_feed_with_no_patches = Feed()


class CacheRecorder(SpanProcessor):
    """`instrument()` returns one. Added to a tracer provider by hand, it meters other instrumentations' LLM spans.

    No processor method raises.
    """

    _loads_prices_when_made = True

    def __init__(
        self,
        *,
        prices: Mapping[str, Price] | None = None,
        aliases: Mapping[str, str] | None = None,
        capabilities: Mapping[str, Capability] | None = None,
    ) -> None:
        if self._loads_prices_when_made:
            price_list.load()
        self._ledger = ledgers.new_ledger()
        self._listening = True
        self._just_metered: object = None
        self._own_scope: object = object()  # Most spans that a recorder sees are ours, so they are passed over first.
        self._sources = CappedLabels(MAX_MODELS)
        self.providers: Providers | None = None
        self.feed: Feed | None = None
        """Both are set on the recorder that `instrument()` returns, and the feed only until `uninstrument()`."""
        self._model_labels = CappedLabels(MAX_MODELS)
        self.sites = SiteFinder()
        self.configure(with_options(Options(), prices=prices, aliases=aliases, capabilities=capabilities))
        _recorders.add(ref(self, _recorders.discard))

    def configure(self, options: Options) -> None:
        self.targets = Targets(options.aliases, options.capabilities, self._model_labels)
        self.prices = PriceBook(options.prices, options.aliases)
        self.sites.pass_over(options.skip_modules)
        self._span_meter = SpanMeter(self.targets, self.prices, self.sites, self._sources, _outlets)

    def report(self) -> Report:
        return build_report(ledgers.snapshot(self._ledger))

    def reset(self) -> None:
        """Start the report afresh. Metrics, and what is known of the cache, carry on."""
        ledgers.clear(self._ledger)

    def on_start(self, span: Span, parent_context: Context | None = None) -> None:
        if span.instrumentation_scope is self._own_scope or not self._listening:
            return
        try:
            if (scope := other_spans.scope_of(span)) == names.SCOPE:
                self._own_scope = span.instrumentation_scope
            else:
                self._span_meter.note_start(span, scope, self.on_end)
        except Exception as error:
            report_fault("tracking a span", error)

    def _on_ending(self, span: Span) -> None:
        if span.instrumentation_scope is not self._own_scope and not STATE.held_here():
            self._meter(span)
            self._just_metered = span.context

    def on_end(self, span: ReadableSpan) -> None:
        """SDKs before 1.40 never call `_on_ending`."""
        if span.instrumentation_scope is self._own_scope or span.context is self._just_metered:
            return
        if STATE.held_here():  # The garbage collector ended the span.
            STATE.defer(lambda: self._meter(span))
        else:
            self._meter(span)

    def force_flush(self, timeout_millis: int = 30_000) -> bool:
        """Export the spans and metrics so far. `False` when that failed, or took longer than the timeout."""
        if self.providers:
            return self.providers.flush(timeout_millis / 1000)
        return flush_global_providers(timeout_millis / 1000)

    def shutdown(self) -> None:
        if self.feed is None:  # Otherwise the application may be replacing a provider, and patched calls go on.
            self._listening = False
            _recorders.discard(ref(self))

    def _meter(self, span: Any) -> None:
        try:
            scope = other_spans.scope_of(span)
            if scope == names.SCOPE or not self._listening:
                return
            if result := self._span_meter.result_for(id(self), span, scope):
                count(result, [self._ledger], (), None)
        except Exception as error:
            report_fault("metering another instrumentation's span", error)


def _instrumented_recorder() -> CacheRecorder | None:
    return next((recorder for recorder in _all_recorders() if recorder.feed), None)


def _outlets() -> tuple[Feed, Counters | None]:
    """Where a call goes that any recorder found in a span: with the patched calls, if `instrument()` is on."""
    instrumented = _instrumented_recorder()
    feed = (instrumented and instrumented.feed) or _feed_with_no_patches
    if instrumented and instrumented.providers:
        return feed, instrumented.providers.counters()
    provider = application_meter_provider()
    return feed, counters_of(provider) if provider else None
