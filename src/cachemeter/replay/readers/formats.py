"""Which format an entry is in, told from its content, and what its reader makes of it."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any, NamedTuple, TypeAlias

from ...wires.prompt import Json
from . import batches, bedrock, jaeger, litellm, otlp, own_records, plain
from .bodies import Shaper
from .fields import unquoted
from .mention import Link, Mention
from .spans import Span, read_span

Found: TypeAlias = Mention | Link | batches.Asked | batches.Answered | own_records.StoredLine | None
Step: TypeAlias = Callable[[], Found]
"""Reads one call or span. An entry can hold many, and damage to one must cost no other."""

_OTLP_KEYS = frozenset({"resourceSpans", "resourceLogs", "resourceMetrics", "batches"})
# Jaeger, Tempo, CloudWatch, Datadog and Anthropic's batch API put entries inside these, some as JSON in a string.
_ENVELOPES = ("data", "result", "trace", "events", "logEvents", "results", "requests", "message", "@message")
_DEEPEST_ENVELOPE = 4


class Context(NamedTuple):
    """What readers need from outside the entry."""

    shaper: Shaper
    saved_at: float
    body_at: Callable[[str], Any]


class UnknownFormat(Exception):
    pass


def steps_for(entry: Any, context: Context, depth: int = 0) -> Iterator[Step]:
    """Raises `UnknownFormat`, or one of `DAMAGE`."""
    if isinstance(entry, dict) and (steps := _steps_of_its_format(entry, context)) is not None:
        yield from steps
        return
    inside = _inside(entry) if depth < _DEEPEST_ENVELOPE else None
    if inside is None:
        raise UnknownFormat
    unknown = False
    for each in inside:
        try:
            yield from steps_for(each, context, depth + 1)
        except UnknownFormat:
            unknown = True
    if unknown:
        raise UnknownFormat


def _inside(entry: Any) -> list[Any] | None:
    if isinstance(entry, list):
        return entry
    if not isinstance(entry, dict):
        return None
    if entry.keys() == {"field", "value"}:  # CloudWatch Logs Insights gives each row as a list of these.
        return [unquoted(entry["value"])] if entry["field"] == "@message" else []
    return next(([unquoted(entry[key])] for key in _ENVELOPES if entry.get(key) is not None), None)


def _steps_of_its_format(entry: Json, context: Context) -> Iterable[Step] | None:
    shaper = context.shaper
    if not _OTLP_KEYS.isdisjoint(entry):
        return _otlp_steps(entry, shaper)
    if "scopeSpans" in entry or "instrumentationLibrarySpans" in entry or "scopeLogs" in entry:
        return _otlp_steps({"resourceSpans": [entry], "resourceLogs": [entry]}, shaper)
    if "spans" in entry and "traceID" in entry:
        return _span_steps(jaeger.span_of, jaeger.spans_in(entry), shaper)
    if own_records.is_entry(entry):
        return [partial(own_records.read, entry)]
    if litellm.is_entry(entry):
        return [partial(litellm.read, entry, shaper)]
    if bedrock.is_entry(entry):
        return [partial(bedrock.read, entry, shaper, context.body_at)]
    if batches.is_entry(entry):
        return [partial(batches.read, entry, shaper, context.saved_at)]
    return [partial(plain.read, entry, shaper)] if plain.is_entry(entry) else None


def _otlp_steps(batch: Json, shaper: Shaper) -> Iterator[Step]:
    yield from _span_steps(otlp.span_of, otlp.spans_in(batch), shaper)
    yield from (partial(own_records.read_line, body) for body in otlp.records_in(batch))


def _span_steps(span_of: Callable[..., Span], encoded: Iterable[tuple[Any, ...]], shaper: Shaper) -> Iterator[Step]:
    return (partial(lambda each: read_span(span_of(*each), shaper), each) for each in encoded)
