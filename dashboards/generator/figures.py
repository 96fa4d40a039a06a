"""The figures of `report()` in PromQL. One that nobody measured has no value."""

from dataclasses import dataclass, replace

from cachemeter.model.measurement import KNOWN, NOT_APPLICABLE
from cachemeter.model.reasons import CALL_FAILED
from cachemeter.otel import metrics
from cachemeter.report.figures import REAL_SHARE
from cachemeter.report.pace import DAILY_AFTER_SECONDS, FEWEST_CALLS
from cachemeter.serve.metrics import MISSING_RECORDS

from . import sources
from .sources import Window, labelled

SERVE, WORKERS = "cachemeter serve", "each worker"
_SUCCEEDED = f'reason!="{CALL_FAILED}"'


def _plus(one: str, other: str) -> str:
    """Either may have no value."""
    return f"({one} + {other} or {one} or {other})"


def _read_as(**readings: str) -> str:
    """Each figure, with the label `reading`, which says how to take it."""
    named = (labelled(figure, "reading", reading.replace("_", " ")) for reading, figure in readings.items())
    return f"({' or '.join(named)})"


def _when(condition: str, then: str, otherwise: str) -> str:
    """For figures that are not split by any label."""
    return f"({then} and on () {condition} or on () {otherwise})"


@dataclass(frozen=True)
class Figures:
    """Over one window, for each group of the labels in `by`. Every figure is safe to use as an operand."""

    window: Window
    uses_fleet: str
    """For each service, 1 to take the figures of `cachemeter serve`, and 0 to take its workers' own."""
    by: tuple[str, ...] = ()
    matchers: tuple[str, ...] = ()

    def per(self, *labels: str) -> "Figures":
        return replace(self, by=(*self.by, *labels))

    def growth(self, counter: str, *matchers: str) -> str:
        of_each = sources.growth(self.window, counter, (*matchers, *self.matchers), self.uses_fleet)
        return f"sum by ({', '.join(self.by)}) ({of_each})"

    def count(self, counter: str, *matchers: str) -> str:
        """A live process repeats its totals for ever, so a series that did not grow is no evidence of a zero."""
        return f"({self.growth(counter, *matchers)} > 0)"

    def calls(self, *matchers: str) -> str:
        return self.count(metrics.CALLS, *matchers)

    def calls_by_source(self) -> str:
        """With the label `counted_by`."""
        calls = self.per("fleet").calls()
        for fleet, name in ("0", WORKERS), ("1", SERVE):
            calls = f'label_replace({calls}, "counted_by", "{name}", "fleet", "{fleet}")'
        return calls

    def missing_records(self) -> str:
        """Only `serve` can tell, so it is taken whichever source the other figures have."""
        missing = self.window.growth(sources.fleet_selector(MISSING_RECORDS, self.matchers))
        return f"(sum by ({', '.join(self.by)}) ({sources.as_job(missing)}) > 0)"

    def calls_or_zero(self, *matchers: str) -> str:
        """Every call is counted, so where there were calls, none of a kind is a true zero."""
        return f"({self.calls(*matchers)} or 0 * {self.calls()})"

    def succeeded_calls(self) -> str:
        return self.calls(_SUCCEEDED)

    def measured_calls(self) -> str:
        return self.calls(f'state="{KNOWN}"')

    def unmeasured_calls(self) -> str:
        return self.calls(f'state!="{KNOWN}"', _SUCCEEDED)

    def failed_calls(self) -> str:
        return self.calls_or_zero(f'reason="{CALL_FAILED}"')

    def priced_calls(self) -> str:
        return self.calls(f'cost="{KNOWN}"')

    def unpriced_calls(self) -> str:
        return self.calls_or_zero(f'cost!="{KNOWN}"')

    def _billed_calls(self, *matchers: str) -> str:
        """A call that failed before any usage is taken to have cost nothing."""
        succeeded = self.calls(_SUCCEEDED, *matchers)
        failed = self.calls(f'reason="{CALL_FAILED}"', 'input="reported"', *matchers)
        return _plus(succeeded, failed)

    def _leaves_out_much(self, left_out_tokens: str) -> str:
        """As in the report, a call that reported no input is taken to be as large as the others."""
        kept = f"(1 - {left_out_tokens} / {self.tokens()} or 1 + 0 * {self.tokens()})"
        sized = self.calls('input="reported"')
        return f"(1 - {kept} * {sized} / {self._billed_calls()} >= {REAL_SHARE})"

    def diagnosed_calls(self) -> str:
        return self.calls_or_zero('diagnosed="yes"')

    def undiagnosed_calls(self) -> str:
        """Measured calls that could not be compared with earlier ones."""
        return self.calls(f'state="{KNOWN}"', 'diagnosed="no"')

    def coverage(self) -> str:
        succeeded = self.succeeded_calls()
        return f"({self.measured_calls()} / {succeeded} or 0 * {succeeded})"

    def tokens(self, *matchers: str) -> str:
        return self.count(metrics.TOKENS, *matchers)

    def hit_rate(self) -> str:
        measured_input = self.tokens('kind!="unmeasured"')
        return f"({self._read_tokens()} / {measured_input})"

    def hit_rate_lower_bound(self) -> str:
        without_input = self.calls('input="missing"', _SUCCEEDED)
        return f"({self._read_tokens()} / {self.tokens()} and {self.measured_calls()} unless {without_input})"

    def hit_rate_headline(self) -> str:
        as_range = _read_as(at_least=self.hit_rate_lower_bound(), measured_calls_only=self.hit_rate())
        much = self._leaves_out_much(self.tokens('kind="unmeasured"'))
        return _when(much, as_range, _read_as(measured=self.hit_rate()))

    def _read_tokens(self) -> str:
        return self.growth(metrics.TOKENS, 'kind="read"')

    def spent(self) -> str:
        return f"({self.growth(metrics.SPENT)} and {self.priced_calls()})"

    def _priced_and_bounded(self) -> str:
        return _plus(self.spent(), self.count(metrics.UNPRICED_AT_MOST))

    def spent_upper_bound(self) -> str:
        unbounded = self._billed_calls(f'cost!="{KNOWN}"', f'bound!="{KNOWN}"')
        return f"({self._priced_and_bounded()} unless {unbounded})"

    def spent_headline(self) -> str:
        as_range = _read_as(at_least=self.spent(), at_most=self.spent_upper_bound())
        much = self._leaves_out_much(self.tokens_unpriced())
        return _when(much, as_range, _read_as(priced=self.spent()))

    def spent_on_output(self) -> str:
        priced = self.count(metrics.OUTPUT_TOKENS, f'cost="{KNOWN}"')
        return f"({self.growth(metrics.OUTPUT_SPENT)} and {priced})"

    def output_tokens(self) -> str:
        return self.count(metrics.OUTPUT_TOKENS)

    def output_tokens_unpriced(self) -> str:
        unpriced = self.count(metrics.OUTPUT_TOKENS, f'cost!="{KNOWN}"')
        return f"({unpriced} or 0 * {self.output_tokens()})"

    def tokens_unpriced(self) -> str:
        return self.count(metrics.UNPRICED_TOKENS)

    def diagnosed_spend_share(self) -> str:
        diagnosed = self.growth(metrics.SPENT, 'diagnosed="yes"')
        return f"(({diagnosed} or 0 * {self.spent()}) / (({self.spent_upper_bound()} or {self.spent()}) > 0))"

    def spent_with_baseline(self) -> str:
        """Only these dollars can be set against the baseline."""
        spent = self.growth(metrics.SPENT, 'baseline!="unknown"')
        return f"({spent} and {self.priced_calls()})"

    def baseline(self) -> str:
        return f"({self.growth(metrics.BASELINE)} and {self.priced_calls()})"

    def saved(self) -> str:
        return f"({self.count(metrics.BASELINE)} - {self.spent_with_baseline()})"

    def misses(self) -> str:
        """A call with several causes counts under each, and once in a total."""
        return self.count(metrics.MISSES) if "cause" in self.by else self.count(metrics.MISSES, 'fault!="further"')

    def lost_tokens(self) -> str:
        return self.count(metrics.LOST_TOKENS)

    def lost(self) -> str:
        if "cause" in self.by:
            return self.count(metrics.LOST)
        diagnosed = self.calls(f'cost="{KNOWN}"', 'diagnosed="yes"', 'start!="cold"')
        return f"({self.count(metrics.LOST)} or 0 * {diagnosed})"

    def loss_headline(self, dollars: str) -> str:
        cached = f'state!="{NOT_APPLICABLE}"'
        unpriced = self._billed_calls(cached, f'cost!="{KNOWN}"')
        partial = f"({self.undiagnosed_calls()} or {unpriced})"
        return _when(partial, _read_as(at_least=dollars), _read_as(estimated=dollars))

    def lost_per_day(self, seconds: str) -> str:
        """`seconds` is the window's length. Like the report, it takes no pace from a few calls or minutes."""
        enough = f"{replace(self, by=()).measured_calls()} >= {FEWEST_CALLS}"
        long_enough = f"vector({seconds}) >= {DAILY_AFTER_SECONDS}"
        return f"({self.lost()} * 86400 / {seconds} and on () {enough} and on () {long_enough})"

    def per_thousand_priced_calls(self, dollars: str) -> str:
        return f"(1000 * {dollars} / {self.priced_calls()})"

    def decisions(self) -> str:
        return self.count(metrics.GATE_DECISIONS)

    def markers(self, kind: str) -> str:
        of_kind = self.growth(metrics.MARKERS, f'kind="{kind}"')
        return f"({of_kind} and {self.count(metrics.MARKERS)})"

    def unread_tokens(self) -> str:
        return self.count(metrics.UNREAD_TOKENS)
