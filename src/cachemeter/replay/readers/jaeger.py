"""A trace as Jaeger's UI and its HTTP API give it."""

from collections.abc import Iterator

from ...wires.prompt import Json
from .mention import Origin
from .spans import Span, is_sampled, origin_of

_SAMPLERS_OF_A_SHARE = ("probabilistic", "ratelimiting", "lowerbound")


def spans_in(trace: Json) -> Iterator[tuple[Json, Origin]]:
    origins = {name: _origin(process) for name, process in (trace.get("processes") or {}).items()}
    for span in trace["spans"] or ():
        yield span, origins.get(span.get("processID")) or _origin(span.get("process") or {})


def _origin(process: Json) -> Origin:
    return origin_of({**_tags(process), "service.name": process.get("serviceName")})


def _tags(holder: Json) -> Json:
    return {tag["key"]: tag.get("value") for tag in holder.get("tags") or ()}


def span_of(span: Json, origin: Origin) -> Span:
    """Jaeger may leave out an id's leading zeros."""
    tags, start = _tags(span), int(span["startTime"])
    parents = (each["spanID"] for each in span.get("references") or () if each.get("refType") == "CHILD_OF")
    parent = next(parents, span.get("parentSpanID"))
    samples = tags.get("sampler.type") in _SAMPLERS_OF_A_SHARE and str(tags.get("sampler.param")) not in ("1", "1.0")
    return Span(
        span["traceID"].zfill(32),
        span["spanID"].zfill(16),
        parent.zfill(16) if parent else None,
        str(span.get("operationName") or ""),
        start / 1e6,
        (start + int(span.get("duration") or 0)) / 1e6,
        tags,
        str(tags.get("otel.scope.name") or tags.get("otel.library.name") or ""),
        origin,
        tags.get("error") in (True, "true") or tags.get("otel.status_code") == "ERROR",
        bool(int(tags.get("otel.dropped_attributes_count") or 0)),
        samples or is_sampled(tags.get("w3c.tracestate")),
    )
