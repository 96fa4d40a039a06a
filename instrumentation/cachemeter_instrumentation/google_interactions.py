"""google-genai's interactions, which have a client of their own that is imported on first use."""

from typing import Any

from cachemeter.wires.routes import route_of

from . import json_body
from .exchange import Exchange, argument, around, around_async
from .http_exchange import HttpExchange
from .patching import wrap


def _begin(_: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Exchange | None:
    request = argument(args, kwargs, 1, "request")
    route = request.method == "POST" and route_of(str(request.url))
    return HttpExchange.begin(route, request.headers, json_body.decode(request.content)) if route else None


def patch(basesdk: Any) -> None:
    wrap(basesdk.BaseSDK, "do_request", around(_begin))
    wrap(basesdk.AsyncBaseSDK, "do_request_async", around_async(_begin))
