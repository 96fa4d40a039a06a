"""The plain form that any gateway can write: a time, a URL, a request and a response. `docs/logs.md` describes it."""

import re
from typing import Any
from urllib.parse import urlsplit

from msgspec.structs import replace

from ...model import reasons
from ...model.tags import stored_tags
from ...wires.anthropic import ANTHROPIC
from ...wires.base import Wire, mapping
from ...wires.converse import CONVERSE
from ...wires.gemini import GEMINI
from ...wires.openai import CHAT, RESPONSES
from ...wires.prompt import Json
from ...wires.routes import Route, route_of
from ...wires.unmetered import unmetered_post
from .bodies import CUT, Shaper, answer_in, text, texts
from .fields import digest, seconds, unquoted
from .mention import Answer, Endpoint, LogError, LoggedPrompt, Mention, Origin

SOURCE = "plain-log"
FIRST_ERROR_STATUS = 400
_PROMPT_FIELDS = ("messages", "input", "contents", "prompt")
_FREE_OF_A_CACHE = re.compile(r"token|embed|moderation|rerank|/images/|/audio/", re.I)


def is_entry(entry: Json) -> bool:
    return len(entry.keys() & {"time", "url", "request", "response"}) > 2


def read(entry: Json, shaper: Shaper) -> Mention | None:
    if not (url := text(entry.get("url"))):
        raise LogError("url is missing")
    if "response" not in entry:
        raise LogError("response is missing")
    start, request = seconds(entry.get("time"), "time"), unquoted(entry.get("request"))
    body, events, route = mapping(request), _events(entry["response"]), route_of(url)
    base = route.base if route else url.partition("?")[0]
    host, wire = urlsplit(base).hostname or "", _wire_of(route, body) or wire_that_answered(events)
    if wire:
        wire, missing = wire.on_host(host), CUT if text(request) else LoggedPrompt()
        prompt = shaper.read(wire, body, SOURCE) if _has_a_prompt(body) else missing
        failed = _has_an_error_status(entry) or any(mapping(e).get("error") for e in events)
        answer = answer_in(wire, events, body, failed=failed)
    elif route is None and (reason := _why_not_counted(url, body)):
        prompt, answer = LoggedPrompt(), Answer(not_counted=reason)
    else:
        return None
    model = (route and route.model) or text(body.get("model")) or answer.served_by or "unknown"
    service, release, site = (text(entry.get(field)) for field in ("service", "release", "site"))
    end, first_byte = (_later_time(entry, field, start) for field in ("end", "first_byte"))
    blocks = prompt.shape and list(prompt.shape.blocks.fingerprints)
    return Mention(
        digest(start, url, entry.get("id"), site, events, blocks),
        start,
        end or start,
        SOURCE,
        Origin(service, release, None, site, stored_tags(mapping(entry.get("tags")).items())),
        Endpoint(wire.name if wire else "", base, model, route and route.provider, f"{host} {entry.get('account')}"),
        prompt,
        replace(answer, ids=(*answer.ids, *texts(entry.get("id")))),
        () if end else (reasons.COARSE_TIMES,),
        first_byte,
    )


def _has_a_prompt(body: Json) -> bool:
    return not body.keys().isdisjoint(_PROMPT_FIELDS)


def _wire_of(route: Route | None, body: Json) -> Wire | None:
    if route is None:
        return None
    return route.wire if route.wire and not _has_a_prompt(body) else route.wire_for(body)


def _why_not_counted(url: str, body: Json) -> str | None:
    is_a_call = _has_a_prompt(body) and not _FREE_OF_A_CACHE.search(url.partition("?")[0])
    return unmetered_post(url, body) or (reasons.OTHER_ROUTE if is_a_call else None)


def _later_time(entry: Json, field: str, start: float) -> float | None:
    """It is optional, so a placeholder such as `n/a` must not cost the call."""
    try:
        return None if entry.get(field) is None else max(seconds(entry[field], field), start)
    except LogError:
        return None


def _has_an_error_status(entry: Json) -> bool:
    code = str(entry.get("status"))[:3]  # It may be written as `429 Too Many Requests`.
    return code.isdecimal() and int(code) >= FIRST_ERROR_STATUS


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
