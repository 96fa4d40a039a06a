"""LiteLLM's standard logging payloads, and the rows of its spend logs."""

import re
from typing import Any

from msgspec.structs import replace

from ...model import reasons
from ...model.tags import CONVERSATION, Tags, stored_tags
from ...otel.foreign import provider_named
from ...wires.anthropic import ANTHROPIC
from ...wires.base import mapping
from ...wires.openai import CHAT, RESPONSES
from ...wires.prompt import Json, encode
from .bodies import CUT, Shaper, answer_in, text, texts
from .fields import digest, seconds, unquoted
from .mention import Answer, Endpoint, LoggedPrompt, Mention, Origin, likely_wire
from .reshaped import ANTHROPIC_HOST

SOURCE = "litellm"
# A request that failed early has its route here, or nothing.
_CALL_TYPES = re.compile(
    r"a?((text_)?completion|anthropic_messages|responses|generate_content(_stream)?)|/.*(completions|messages|responses)|"
)
_PASSTHROUGH = re.compile(r"pass_?through")
_CUT_MARKS = re.compile(rb"litellm_truncated skipped|truncated by litellm|redacted-by-litellm")
_MEDIA_MARKS = b"[base64_data truncated: "
_ROUTE_PREFIX = re.compile(r"^(converse|invoke|converse_like|responses)/")
_REQUEST_IDS = ("llm_provider-request-id", "llm_provider-x-request-id", "llm_provider-x-amzn-requestid")


def is_entry(entry: Json) -> bool:
    return "call_type" in entry and "startTime" in entry


def read(entry: Json, shaper: Shaper) -> Mention | None:
    call_type, metadata = str(entry["call_type"] or ""), mapping(unquoted(entry.get("metadata")))
    if call_type.endswith("create_batch"):
        prompt, answer = LoggedPrompt(), Answer(not_counted=reasons.BATCH)
    elif _CALL_TYPES.fullmatch(call_type):
        prompt, answer = _prompt(entry, call_type, shaper), _answer(entry, metadata)
    elif _PASSTHROUGH.search(call_type) and entry.get("prompt_tokens"):
        prompt, answer = LoggedPrompt(), _answer(entry, metadata)
    else:
        return None
    start = seconds(entry["startTime"], "startTime")
    end, first_byte = (seconds(entry.get(field) or start, field) for field in ("endTime", "completionStartTime"))
    callers = metadata.get("user_api_key_alias"), metadata.get("user_api_key_team_alias"), entry.get("model_group")
    return Mention(
        digest(SOURCE, entry.get("id") or entry.get("request_id"), round(start, 1), entry.get("litellm_call_id")),
        start,
        max(start, end),
        SOURCE,
        Origin(site=next(iter(texts(*callers)), None), tags=_tags(entry, metadata)),
        _endpoint(entry),
        prompt,
        answer,
        first_byte=first_byte,
    )


def _endpoint(entry: Json) -> Endpoint:
    """Each of a router's deployments has its own id, and usually its own key or region."""
    spelled, url = text(entry.get("custom_llm_provider")), text(entry.get("api_base")) or ""
    model = _ROUTE_PREFIX.sub("", (text(entry.get("model")) or "unknown").removeprefix(f"{spelled}/"))
    return Endpoint(likely_wire(model), url, model, provider_named(spelled), str(entry.get("model_id") or ""))


def _answer(entry: Json, metadata: Json) -> Answer:
    response, hidden = mapping(unquoted(entry.get("response"))), mapping(entry.get("hidden_params"))
    headers = mapping(hidden.get("additional_headers"))
    ids = texts(entry.get("id") or entry.get("request_id"), *map(headers.get, _REQUEST_IDS))
    if entry.get("cache_hit") in (True, "True", "true"):  # This is its response cache, and no provider was asked.
        return Answer(not_counted=reasons.REPLAYED)
    usage = dict(mapping(metadata.get("usage_object") or response.get("usage")))
    if not usage and entry.get("prompt_tokens"):
        totals = {key: entry.get(key) for key in ("prompt_tokens", "completion_tokens")}
        usage = mapping(metadata.get("additional_usage_values")) | totals
    if entry.get("custom_llm_provider") != "openrouter":
        usage.pop("cost", None)  # LiteLLM worked that out from its own price list.
    if not (usage.get("prompt_tokens") or usage.get("input_tokens")):
        usage = {}  # It writes zeros where the response had no usage.
    failed = "failure" in (entry.get("status"), metadata.get("status"))
    answer = answer_in(CHAT, [{"usage": usage or None}], {}, failed=failed)
    tier = response.get("service_tier") or usage.get("service_tier")
    served_by = text(response.get("model"))
    return replace(
        answer,
        served_by=None if served_by == entry.get("model_group") else served_by,  # A proxy answers with its alias.
        price_context=(text(tier), text(usage.get("speed")), text(usage.get("inference_geo"))),
        ids=ids,
        several_passes=isinstance(passes := usage.get("iterations"), list) and len(passes) > 1,
    )


def _prompt(entry: Json, call_type: str, shaper: Shaper) -> LoggedPrompt:
    body = _body(entry)
    messages = body.get("messages") or body.get("input")
    if not messages or "generate_content" in call_type:
        return LoggedPrompt()
    encoded = encode(body)
    if b"litellm" in encoded and _CUT_MARKS.search(encoded):  # The first test is ten times as fast.
        return CUT
    blind_spots = (reasons.MEDIA_DROPPED,) if _MEDIA_MARKS in encoded else ()
    if "responses" in call_type:
        body["input"] = body.pop("messages", messages)
        return shaper.read(RESPONSES, body, "litellm-responses", (reasons.RESHAPED, *blind_spots))
    if "messages" not in call_type:
        return shaper.read(CHAT, body, "litellm-chat", blind_spots)
    if isinstance(messages, list) and "system" not in body and mapping(messages[0]).get("role") == "system":
        body |= {"system": messages[0].get("content"), "messages": messages[1:]}
    # Like Anthropic's own host, it takes a client's billing header out of the prompt.
    return shaper.read(ANTHROPIC.on_host(ANTHROPIC_HOST), body, "litellm-messages", blind_spots)


def _body(entry: Json) -> Json:
    """A spend log has the whole request, and a payload has its messages apart from the rest."""
    received = mapping(unquoted(entry.get("proxy_server_request")))
    received = mapping(received.get("body")) or received
    if "messages" in received or "input" in received:
        return {key: value for key, value in received.items() if not key.startswith(("litellm_", "proxy_", "secret_"))}
    return {**mapping(entry.get("model_parameters")), "messages": unquoted(entry.get("messages"))}


def _tags(entry: Json, metadata: Json) -> Tags:
    listed: Any = unquoted(entry.get("request_tags"))
    named = (tag.partition(":") for tag in listed if isinstance(tag, str)) if isinstance(listed, list) else ()
    return stored_tags([
        (CONVERSATION, entry.get("session_id")),
        ("user", entry.get("end_user")),
        ("team", metadata.get("user_api_key_team_alias")),
        ("key", metadata.get("user_api_key_alias")),
        *((name, value.strip()) if value else ("tag", name) for name, _, value in named),
        *mapping(metadata.get("spend_logs_metadata")).items(),
        *mapping(metadata.get("requester_metadata")).items(),
    ])  # fmt: skip
