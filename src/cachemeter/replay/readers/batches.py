"""The input and result files of Anthropic's, OpenAI's and Bedrock's batches. A request and its result share an id."""

from msgspec import Struct
from msgspec.structs import replace

from ...model import reasons
from ...wires.anthropic import ANTHROPIC
from ...wires.base import Wire, mapping
from ...wires.invoke import invoke_wire
from ...wires.openai import CHAT
from ...wires.prompt import Json
from ...wires.routes import route_of
from . import bedrock
from .bodies import Shaper, answer_in, text
from .fields import digest, seconds
from .mention import Endpoint, LoggedPrompt, Mention, Origin
from .plain import FIRST_ERROR_STATUS, wire_that_answered
from .reshaped import ANTHROPIC_HOST

ANTHROPIC_SOURCE, OPENAI_SOURCE, BEDROCK_SOURCE = "anthropic-batch", "openai-batch", "bedrock-batch"
_URLS = {ANTHROPIC_SOURCE: f"https://{ANTHROPIC_HOST}", OPENAI_SOURCE: "https://api.openai.com", BEDROCK_SOURCE: ""}
_NEVER_RAN = ("canceled", "expired", "batch_cancelled", "batch_expired")


class Asked(Struct, frozen=True):
    """One request of an input file."""

    name: str
    """Its source and its id, which its result has too."""
    model: str | None
    prompt: LoggedPrompt


class Answered(Struct, frozen=True):
    name: str
    mention: Mention


def is_entry(entry: Json) -> bool:
    if "custom_id" in entry:
        return not entry.keys().isdisjoint(("params", "body", "result", "response", "error"))
    return "modelInput" in entry


def read(entry: Json, shaper: Shaper, saved_at: float) -> Asked | Answered | None:
    """`saved_at` is the file's time, which stands in for a result that has none."""
    if "modelInput" in entry:
        return _bedrock(entry, shaper, saved_at)
    if "params" in entry:
        return _asked(ANTHROPIC_SOURCE, entry, ANTHROPIC.on_host(ANTHROPIC_HOST), entry["params"], shaper)
    if "body" in entry:
        route = route_of(str(entry.get("url")))
        return _asked(OPENAI_SOURCE, entry, route.wire, entry["body"], shaper) if route and route.wire else None
    if "result" in entry:
        kind, message = entry["result"]["type"], mapping(entry["result"].get("message"))
        if kind in _NEVER_RAN:
            return None
        return _answered(ANTHROPIC_SOURCE, entry, ANTHROPIC, message, saved_at, failed=kind != "succeeded")
    return _openai(entry, saved_at)


def _asked(source: str, entry: Json, wire: Wire, body: Json, shaper: Shaper) -> Asked:
    return Asked(f"{source} {entry['custom_id']}", text(body.get("model")), shaper.read(wire, body, source))


def _openai(entry: Json, saved_at: float) -> Answered | None:
    response, error = mapping(entry.get("response")), mapping(entry.get("error"))
    body = mapping(response.get("body"))
    failed = bool(error) or int(response.get("status_code") or 0) >= FIRST_ERROR_STATUS
    wire = wire_that_answered([body]) or (CHAT if failed or "choices" in body else None)
    if wire is None or error.get("code") in _NEVER_RAN:
        return None
    created = body.get("created") or body.get("created_at")
    try:
        time = seconds(created, "created")
    except ValueError:
        time = saved_at
    return _answered(OPENAI_SOURCE, entry, wire, body, time, failed=failed)


def _bedrock(entry: Json, shaper: Shaper, saved_at: float) -> Answered | None:
    """Each result repeats its request, so the input file adds nothing."""
    body, output = mapping(entry["modelInput"]), mapping(entry.get("modelOutput"))
    wire = invoke_wire("", body)
    if wire is None or not (output or entry.get("error")) or "embedding" in output:
        return None
    answered = _answered(BEDROCK_SOURCE, entry, wire, output, saved_at, failed=bool(entry.get("error")))
    mention = answered.mention
    endpoint = replace(mention.endpoint, provider=bedrock.PROVIDER)
    return Answered(answered.name, replace(mention, endpoint=endpoint, prompt=shaper.read(wire, body, BEDROCK_SOURCE)))


def _answered(source: str, entry: Json, wire: Wire, response: Json, time: float, *, failed: bool) -> Answered:
    answer = answer_in(wire, [response], {}, failed=failed)
    answer = replace(answer, price_context=("batch", *answer.price_context[1:]))
    endpoint = Endpoint(wire.name, _URLS[source], answer.served_by or "unknown")
    mention = Mention(
        digest(entry), time, time, source, Origin(), endpoint, LoggedPrompt(), answer, (reasons.NO_TIMES,)
    )
    return Answered(f"{source} {entry.get('custom_id')}", mention)


def with_request(mention: Mention, asked: Asked) -> Mention:
    """Unless it is for another model, and so from another batch that used the same id."""
    served_by = mention.answer.served_by
    if asked.model and served_by and not served_by.startswith(asked.model.removesuffix("-latest").removesuffix("-0")):
        return mention
    endpoint = replace(mention.endpoint, model=asked.model or mention.endpoint.model)
    return replace(mention, endpoint=endpoint, prompt=asked.prompt)
