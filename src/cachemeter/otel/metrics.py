"""Counters, observed from running totals when a reader collects, so that a call pays almost nothing for them."""

import os
import threading
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import partial
from weakref import WeakKeyDictionary

from opentelemetry.metrics import CallbackOptions, MeterProvider, Observation

from ..model.causes import COLD_START
from ..model.labels import OVERFLOW
from ..model.measurement import KNOWN
from ..model.record import PATCHED
from ..report.tally import MAX_GROUPS, Amounts, CauseGroup, Group, Share, Tally
from . import names
from .folding import Folding, Labels, Series

CALLS = "cachemeter.calls"
TOKENS = "cachemeter.tokens"
UNPRICED_TOKENS = "cachemeter.unpriced.tokens"
SPENT = "cachemeter.spent.usd"
UNPRICED_AT_MOST = "cachemeter.unpriced.at_most.usd"
BASELINE = "cachemeter.baseline.usd"
OUTPUT_TOKENS = "cachemeter.output.tokens"
OUTPUT_SPENT = "cachemeter.output.usd"
LOST = "cachemeter.lost.usd"
LOST_TOKENS = "cachemeter.lost.tokens"
MISSES = "cachemeter.misses"
GATE_DECISIONS = "cachemeter.gate.decisions"
MARKERS = "cachemeter.markers"
UNREAD_TOKENS = "cachemeter.unread.tokens"
DROPPED_SPANS = "cachemeter.dropped.spans"
DROPPED_RECORDS = "cachemeter.dropped.records"

COUNTERS = {
    CALLS: ("{call}", "LLM calls, by whether their cache usage was measured"),
    TOKENS: ("{token}", "Input tokens, by kind"),
    UNPRICED_TOKENS: ("{token}", "Input tokens of unpriced calls"),
    SPENT: ("{USD}", "What input cost, over priced calls"),
    UNPRICED_AT_MOST: ("{USD}", "The most that the input of unpriced calls can have cost"),
    BASELINE: ("{USD}", "What the same input would have cost with no cache"),
    OUTPUT_TOKENS: ("{token}", "Output tokens, by whether they were priced"),
    OUTPUT_SPENT: ("{USD}", "What output cost, over the calls whose output was priced"),
    LOST: ("{USD}", "Dollars lost to cache misses, estimated"),
    LOST_TOKENS: ("{token}", "Tokens that should have been read from the cache, estimated"),
    MISSES: ("{call}", "Calls that missed the cache, by cause"),
    GATE_DECISIONS: ("{decision}", "Gate decisions, by mode, branch and rule"),
    MARKERS: ("{marker}", "Cache markers, by kind"),
    UNREAD_TOKENS: ("{token}", "Tokens written to the cache that expired with no read from this process"),
    DROPPED_SPANS: ("{span}", "Spans that private export could not deliver, by reason"),
    DROPPED_RECORDS: ("{record}", "Records that private export could not deliver, by reason"),
}
_DOLLARS = SPENT, UNPRICED_AT_MOST, BASELINE, OUTPUT_SPENT, LOST
NEW_RUN_AFTER_SECONDS = 2 * 86_400
"""The dashboards look three days back for a series' earlier value, so one that was silent for long starts afresh."""


def _diagnosed(group: Group) -> tuple[str, str]:
    return "diagnosed", "yes" if group.is_diagnosed else "no"


def _dollar_points(group: Group, sums: Amounts) -> Iterator[tuple[str, Labels, float]]:
    if group.has_baseline:
        yield SPENT, (_diagnosed(group),), sums.spent
        yield BASELINE, (), sums.baseline
    elif group.cost_reason is None:  # labelled, so that a saving can leave these dollars out
        yield SPENT, (_diagnosed(group), ("baseline", "unknown")), sums.spent
    elif group.has_spent_at_most:
        yield UNPRICED_AT_MOST, (), sums.spent_at_most


def _output_points(group: Group, sums: Amounts) -> Iterator[tuple[str, Labels, float]]:
    if group.has_output:
        yield OUTPUT_TOKENS, (("cost", "unknown" if group.output_reason else KNOWN),), sums.output
    if group.output_reason is None:
        yield OUTPUT_SPENT, (), sums.output_usd


def _call_labels(group: Group) -> Labels:
    labels = {
        "state": group.state,
        "reason": group.reason,
        "input": "reported" if group.has_input else "missing",
        "cost": KNOWN if group.cost_reason is None else "unknown",
        "bound": KNOWN if group.has_spent_at_most else None,
        "undiagnosed": group.undiagnosed if group.state == KNOWN else None,
        "start": "cold" if group.is_cold_start and group.is_diagnosed else None,
    }
    return *((name, value) for name, value in labels.items() if value), _diagnosed(group)


def _cause_points(group: CauseGroup, share: Share) -> Iterator[tuple[str, Labels, float]]:
    cause = (("cause", group.cause),)
    yield MISSES, cause if group.is_first else (*cause, ("fault", "further")), share.calls
    if group.cause != COLD_START:
        if share.tokens is not None:
            yield LOST_TOKENS, cause, share.tokens
        if share.lost_usd is not None:
            yield LOST, cause, share.lost_usd


def _points(group: Group, sums: Amounts) -> Iterator[tuple[str, Labels, float]]:
    """A point exists only where something was measured for it."""
    yield CALLS, _call_labels(group), sums.calls
    if group.cost_reason and group.has_input:
        yield UNPRICED_TOKENS, (), sums.input
    if group.state == KNOWN:
        yield TOKENS, (("kind", "read"),), sums.read
        if group.has_write:
            yield TOKENS, (("kind", "write"),), sums.write
        if group.has_fresh:
            yield TOKENS, (("kind", "fresh"),), sums.fresh
        else:  # The rest was not read, and the provider did not say how much of it was written.
            yield TOKENS, (("kind", "unsplit"),), sums.input - sums.read - sums.write
    elif group.has_input:
        yield TOKENS, (("kind", "unmeasured"),), sums.input
    yield from _dollar_points(group, sums)
    yield from _output_points(group, sums)
    if group.mode and group.branch and group.rule:
        mode = ("mode", group.mode)
        yield GATE_DECISIONS, (mode, ("branch", group.branch), ("rule", group.rule)), sums.calls
        if sums.existing or sums.planned:
            for kind in "existing", "planned", "applied", "dropped":
                yield MARKERS, (mode, ("kind", kind)), getattr(sums, kind)


class Counters:
    """The totals behind one destination's counters. They only grow, whatever is reset or uninstrumented."""

    def __init__(self, provider: MeterProvider | None = None) -> None:
        self._folding = Folding() if provider else None
        self.start_from_zero()
        if provider:
            meter = provider.get_meter(names.SCOPE)
            for name, (unit, description) in COUNTERS.items():
                meter.create_observable_counter(name, [partial(self._observe, name)], unit, description)

    def add_unread(self, labels: tuple[str, str, str], tokens: int) -> None:
        """The caller holds the state lock."""
        full = labels not in self._unread and len(self._unread) >= MAX_GROUPS
        self._unread[(OVERFLOW,) * 3 if full else labels] += tokens

    def start_from_zero(self) -> None:
        self.tally = Tally()
        self.dropped: dict[tuple[str, str], int] = {}
        """By counter and reason."""
        self._unread: Counter[tuple[str, ...]] = Counter()
        self._reading = threading.RLock()
        self._last_read: Series = {}
        self._last_read_time = time.time()
        self._start_run()

    def _start_run(self) -> None:
        # Under their own label, or a reader would set these totals against a parent's or an earlier run's.
        self.run: Labels = (("run", os.urandom(6).hex()),)
        self._before_run = dict(self._last_read)
        self.run_start_ns = time.time_ns()
        if self._folding:
            self._folding.start_run()

    def read(self, only: str | None = None) -> Series:
        """This run's value of each series, or of one counter's."""
        with self._reading:
            if time.time() - self._last_read_time > NEW_RUN_AFTER_SECONDS:
                self._start_run()
            self._last_read_time = time.time()
            totals = self._totals()
            if self._folding:
                self._folding.admit(totals)
            series: Series = {}
            for key, total in totals.items():
                if only in (None, key[0]):
                    self._last_read[key] = total
                    shown = key[0], (self._folding.labels[key] if self._folding else key[1]) + self.run
                    series[shown] = series.get(shown, 0) + (total - self._before_run.get(key, 0))
            return series

    def _totals(self) -> Series:
        totals: Series = {}
        by_origin = [(group[:4], _points(group, sums)) for group, sums in self.tally.totals()]
        by_origin += [(group.origin, _cause_points(group, share)) for group, share in self.tally.causes()]
        for values, points in by_origin:
            origin = tuple(zip(Group._fields, values, strict=False))
            for counter, labels, value in points:
                key = counter, origin + labels
                # Dollars are floats even at 0: a backend that adds up deltas expects one type in a series.
                totals[key] = totals.get(key, 0.0 if counter in _DOLLARS else 0) + value
        for written_by, tokens in dict(self._unread).items():
            totals[UNREAD_TOKENS, tuple(zip(Group._fields, (*written_by, PATCHED), strict=False))] = tokens
        for (counter, reason), dropped in dict(self.dropped).items():
            totals[counter, (("reason", reason),)] = dropped
        return totals

    def _observe(self, name: str, _: CallbackOptions) -> Iterable[Observation]:
        return [Observation(value, dict(labels)) for (_name, labels), value in self.read(name).items()]


# A provider ignores a second registration of the same counter, so each gets its counters once.
_by_provider: WeakKeyDictionary[MeterProvider, Counters] = WeakKeyDictionary()
_latest: tuple[MeterProvider, Counters] | None = None
_registering = threading.RLock()


def counters_of(provider: MeterProvider) -> Counters:
    global _latest
    latest = _latest
    if latest is None or latest[0] is not provider:
        with _registering:
            if provider not in _by_provider:
                _by_provider[provider] = Counters(provider)
            latest = _latest = provider, _by_provider[provider]
    return latest[1]


def _restart_in_child() -> None:
    global _registering
    _registering = threading.RLock()
    for counters in _by_provider.values():
        counters.start_from_zero()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_restart_in_child)
