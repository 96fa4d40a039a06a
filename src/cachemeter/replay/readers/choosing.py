"""The mentions of one call as one: the best prompt among them, the best counts, and whatever else any of them knows."""

from collections.abc import Sequence
from functools import lru_cache, reduce
from urllib.parse import urlsplit

from msgspec.structs import replace

from ...model import reasons
from ...model.tags import merged
from ...model.usage import Usage
from ...otel import names
from .mention import Endpoint, Mention, Origin

_PROVIDERS_OWN_SERVICE = "claude-platform"


def best_of(mentions: Sequence[Mention]) -> Mention:
    outer_layers = {each.parent for each in mentions}
    prompted = max(mentions, key=_worth_of_prompt)
    answered = max(mentions, key=lambda each: _worth_of_answer(each, is_innermost=each.key not in outer_layers))
    timed = min(mentions, key=lambda each: (reasons.COARSE_TIMES in each.blind_spots, each.start))
    main, best_first = prompted if prompted.prompt.shape else answered, [answered, prompted, *mentions]
    return replace(
        main,
        start=timed.start,
        end=timed.end,
        first_byte=next((each.first_byte for each in mentions if each.first_byte), None),
        origin=_origin(best_first),
        endpoint=_endpoint(main, best_first),
        prompt=prompted.prompt,
        answer=replace(answered.answer, several_passes=any(each.answer.several_passes for each in mentions)),
    )


def _worth_of_prompt(mention: Mention) -> tuple[object, ...]:
    """The source breaks ties, so that every call of a conversation is taken in the same form."""
    prompt, shape = mention.prompt, mention.prompt.shape
    is_as_sent, has_tools = reasons.RESHAPED not in prompt.blind_spots, bool(shape and shape.layout.tools_end)
    return shape is not None, is_as_sent, has_tools, prompt.missing != reasons.PROMPT_NOT_SEEN, mention.source


def _worth_of_answer(mention: Mention, *, is_innermost: bool) -> tuple[object, ...]:
    usage = mention.answer.usage or Usage()
    known = usage.read is not None and not usage.problem, usage.input is not None, usage.write is not None
    is_ours, context = mention.source == names.SCOPE, sum(map(bool, mention.answer.price_context))
    return (
        *known,
        is_ours,
        usage.write_long is not None,
        context,
        not mention.answer.failed,
        is_innermost,
        mention.source,
    )


def _endpoint(main: Mention, mentions: list[Mention]) -> Endpoint:
    """A framework's span may know neither the host nor the provider, nor the model as the provider names it."""
    endpoints = [each.endpoint for each in mentions]
    located = next((each for each in endpoints if has_a_host(each.url)), endpoints[0])
    model = next((each.model for each in (located, *endpoints) if each.model != "unknown"), "unknown")
    provider = next((each.provider for each in (located, *endpoints) if each.provider), None)
    return replace(main.endpoint, url=located.url, model=model, provider=provider)


@lru_cache(maxsize=512)
def has_a_host(url: str) -> bool:
    try:
        parts = urlsplit(url)
        return bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False


def _origin(mentions: list[Mention]) -> Origin:
    """The application's own spans come first, before those of the provider's API."""
    origins = sorted((each.origin for each in mentions), key=lambda origin: origin.service == _PROVIDERS_OWN_SERVICE)
    site = next((each.site for each in origins if each.site), None)
    return replace(origins[0], site=site, tags=reduce(merged, (each.tags for each in reversed(origins))))
