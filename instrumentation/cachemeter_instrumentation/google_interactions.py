"""google-genai's interactions, which have a client of their own that is imported on first use."""

from typing import Any

from cachemeter.call import Call
from cachemeter.wires.interactions import INTERACTIONS

from . import http_body, json_body
from .exchange import Exchange, argument, around, around_async
from .patching import wrap


class _Create(Exchange):
    def follow(self, response: Any) -> Any:
        if response.status_code >= 400:  # the SDK raises later
            self.call.reading.failed = True
            self.call.finish()
        else:
            http_body.follow(self.call, response, streamed="event-stream" in response.headers.get("content-type", ""))
        return response


def _begin(_: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Exchange | None:
    request = argument(args, kwargs, 1, "request")
    if request.method != "POST" or not request.url.path.endswith("/interactions"):
        return None
    body, url = json_body.decode(request.content), str(request.url).partition("?")[0]
    call = Call.begin(
        INTERACTIONS,
        url.removesuffix("/interactions"),
        body.get("model") or body.get("agent"),
        body,
        account=request.headers.get("x-goog-api-key"),
        provider="gcp.vertex_ai" if "/projects/" in url else "gcp.gemini",
    )
    return _Create(call) if call else None


def patch(basesdk: Any) -> None:
    wrap(basesdk.BaseSDK, "do_request", around(_begin))
    wrap(basesdk.AsyncBaseSDK, "do_request_async", around_async(_begin))
