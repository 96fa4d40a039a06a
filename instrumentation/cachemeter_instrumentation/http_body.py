"""Follow an httpx or httpx2 response whose body is still to come, and finish its call when the body ends."""

import sys
import weakref
from collections.abc import Callable
from functools import partial
from types import FrameType
from typing import Any

from cachemeter.guard import report_fault
from cachemeter.live.call import Call
from cachemeter.model import reasons

from .body_reader import BodyReader, feed_json
from .overlays import Proxy, overlay
from .replays import is_replay
from .streams import Watch

TAP = "_cachemeter_tap"

_SDKS = ("anthropic", "openai")
_READERS = ("httpx", "httpx2", *_SDKS)
_ITERATORS = ("iter_bytes", "aiter_bytes", "iter_raw", "aiter_raw")


def _package_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__")).partition(".")[0]


def _error_in_flight() -> BaseException | None:
    """The error that is making a library close the response, as opposed to one that the application is handling."""
    error = sys.exception()
    if error is None or error.__traceback__ is None:
        return None
    return error if _package_of(error.__traceback__.tb_frame) in _READERS or not isinstance(error, Exception) else None


class Tap(Watch):
    """Holds its response weakly: with no cycle, a dropped response is released, and its call ended, at once."""

    def __init__(self, call: Call, response: Any, *, streamed: bool, decoded_by_sdk: bool) -> None:
        self.feed, self.text_event = call.feed, call.responses.wire.text_event
        self._response = weakref.ref(response)
        self._streamed, self._decoded_by_sdk = streamed, decoded_by_sdk
        self._reader = BodyReader(call.feed, streamed=streamed)
        self._being_read = False
        self._chunks: Callable[[], Any] = lambda: None
        self._overlaid: list[str] = []
        super().__init__(call)

    def attach(self, response: Any) -> None:
        methods: dict[str, Any] = {name: partial(self._iterate, name) for name in _ITERATORS}
        if response.is_closed:  # The transport buffers, as a cassette does, so closing again does nothing else.
            methods.update(close=self.close, aclose=self.aclose)
        else:
            response.stream = _Body(response.stream, self)
        self._overlaid = overlay(response, **methods, **{TAP: self})

    def _iterate(self, method: str, *args: Any, **kwargs: Any) -> Any:
        response: Any = self._response()
        chunks = getattr(type(response), method)(response, *args, **kwargs)
        raw, caller = method.endswith("raw"), sys._getframe(1)
        if raw and self._being_read:  # `iter_bytes` reads through `iter_raw`.
            return chunks
        self._being_read = True
        if self._decoded_by_sdk and _package_of(caller) in _SDKS and caller.f_code.co_name != "raw_events":
            return chunks
        try:
            see = self._reader.for_raw_bytes_of(response) if raw else self._reader.see
        except Exception as error:
            report_fault("decompressing a response", error)
            return chunks
        followed = self.through_async(chunks, see) if method.startswith("a") else self.through(chunks, see)
        self._chunks = weakref.ref(followed)
        return followed

    def close(self) -> None:
        # A decompressor or a chunk size holds the last bytes back until after the response has closed itself. So a
        # close that happens while a chunk is being pulled does not end the call, and the generator that pulls does.
        chunks = self._chunks()
        if not (getattr(chunks, "gi_running", False) or getattr(chunks, "ag_running", False)):
            self.end(_error_in_flight())

    async def aclose(self) -> None:
        self.close()

    def _finish(self, error: BaseException | None) -> None:
        read_through = self._reader.flush() or self.call.reading.id is not None
        if self._streamed:
            self.call.finish(error, streamed=True)
        else:
            self.call.finish(error, if_missing=reasons.NO_USAGE if read_through else reasons.BODY_NOT_READ)
        if (response := self._response()) is not None:
            for name in self._overlaid:
                vars(response).pop(name, None)


class _Body(Proxy):
    """The response's own byte stream, with its closing seen. Reading goes straight to the original."""

    # anthropic looks for this on every event, and a proxy is slow to find that an attribute is missing.
    __slots__ = ("stream_observer",)

    def __init__(self, body: Any, tap: Tap) -> None:
        super().__init__(body)
        self.stream_observer = getattr(body, "stream_observer", None)
        self._self_tap = tap

    def __iter__(self) -> Any:
        return iter(self.__wrapped__)

    def __aiter__(self) -> Any:
        return aiter(self.__wrapped__)

    def close(self) -> None:
        self._self_tap.close()
        self.__wrapped__.close()

    async def aclose(self) -> None:
        self._self_tap.close()
        await self.__wrapped__.aclose()


def follow(call: Call, response: Any, *, streamed: bool, decoded_by_sdk: bool = False) -> None:
    """Finish `call` when `response` is read, closed or dropped.

    With `decoded_by_sdk`, the SDK's patch feeds each event to `response.__dict__[TAP]`, and the bytes are left alone
    unless the application reads them itself.
    """
    if call.responses.received is None:
        call.responses.replayed = is_replay(response)
    if not streamed and hasattr(response, "_content"):
        if call.reading.usage is None:
            feed_json(call.feed, response.content)
        call.finish()
    elif TAP in vars(response):  # Middleware has handed out an earlier call's response, which is still open.
        call.finish(streamed=streamed)
    else:
        Tap(call, response, streamed=streamed, decoded_by_sdk=decoded_by_sdk).attach(response)
