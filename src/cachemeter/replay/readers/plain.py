"""The plain form that any gateway can write: a time, a URL, a request and a response. `docs/logs.md` describes it."""

from typing import Any
from urllib.parse import urlsplit

from ...model import reasons
from ...model.tags import stored_tags
from ...wires.anthropic import ANTHROPIC
from ...wires.base import Wire, mapping
from ...wires.converse import CONVERSE
from ...wires.gemini import GEMINI
from ...wires.openai import CHAT, RESPONSES
from ...wires.prompt import Json
from ...wires.routes import route_of
from ...wires.unmetered import unmetered_post
from .bodies import CUT, Shaper, answer_in, text, texts
from .fields import digest, seconds, unquoted
from .mention import Answer, Endpoint, LogError, LoggedPrompt, Mention, Origin

SOURCE = "plain-log"
_FIRST_ERROR_STATUS = 400


def is_entry(entry: Json) -> bool:
    return len(entry.keys() & {"time", "url", "request", "response"}) > 2


def read(entry: Json, shaper: Shaper) -> Mention | None:
    if not (url := text(entry.get("url"))):
        raise LogError("url is missing")
    if "response" not in entry:
        raise LogError("response is missing")
    start, request = seconds(entry.get("time"), "time"), unquoted(entry.get("request"))
    end, first_byte = (_later_time(entry, field, start) for field in ("end", "first_byte"))
    body, events, route = mapping(request), _events(entry["response"]), route_of(url)
    wire = (route.wire_for(body) if body else route.wire or route.wire_for(body)) if route else None
    wire = wire or (None if route else wire_that_answered(events))
    model = (route and route.model) or text(body.get("model"))
    if wire:
        wire = wire.on_host(urlsplit(url).hostname or "")
        prompt = shaper.read(wire, body, SOURCE) if body else CUT if request else LoggedPrompt()
        failed = int(entry.get("status") or 0) >= _FIRST_ERROR_STATUS or any(mapping(e).get("error") for e in events)
        answer = answer_in(wire, events, body, failed=failed)
    elif reason := unmetered_post(url, body):
        prompt, answer = LoggedPrompt(), Answer(not_counted=reason)
    else:
        return None
    base = route.base if route else url.partition("?")[0]
    account = f"{urlsplit(base).hostname} {entry.get('account')}"
    service, release, site = (text(entry.get(field)) for field in ("service", "release", "site"))
    return Mention(
        digest(
            start, url, entry.get("id"), site, events, prompt.shape and hash(tuple(prompt.shape.blocks.fingerprints))
        ),
        start,
        end or start,
        SOURCE,
        Origin(service, release, None, site, stored_tags(mapping(entry.get("tags")).items())),
        Endpoint(
            wire.name if wire else "", base, model or answer.served_by or "unknown", route and route.provider, account
        ),
        prompt,
        answer._replace(ids=(*answer.ids, *texts(entry.get("id")))),
        () if end else (reasons.COARSE_TIMES,),
        first_byte,
    )


def _later_time(entry: Json, field: str, start: float) -> float | None:
    return None if entry.get(field) is None else max(seconds(entry[field], field), start)


def _events(given: Any) -> list[Any]:
    response = unquoted(given)
    if isinstance(response, str):
        return [unquoted(line[5:]) for line in response.replace("\r", "\n").split("\n") if line.startswith("data:")]
    return response if isinstance(response, list) else [response]


def wire_that_answered(events: list[Any]) -> Wire | None:
    """For a URL that does not tell, as a gateway's own may not."""
    first = mapping(events[0]) if events else {}
    kind = str(first.get("object") or first.get("type"))
    if kind in ("message", "message_start"):
        return ANTHROPIC
    if kind.startswith("chat.completion"):
        return CHAT
    if kind in ("response", "response.created"):
        return RESPONSES
    if "usageMetadata" in first:
        return GEMINI
    return CONVERSE if "stopReason" in first or "messageStart" in first else None
