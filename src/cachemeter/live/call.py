"""One LLM call from start to end. It turns what a patch sees into the engine's three events, and its result into spans.

A patch uses `Call.begin`, `send` or `send_async`, `streaming`, `feed` and `finish`. None of them raises a fault of
ours. An exception from a signal handler passes through them, and leaves nothing behind that a later call would meet.
"""

import os
import time
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from typing import Any, TypeVar
from weakref import WeakValueDictionary

from opentelemetry import context as otel_context
from opentelemetry import trace
from xxhash import xxh3_64_intdigest

from ..catalog.capabilities import asked_in
from ..guard import guarded, report_fault, say_once
from ..model import reasons
from ..model.measurement import NOT_APPLICABLE, UNKNOWN, unmeasured
from ..model.record import Moment, Outcome, Request
from ..model.result import Result
from ..model.tags import Tags
from ..otel import attributes, names, other_spans
from ..otel.spans import CallSpans
from ..wires.base import Wire
from ..wires.prompt import Json, encode
from ..wires.responses import Responses
from . import marking, runtime, stopping
from .concluding import conclude
from .departure import Departure
from .feed import Sent
from .holding import Hold
from .lock import STATE
from .measuring import measure_reading
from .rejection import may_refuse_markers
from .tagging import with_conversation
from .turns import Iteration, open_turns, tags_of

T = TypeVar("T")
Status = Callable[[BaseException], int | None]

sending: ContextVar["Call | None"] = ContextVar("cachemeter.sending", default=None)
"""The call whose request this context is sending now."""
_streaming: "WeakValueDictionary[int, Call]" = WeakValueDictionary()
"""By id. Unlike a `WeakSet`, it can be listed in one step while other threads add to it."""
_awaiting_response: set["Call"] = set()


def status_of(error: BaseException) -> int | None:
    return getattr(error, "status_code", None)


class Call:
    """`Call.begin` makes one."""

    @staticmethod
    def begin(
        wire: Wire,
        url: str,
        model: object,
        body: Json,
        *,
        account: object = None,
        provider: str | None = None,
        is_draft: bool = False,
    ) -> "Call | None":
        """`None` when there is nothing to meter with. `account` tells apart keys that do not share a cache.

        With `is_draft`, the body is not final, and the patch must go on to `depart` or `discard`.
        """
        state = runtime.current
        if state is None:
            return None
        call = Call(state, wire, body)
        try:
            call._start(url, model if isinstance(model, str) else "unknown", account, provider)
            if not (is_draft or call._hold):
                call._depart()
        except BaseException as error:
            call.finish(error)
            if not isinstance(error, Exception):
                raise
            report_fault("starting a call", error)
            return None
        return call

    def __init__(self, state: runtime.Runtime, wire: Wire, body: Json) -> None:
        self.finished = False
        self._state, self._wire, self._body = state, wire, body
        self._departure: Departure | None = None
        """Until the call is planned, which a hold puts off."""
        self._hold: Hold | None = None
        self._marked: marking.Marked | None = None
        self._sent: Sent | None = None
        self._started: Moment | None = None
        self._is_resent = self._markers_rejected = self._response_unreadable = False
        self._time, self._pid = time.time(), os.getpid()
        self._turns = open_turns.get()
        self._spans = CallSpans()
        self._covering_spans: list[int] = []
        self._inner_spans: list[Any] = []
        self._surroundings = sending.get(), other_spans.call_in_progress.get(), otel_context.get_current()
        self.responses = Responses(wire)
        self.reading = self.responses.shown

    def _start(self, url: str, model: str, account: object, provider: str | None) -> None:
        state, iteration = self._state, Iteration.begin(self._turns) if self._turns else None
        site, location, tags = self._find_site(iteration, model)
        request = Request(
            state.feed.worker(),
            site,
            state.recorder.targets.find(self._wire.name, url, model, provider, asked_in(self._body)),
            xxh3_64_intdigest(encode(f"{url} {account}")),
            location=location,
            tags=tags,
        )
        is_nested = (outer := self._surroundings[0]) is not None and not outer.finished
        departure = self._departure = Departure(state, self._wire, request, iteration, is_nested=is_nested)
        departure.read(self._body, self._time)
        self._hold = departure.hold

    def depart(self, body: Json | None = None, *, is_abandoned: bool = False) -> None:
        """Plan a call that was held, and tell the engine that it is sent. `body` is its final form, if that is new."""
        with guarded("starting a call"):
            self._depart(body, is_abandoned)

    def _depart(self, body: Json | None = None, is_abandoned: bool = False) -> None:
        departure, self._departure, state = self._departure, None, self._state
        if departure is None:
            return
        if body is not None:
            self._body = body
            departure.read(body, self._time)
        if self._hold or body is not None:
            self._time = time.time()
        marked = self._marked = departure.unread(reasons.CALL_FAILED) if is_abandoned else departure.mark(self._time)
        try:
            self._sent = departure.send(marked, self._time)
        except Exception as error:
            report_fault("remembering a prompt", error)
            marked = self._marked = departure.unread(reasons.INTERNAL_ERROR)
            self._sent = departure.send(marked, self._time)
        try:
            tracer, is_applications = state.providers.tracer()
            self._spans.start(
                tracer,
                self._wire.operation(self._body),
                marked.request,
                marked.decision,
                marked.placement,
                covered=bool(self._covering_spans),
                private=not is_applications,
                start_time=self._hold.began_ns if self._hold else None,
            )
        except Exception as error:
            report_fault("starting spans", error)

    def _find_site(self, iteration: Iteration | None, model: str) -> tuple[str, str | None, Tags]:
        """This also claims the other instrumentations' spans that describe the call, so that it counts once."""
        try:
            current = trace.get_current_span()
            spans = other_spans.open_spans(current)
            ancestors = list(other_spans.enclosing(spans, other_spans.span_id(current))) if spans else spans
            if spans:
                self._covering_spans = other_spans.claim_covering(spans, ancestors, model)
            found = self._state.recorder.sites.site_and_location(iteration.name if iteration else None, ancestors)
            return *found, with_conversation(tags_of(self._turns), ancestors)
        except Exception as error:
            report_fault("finding a call's site", error)
            return "unknown", None, tags_of(self._turns)

    def _wait(self, hold: Hold) -> None:
        with guarded("holding a call"):
            hold.wait()
        self.depart()

    async def wait_async(self) -> None:
        if self._hold:
            with guarded("holding a call"):
                await self._hold.wait_async()

    def discard(self) -> None:
        """For a draft that turns out to send nothing."""
        self._departure = None
        self.finish()

    @property
    def marked_body(self) -> Json | None:
        return self._marked.body if self._marked else None

    def send(self, attempt: Callable[[Json | None], T], status: Status = status_of) -> T:
        """`attempt(body)` sends the request with `body`, or as the caller wrote it when given `None`."""
        try:
            try:
                if self._hold:
                    self._wait(self._hold)
                self._enter()
                if self._marked and self._marked.body is not None:
                    try:
                        return attempt(self._marked.body)
                    except Exception as error:
                        if not self.may_be_our_markers(error, status):
                            raise
                    return self.accepted_as_written(attempt(None))
                return attempt(None)
            finally:
                self._leave()
        except BaseException as error:
            self._leave()  # A signal handler's exception may have cut the first attempt short.
            self.finish(error)
            raise

    async def send_async(self, attempt: Callable[[Json | None], Awaitable[T]], status: Status = status_of) -> T:
        try:
            try:
                if self._hold:
                    await self.wait_async()
                    self.depart()
                self._enter()
                if self._marked and self._marked.body is not None:
                    try:
                        return await attempt(self._marked.body)
                    except Exception as error:
                        if not self.may_be_our_markers(error, status):
                            raise
                    return self.accepted_as_written(await attempt(None))
                return await attempt(None)
            finally:
                self._leave()
        except BaseException as error:
            self._leave()
            self.finish(error)
            raise

    def _enter(self) -> None:
        _awaiting_response.add(self)
        sending.set(self)
        other_spans.call_in_progress.set(self._inner_spans)
        if self._spans.context:
            otel_context.attach(self._spans.context)

    def _leave(self) -> None:
        """It sets the earlier values again. A token for them could be lost to an exception before it was stored."""
        _awaiting_response.discard(self)
        if sending.get() is self:  # A dropped coroutine is closed in another context, which is not ours to reset.
            outer_call, outer_spans, outer_context = self._surroundings
            if self._spans.context:
                otel_context.attach(outer_context)
            other_spans.call_in_progress.set(outer_spans)
            sending.set(outer_call)

    def may_be_our_markers(self, error: Exception, status: Status = status_of) -> bool:
        """Whether the caller's own request should go instead. A refused request is not billed."""
        try:
            marked = self._marked and self._marked.body
            self._is_resent = bool(marked and may_refuse_markers(error, status(error), self._body, marked))
        except Exception as fault:
            report_fault("reading an error", fault)
        return self._is_resent

    def accepted_as_written(self, response: T) -> T:
        """Only now is it known that the fault lay with our markers."""
        self._markers_rejected = True
        try:
            if self._marked:
                request, placement = self._marked.request, self._marked.placement
                self._state.feed.pause_markers(request, self._time)
                if placement and request.shape:
                    self._spans.note_rejection(placement, request.shape)
                say_once(f"{request.target.model_label} rejected our markers, so it gets none for a while")
        except Exception as fault:
            report_fault("withdrawing markers", fault)
        return response

    def streaming(self) -> None:
        """The response has started and its body is still to come, so others can now read what this call cached."""
        _streaming[id(self)] = self
        try:
            if self._sent and not self._started:
                self._started = self._state.feed.started(self._sent, time.time())
                if self._hold and not self._sent.flight.request.target.capability.readable_at_end:
                    self._hold.release(is_readable=True)
        except Exception as error:
            report_fault("noting a response's start", error)

    def feed(self, event: object) -> None:
        """A decoded response body, or one event of a stream."""
        try:
            if type(event) is dict:
                reading = self.reading
                known_id = reading.id
                self._wire.read_event(reading, event)
                if known_id is None and type(reading.id) is str:
                    other_spans.response_ids[reading.id] = names.SCOPE
                if reading.credit_token and self._marked and self._marked.edits and not self._is_resent:
                    self._state.refusals.note(reading.credit_token, self._marked.edits)
        except Exception as error:
            self._response_unreadable = True
            report_fault("reading a response", error)

    def finish(
        self, error: BaseException | None = None, *, streamed: bool = False, if_missing: str | None = None
    ) -> None:
        """End the call with whatever was measured. Only the first `finish` counts."""
        if STATE.held_here():
            STATE.defer(lambda: self.finish(error, streamed=streamed, if_missing=if_missing))
            return
        try:
            if self._departure:  # It is still waiting, and has no span to end yet.
                self.depart(is_abandoned=True)
            self._conclude(error, streamed, if_missing)
        finally:
            if self._hold:
                with guarded("releasing held calls"):
                    self._hold.release(is_readable=bool(self._started) or not (error or self.reading.failed))

    def _conclude(self, error: BaseException | None, streamed: bool, if_missing: str | None) -> None:
        sent, outcome, result = self._take_sent(), None, None
        if sent is None:
            return
        try:
            try:
                outcome = self._outcome(sent.flight.request, error, streamed, if_missing)
            finally:  # The call was billed, even if a signal handler's exception cut that short.
                outcome = outcome or self._outcome(sent.flight.request, error, streamed, if_missing)
                result = conclude(self._state, sent, self._started, outcome, self._turns)
        finally:
            self._end_spans(result, error)

    @STATE.holding
    def _take_sent(self) -> Sent | None:
        """Only once, and only in the process that sent the call."""
        sent, self._sent, self.finished = self._sent, None, True
        return sent if self._pid == os.getpid() else None

    def _outcome(self, request: Request, error: BaseException | None, streamed: bool, missing: str | None) -> Outcome:
        failed = error is not None or self.reading.failed
        measured = not_counted = None
        try:
            if failed and self._is_resent and self.reading.usage:  # The SDK raised over a response that was billed.
                self.accepted_as_written(None)
            if failed:
                missing = reasons.CALL_FAILED
                for span_id in self._covering_spans:  # A retry may claim them again.
                    other_spans.claimed_spans[span_id] = False
            elif missing is None:
                missing = self._wire.silent_stream_reason(self._body) if streamed else reasons.NO_USAGE
            if not failed and (not_counted := self.responses.why_not_counted(self._body)):
                measured = unmeasured(not_counted, state=NOT_APPLICABLE if not_counted == reasons.REPLAYED else UNKNOWN)
            elif not self._response_unreadable:
                as_sent = request.as_written() if self._markers_rejected else request
                billed = self.responses.billed()
                measured = measure_reading(self._state, self._wire, as_sent, self._body, billed, missing, self._time)
        except Exception as fault:
            report_fault("metering a call", fault)
        measured = measured or unmeasured(reasons.CALL_FAILED if failed else reasons.INTERNAL_ERROR)
        several_passes = self.reading.several_passes or bool(measured.usage.parts)
        return Outcome(
            measured, failed, several_passes, self._markers_rejected, not_counted, self.reading.context_cleared
        )

    def _end_spans(self, result: Result | None, error: BaseException | None) -> None:
        self._marked, self._body = None, {}  # A stream object can outlive its call by far.
        found: attributes.Attributes = {}
        try:
            try:
                if result and self._spans.recording:
                    found = self._describe(result, error)
            finally:
                self._spans.end(found)
        except Exception as fault:
            report_fault("ending spans", fault)

    def _describe(self, result: Result, error: BaseException | None) -> attributes.Attributes:
        found, reading = attributes.of_result(result), self.reading
        if self._hold and self._hold.waited is not None:
            found[names.HELD_SECONDS] = self._hold.waited
        if reading.diagnostics:
            found |= attributes.of_provider_diagnostics(*reading.diagnostics)
        if not (self._covering_spans or any(map(other_spans.is_foreign_inference, self._inner_spans))):
            attributes.add_gen_ai_usage(found, result.outcome.measured.usage)
            attributes.add_response(found, reading.id, reading.model)
        if result.outcome.failed:
            found[names.ERROR_TYPE] = type(error).__qualname__ if error else "provider-error"
        return found


def finish_open_calls(is_dying: bool) -> None:
    for reference in _streaming.valuerefs():
        if call := reference():
            call.finish(streamed=True)
    for call in list(_awaiting_response) if is_dying else ():
        call.finish(SystemExit())


stopping.before_last_flush.append(finish_open_calls)
