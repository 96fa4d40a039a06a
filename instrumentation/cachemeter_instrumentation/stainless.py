"""The patch that anthropic and openai share, since one generator made both of their clients."""

import copy
import functools
import inspect
from collections.abc import Iterator, Mapping
from typing import Any

from cachemeter.bounded import BoundedDict
from cachemeter.guard import report_fault
from cachemeter.live.call import Call, sending
from cachemeter.live.patching import replace, wrap
from cachemeter.wires.base import Wire
from cachemeter.wires.prompt import Json
from cachemeter.wires.unmetered import unmetered_post

from . import http_body
from .exchange import Arguments, Exchange, argument, around, around_async, replacing
from .http_body import TAP
from .replays import is_replay

_MOST_URLS = 256  # Few applications use more clients at once, and one that does only spends a little more time.
_urls: BoundedDict[int, tuple[str, object]] = BoundedDict(_MOST_URLS)
"""By the URL object's id. Holding the object keeps that id from being reused."""


def _base_url(client: Any) -> str:
    """Turning the SDK's URL object into text costs as much as a span, so it is done once for each."""
    url = client.base_url
    known = _urls.get(id(url))
    if known is None:
        known = _urls[id(url)] = str(url), url
    region = vars(client).get("region")  # Only the Vertex clients have one, and a gateway's URL does not show it.
    return f"{known[0].rstrip('/')}/locations/{region}" if region else known[0]


class Request(Exchange):
    """One pass through the SDK's request method."""

    def __init__(self, wire: Wire, client: Any, options: Any, *, streamed: bool) -> None:
        body = {**options.json_data, **options.extra_json} if options.extra_json else options.json_data
        super().__init__(wire, _base_url(client), body.get("model"), body, account=str(vars(client).get("api_key")))
        self.client, self.options, self._streamed = client, options, streamed

    def with_body(self, body: Json, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Arguments:
        marked, given = copy.copy(self.options), self.options
        extra = given.extra_json or {}  # The SDK merges this in after us, and it overrides.
        marked.json_data = {key: body[key] for key in body if key in given.json_data or key not in extra}
        marked.extra_json = {key: body[key] for key in extra if key in body} or given.extra_json
        return replacing(args, kwargs, 1, "options", marked)

    def follow(self, returned: Any) -> Any:
        result = returned[0] if type(returned) is tuple else returned
        fields = getattr(result, "__dict__", {})
        if "http_response" in fields:  # This is a raw response, which the application may never parse.
            self.follow_body(result.http_response)
        elif self._streamed and hasattr(result, "response"):
            self.follow_body(result.response, decoded_by_sdk=True)
            _end_with_events(result)
        elif "status_code" in fields and hasattr(result, "iter_bytes"):
            self.follow_body(result)
        else:
            self.call.finish()
        return returned

    def follow_body(self, response: Any, *, decoded_by_sdk: bool = False) -> None:
        http_body.follow(self.call, response, streamed=self._streamed, decoded_by_sdk=decoded_by_sdk)


def _end_with_events(stream: Any) -> None:
    """SDKs built on httpx can leave the response open when a stream breaks, so its close would never be seen."""
    tap, events = getattr(stream.response, TAP, None), getattr(stream, "_iterator", None)
    if tap and events and type(stream.response).__module__ == "httpx":
        stream._iterator = tap.through(events) if isinstance(events, Iterator) else tap.through_async(events)


def _recognize(
    wires: Mapping[str, Wire], kind: type[Request], client: Any, args: Any, kwargs: Any
) -> Request | str | None:
    options = argument(args, kwargs, 1, "options")
    if options.method.lower() != "post":
        return None
    wire = wires.get(options.url.partition("?")[0])
    if wire is None or not isinstance(options.json_data, dict):
        return unmetered_post(options.url, options.json_data)
    return kind(wire, client, options, streamed=bool(kwargs.get("stream")))


def _read_body(call: Call, body: Any, response: Any) -> None:
    call.feed(body)
    try:
        if call.responses.received is None:
            call.responses.replayed = is_replay(response)
    except Exception as error:
        report_fault("reading a response's headers", error)


def _reading_data(original: Any) -> Any:
    """The SDK has decoded a body or an event, and reading it there spares a second decoding.

    A plain function with plain arguments, because it runs for every chunk, where a general wrapper doubles our cost.
    """

    @functools.wraps(original)
    def process_response_data(client: Any, *, data: Any, cast_to: Any, response: Any) -> Any:
        tap = getattr(response, TAP, None)
        if tap is None:
            if (call := sending.get()) is not None:
                _read_body(call, data, response)
        elif type(data) is dict and data.get("type") != tap.text_event:
            tap.feed(data)
        return original(client, data=data, cast_to=cast_to, response=response)

    if list(inspect.signature(original).parameters)[1:] != ["data", "cast_to", "response"]:
        raise TypeError("_process_response_data takes other arguments")
    return process_response_data


def patch_clients(
    base_client: Any, methods: tuple[str, ...], wires: Mapping[str, Wire], kind: type[Request] = Request
) -> None:
    """Wrap the first of `methods` that this version has. `wires` maps each metered path to its format."""
    recognize = functools.partial(_recognize, wires, kind)
    wrappers = {base_client.SyncAPIClient: around(recognize), base_client.AsyncAPIClient: around_async(recognize)}
    for client, wrapper in wrappers.items():
        name = next((name for name in methods if _takes_options(client, name)), methods[-1])
        original = inspect.unwrap(vars(client)[name])
        # A peer that came first may have put its own wrapper of the original on a subclass, where it would hide ours.
        for owner in _with_subclasses(client):
            layers = list(_layers(vars(owner).get(name)))
            if layers and layers[-1] is original and not any(map(_is_ours, layers)):
                wrap(owner, name, wrapper)
    base = base_client.BaseClient
    replace(base, "_process_response_data", _reading_data(vars(base)["_process_response_data"]))


def _with_subclasses(cls: type) -> set[type]:
    return {cls}.union(*map(_with_subclasses, cls.__subclasses__()))


def _layers(method: Any) -> Iterator[Any]:
    while method is not None:
        yield method
        method = getattr(method, "__wrapped__", None)


def _is_ours(layer: Any) -> bool:
    """One that `uninstrument()` could not take out of a peer's wrapper works again after `instrument()`."""
    return getattr(getattr(layer, "_self_wrapper", None), "__module__", None) == around.__module__


def _takes_options(client: type, name: str) -> bool:
    """Old versions have a `_request` that calls itself to retry, which would count a call several times."""
    method = vars(client).get(name)
    return method is not None and not {"retries_taken", "remaining_retries"} & set(inspect.signature(method).parameters)
