"""One call's spans: the call's own, and its gate and markers children."""

import time
from typing import Any

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.trace import SpanKind, StatusCode

from ..engine.placement.gate import Decision
from ..model.markers import Placement
from ..model.record import Request
from ..model.shape import Shape
from . import attributes, names
from .attributes import Attributes

_OVERHANG_NS = 5_000_000
_ROUNDING_NS = 2_000  # Backends round starts and durations to microseconds.


class CallSpans:
    def __init__(self) -> None:
        self.span: trace.Span = trace.INVALID_SPAN
        self.recording = False
        self.context: Context | None = None
        """To make current while the request is sent, if any."""
        self._parent: Any = None
        self._open_markers: tuple[trace.Span, int] | None = None

    def start(
        self,
        tracer: trace.Tracer,
        operation: str,
        request: Request,
        decision: Decision,
        placement: Placement | None,
        *,
        covered: bool,
        private: bool,
        start_time: int | None = None,
    ) -> None:
        """`covered` says that another LLM span describes this call."""
        target = request.target
        # What a sampler may want to decide by. An unsampled call is given nothing more.
        given = {names.PROVIDER: target.provider, names.REQUEST_MODEL: target.model}
        if not covered:
            given[names.OPERATION] = operation
        kind = SpanKind.INTERNAL if covered else SpanKind.CLIENT
        span = self.span = tracer.start_span(f"{operation} {target.model}", None, kind, given, start_time=start_time)
        if not span.is_recording():
            return
        self.recording = True
        self._later: Attributes = {names.SITE: request.site}
        if request.tags:
            attributes.add_tags(self._later, request.tags)
        inside = trace.set_span_in_context(span)
        if covered:
            parent = trace.get_current_span()
            self._parent = parent if parent.is_recording() else None
        else:
            self._later[names.SERVER_ADDRESS] = target.host
            if target.port:
                self._later[names.SERVER_PORT] = target.port
            if not private:  # Were a private span current, an SDK would send its id to the provider.
                self.context = inside

        found = attributes.of_gate(decision)
        gate = tracer.start_span(names.GATE_SPAN, inside)
        gate.set_attributes(found)
        gate.end()
        if request.shape and placement and (any(request.marker_counts) or placement.explicit):
            found = attributes.of_markers(placement, request.shape)
            markers = tracer.start_span(names.MARKERS_SPAN, inside)
            markers.set_attributes(found)
            if not placement.is_applied:
                markers.end()
            else:  # It ends once the provider has taken the markers, or refused them.
                self._open_markers = markers, time.time_ns()

    def note_rejection(self, placement: Placement, shape: Shape) -> None:
        self.span.set_attribute(names.MARKERS_REJECTED, True)
        if self._open_markers:
            found = attributes.of_markers(placement.after_rejection(), shape)
            self._open_markers[0].set_attributes({**found, names.MARKERS_REJECTED: True})

    def end(self, found: Attributes) -> None:
        try:
            if self._open_markers:
                self._open_markers[0].end(self._open_markers[1])
            if self.recording:
                if names.ERROR_TYPE in found:  # The message is left out, since it can quote the prompt.
                    self.span.set_status(StatusCode.ERROR)
                self.span.set_attributes(found | self._later)
        finally:
            # A covering span that has only just ended would make ours overhang it, which Jaeger flags as clock skew.
            parent_end = getattr(self._parent, "end_time", None)
            overhangs = parent_end and time.time_ns() - parent_end < _OVERHANG_NS
            self.span.end(parent_end - _ROUNDING_NS if parent_end and overhangs else None)
