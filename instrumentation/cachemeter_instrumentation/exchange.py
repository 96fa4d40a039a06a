"""The steps of a patched call, in which a fault of ours never reaches the application."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from cachemeter.guard import report_fault
from cachemeter.live.call import Call, sending, status_of
from cachemeter.live.not_counted import note_not_counted
from cachemeter.live.patching import Wrapper
from cachemeter.model import reasons
from cachemeter.wires.base import Wire
from cachemeter.wires.prompt import Json

from .suppression import is_suppressed

Arguments = tuple[tuple[Any, ...], dict[str, Any]]


class Exchange:
    """One request and its response, as one SDK spells them."""

    call: Call
    status = staticmethod(status_of)
    is_draft = False

    def __init__(
        self, wire: Wire, url: str, model: object, body: Json, *, account: object = None, provider: str | None = None
    ) -> None:
        self._request = wire, url, model, body
        self._account, self._provider = account, provider

    def begin(self) -> bool:
        """Whether a call has begun. From here on, the caller must see to its end."""
        call = Call.begin(*self._request, account=self._account, provider=self._provider, is_draft=self.is_draft)
        if call:
            self.call = call
        return call is not None

    def goes_where(self, other: "Exchange") -> bool:
        """Whether the two have one wire, URL, model and account."""
        return (self._request[:3], self._account) == (other._request[:3], other._account)

    def with_body(self, body: Json, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Arguments:
        """The arguments that send `body` in place of the caller's. A wire that takes no markers sends the caller's."""
        return args, kwargs

    def follow(self, response: Any) -> Any:
        """Finish the call, now or when the response ends, and return what the SDK gets."""
        raise NotImplementedError

    def abandon(self, error: BaseException) -> None:
        if hasattr(self, "call"):
            self.call.finish(error)


Recognize = Callable[[Any, tuple[Any, ...], dict[str, Any]], Exchange | str | None]
"""Given a patched method's instance and arguments, it returns the exchange to meter.

For a billed request that we cannot meter it returns a code from `reasons`, and for any other `None`.
"""


def recognized(recognize: Recognize, instance: Any, args: Any, kwargs: Any) -> Exchange | str | None:
    try:
        found = recognize(instance, args, kwargs)
        return None if found is None or is_suppressed() else found
    except Exception as error:
        report_fault("reading a request", error)
        return None


def note_sent(found: Exchange | str | None, response: Any = None) -> None:
    """List a request that we cannot meter in the report, unless the provider refused it."""
    try:
        if isinstance(found, str) and getattr(response, "__dict__", {}).get("status_code", 200) < 300:
            note_not_counted(found)
    except Exception as error:
        report_fault("noting a request that is not metered", error)


def _attempt(exchange: Exchange, wrapped: Any, args: Any, kwargs: Any, body: Json | None) -> Any:
    if body is not None:
        try:
            args, kwargs = exchange.with_body(body, args, kwargs)
        except Exception as error:
            report_fault("writing markers", error)
    return wrapped(*args, **kwargs)


def _followed(exchange: Exchange, response: Any) -> Any:
    try:
        return exchange.follow(response)
    except Exception as error:
        report_fault("following a response", error)
        exchange.call.finish(if_missing=reasons.INTERNAL_ERROR)
        return response


@contextmanager
def _apart_from_any_call() -> Iterator[None]:
    """Middleware can make a request of its own, such as an embedding, whose response is not the call's."""
    outer = sending.get()
    if outer:
        sending.set(None)
    try:
        yield
    finally:
        if outer:
            sending.set(outer)


def around(recognize: Recognize) -> Wrapper:
    def metered(wrapped: Any, instance: Any, args: Any, kwargs: Any) -> Any:
        found = recognized(recognize, instance, args, kwargs)
        if isinstance(found, Exchange):
            try:
                if found.begin():
                    attempt = partial(_attempt, found, wrapped, args, kwargs)
                    return _followed(found, found.call.send(attempt, found.status))
            except BaseException as error:
                found.abandon(error)
                raise
        with _apart_from_any_call():
            response = wrapped(*args, **kwargs)
        note_sent(found, response)
        return response

    return metered


def around_async(recognize: Recognize) -> Wrapper:
    async def metered(wrapped: Any, instance: Any, args: Any, kwargs: Any) -> Any:
        found = recognized(recognize, instance, args, kwargs)
        if isinstance(found, Exchange):
            try:
                if found.begin():
                    attempt = partial(_attempt, found, wrapped, args, kwargs)
                    return _followed(found, await found.call.send_async(attempt, found.status))
            except BaseException as error:
                found.abandon(error)
                raise
        with _apart_from_any_call():
            response = await wrapped(*args, **kwargs)
        note_sent(found, response)
        return response

    return metered


def argument(args: tuple[Any, ...], kwargs: dict[str, Any], position: int, name: str, default: Any = None) -> Any:
    return args[position] if len(args) > position else kwargs.get(name, default)


def replacing(args: tuple[Any, ...], kwargs: dict[str, Any], position: int, name: str, value: Any) -> Arguments:
    if len(args) > position:
        return (*args[:position], value, *args[position + 1 :]), kwargs
    return args, {**kwargs, name: value}
