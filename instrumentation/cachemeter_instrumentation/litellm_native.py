"""LiteLLM's routes that are written in Rust, as `litellm.anthropic.messages` is, and so pass no Python HTTP client.

Python drives each as an execution, step by step. The step that sends a request first shows it to LiteLLM's logger, and
a hit in LiteLLM's response cache has no such step. The native code then reads the body back, so markers can be
put in it there. That step cannot wait, so a call is held before its execution starts.
"""

from collections.abc import Awaitable, Callable, Mapping
from contextvars import ContextVar
from typing import Any

from cachemeter.bounded import BoundedDict
from cachemeter.guard import guarded, report_fault
from cachemeter.live import runtime
from cachemeter.live.call import Call
from cachemeter.live.lock import STATE
from cachemeter.live.patching import wrap
from cachemeter.wires.base import mapping
from cachemeter.wires.prompt import Json
from cachemeter.wires.routes import route_of

from .body_reader import BodyReader
from .exchange import Exchange, recognized
from .http_exchange import HttpExchange
from .streams import Watch

_stepping: "ContextVar[_Execution | None]" = ContextVar("cachemeter.litellm_execution", default=None)
_answered_since_sending: ContextVar[object] = ContextVar("cachemeter.litellm_answer", default=None)

_ADDRESS = ("model", "custom_llm_provider", "api_base", "api_key", "litellm_credential_name")
_PROMPT = ("tools", "system", "messages", "tool_choice", "thinking", "output_config", "speed", "cache_control")
_MOST_ADDRESSES = 256  # A call to any other leads a fan-out, and does not wait.
_destinations: BoundedDict[int, Json] = BoundedDict(_MOST_ADDRESSES)
"""What the logger was last shown for a call's address, without the prompt. It is kept only while calls are held."""


class _Unmarked(HttpExchange):
    read_only = True


class _Draft(HttpExchange):
    is_draft = True


def _recognize(kind: type[HttpExchange], _: Any, shown: Json) -> HttpExchange | None:
    route, body = route_of(str(shown.get("api_base"))), shown.get("complete_input_dict")
    return kind.of(route, shown.get("headers") or {}, dict(body)) if route and isinstance(body, dict) else None


def _address_of(given: Mapping[str, Any]) -> int:
    return hash(tuple(str(given.get(name)) for name in _ADDRESS))


def _destination_of(shown: Json) -> Json:
    model = shown["complete_input_dict"].get("model")
    return {"api_base": shown["api_base"], "headers": shown.get("headers"), "complete_input_dict": {"model": model}}


def _draft(given: Mapping[str, Any]) -> Exchange | None:
    """The call as it will probably be sent, going by the last one to the same address."""
    if not (shown := _destinations.get(_address_of(given))):
        return None
    body = shown["complete_input_dict"] | {name: given[name] for name in _PROMPT if given.get(name) is not None}
    found = recognized(_recognize, _Draft, (), shown | {"complete_input_dict": body})
    return found if isinstance(found, Exchange) and found.begin() else None


def _read_answer(call: Call, answer: Any) -> None:
    """A hook can make a follow-up call and return its answer, whose usage is then counted already."""
    answer_id = mapping(answer).get("id")
    if answer_id is None or answer_id != _answered_since_sending.get():
        call.feed(answer)
    _answered_since_sending.set(answer_id)


class _Execution:
    """Stands in for a native execution. A stream holds it, so a dropped stream ends its call."""

    draft: Exchange | None = None
    """The call that was begun before the execution, in order to be held."""
    refused: Exchange | None = None
    """The call whose markers may have been refused. Another execution is to send it as written."""
    _is_resending = False

    def __init__(self, native: Any, *, can_resend: bool = False, address: int | None = None) -> None:
        self._native, self._kind, self._address = native, HttpExchange if can_resend else _Unmarked, address
        self._exchange: Exchange | None = None
        self._watch: Watch | None = None
        self.reader: BodyReader | None = None

    def resend(self, exchange: Exchange) -> None:
        self._exchange, self._is_resending = exchange, True

    def about_to_send(self, shown: Json) -> None:
        _answered_since_sending.set(None)
        exchange = None if self._is_resending else recognized(_recognize, self._kind, (), shown)
        if not isinstance(exchange, HttpExchange):
            return
        if self._exchange:  # LiteLLM is trying again.
            self._exchange.call.reading.failed = True
            self._end()
        if self._address is not None:
            STATE.holding(_destinations.__setitem__)(self._address, _destination_of(shown))
        body = shown["complete_input_dict"]
        if self.draft and self.draft.goes_where(exchange):
            self._exchange, self.draft = self.draft, None
            self._exchange.call.depart(dict(body))
        else:
            self._exchange = exchange
            if exchange.begin():
                exchange.call.depart()
            else:
                self._exchange = None
        if self._exchange and (marked := self._exchange.call.marked_body) and not exchange.read_only:
            body.clear()  # This dict is LiteLLM's own. What it holds is the caller's, and stays as it is.
            body.update(marked)

    def send(self, value: object) -> Any:
        return self._step(self._native.send, value)

    def throw(self, error: BaseException) -> Any:
        if self._watch:  # Before a stream opens, LiteLLM can recover from an error. After that it cannot.
            self._end(None if type(error).__name__ == "StreamClosed" else error)
        return self._step(self._native.throw, error)

    def close(self) -> None:
        self._end()
        self._native.close()

    def _step(self, advance: Callable[[Any], Any], given: object) -> Any:
        outer = _stepping.get()
        try:
            _stepping.set(self)
            step = advance(given)
            if self._exchange:
                self._see(self._exchange, step)
            return step
        except BaseException as error:
            if self._exchange and self._may_be_our_markers(self._exchange, error):
                self.refused, self._exchange = self._exchange, None
            self._end(error)
            raise
        finally:
            _stepping.set(outer)

    def _may_be_our_markers(self, exchange: Exchange, error: BaseException) -> bool:
        is_first_answer = not (self._watch or self._is_resending)
        return is_first_answer and isinstance(error, Exception) and exchange.call.may_be_our_markers(error)

    def _see(self, exchange: Exchange, step: Any) -> None:
        try:
            kind = type(step).__name__
            if self._is_resending and kind in ("StreamOpen", "Complete") and not self._watch:
                exchange.call.accepted_as_written(None)
            if kind == "StreamOpen":
                self._watch, self.reader = Watch(exchange.call), BodyReader(exchange.call.feed, streamed=True)
            elif kind == "StreamChunk" and self.reader:
                self.reader.see(step.chunk)
            elif kind == "Complete":
                if not self._watch:
                    _read_answer(exchange.call, step.value)
                self._end()
        except Exception as error:
            report_fault("following a response", error)

    def _end(self, error: BaseException | None = None) -> None:
        if self._watch and self.reader:
            self.reader.flush()
            self._watch.end(error)
        elif self._exchange and error:
            self._exchange.abandon(error)
        elif self._exchange:
            self._exchange.call.finish()


def see_request(logger: Any, shown: dict[str, Any]) -> None:
    """LiteLLM's logger is being shown a request. It is a native one if a step is running."""
    if (execution := _stepping.get()) and logger.call_type == "anthropic_messages":
        execution.about_to_send(shown)


def _stand_in(wrapped: Any, _: Any, args: Any, kwargs: Any) -> _Execution:
    native = wrapped(*args, **kwargs)
    return native if isinstance(native, _Execution) else _Execution(native)


def _asynchronous(wrapped: Any, _: Any, args: Any, kwargs: Any) -> Callable[[Any], Awaitable[Any]]:
    """Only here can a call wait, or be sent again without its markers, so only here does it get any."""
    native, *others = args
    if getattr(native, "__name__", None) != "amessages":
        return wrapped(*args, **kwargs)  # type: ignore[no-any-return]
    drive = wrapped(lambda execution: execution, *others, **kwargs)

    async def send(request: Any) -> Any:
        address = draft = first = None
        try:
            if runtime.current and runtime.current.hold_seconds:
                with guarded("holding a call"):
                    address, draft = _address_of(request.resolved), _draft(request.resolved)
                await _wait(draft)
            first = _Execution(native(request), can_resend=True, address=address)
            first.draft, draft = draft, None
            try:
                return await drive(first)
            except Exception:
                if not first.refused:
                    raise
            second = _Execution(native(request))
            second.resend(first.refused)
            return await drive(second)
        except BaseException as error:
            if first and first.refused:
                first.refused.abandon(error)
            raise
        finally:
            if unsent := draft or (first and first.draft):  # LiteLLM's own cache answered, or a hook refused.
                unsent.call.discard()

    return send


async def _wait(draft: Exchange | None) -> None:
    if draft:
        try:
            await draft.call.wait_async()
        except BaseException as error:
            draft.abandon(error)
            raise


async def _read_pipe(wrapped: Any, stream: Any, args: Any, kwargs: Any) -> Any:
    """After its first chunks, a stream can send the rest through a socket and not as steps."""
    chunk = await wrapped(*args, **kwargs)
    if chunk and (reader := getattr(stream._execution, "reader", None)):
        reader.see(chunk)
    return chunk


def patch(executions: Any) -> None:
    wrap(executions, "_execution", _stand_in)
    if hasattr(executions, "asynchronous"):
        wrap(executions, "asynchronous", _asynchronous)
    if hasattr(executions.AsyncStream, "_read_pipe"):
        wrap(executions.AsyncStream, "_read_pipe", _read_pipe)
