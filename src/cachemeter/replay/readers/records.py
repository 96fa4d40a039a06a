"""From the mentions of one call to its record: the best prompt among them, the best counts, and a price."""

from collections.abc import Mapping, Sequence
from functools import lru_cache, reduce
from urllib.parse import urlsplit

from xxhash import xxh3_64_intdigest

from ...bounded import BoundedDict
from ...catalog.meter import measure
from ...catalog.pricing import Price, PriceBook
from ...catalog.targets import Targets
from ...engine.cache import lifetimes_seen
from ...model import reasons
from ...model.capability import Capability
from ...model.labels import MAX_MODELS, MAX_SITES, CappedLabels, clean
from ...model.measurement import NOT_APPLICABLE, UNKNOWN, unmeasured
from ...model.record import Moment, Outcome, Record, Request, Worker
from ...model.shape import Shape
from ...model.tags import merged
from ...model.target import Target
from ...model.usage import Usage
from ...otel import names
from ...wires.prompt import encode
from ...wires.shaping import changed_tools
from .markers import with_markers_from_counts
from .mention import Answer, Endpoint, Mention, Origin


class Records:
    """It takes the same options as `instrument()`."""

    def __init__(
        self,
        prices: Mapping[str, Price] | None = None,
        aliases: Mapping[str, str] | None = None,
        capabilities: Mapping[str, Capability] | None = None,
    ) -> None:
        self._targets = Targets(aliases or {}, capabilities or {}, CappedLabels(MAX_MODELS))
        self._prices = PriceBook(prices or {}, aliases or {})
        self._sites, self._sources = CappedLabels(MAX_SITES), CappedLabels(MAX_MODELS)
        self._latest_shapes: BoundedDict[str, Shape] = BoundedDict(MAX_SITES + 1)

    def of(self, mentions: Sequence[Mention]) -> Record:
        prompted, answered = max(mentions, key=_worth_of_prompt), max(mentions, key=_worth_of_answer)
        best_first = [answered, prompted, *mentions]
        answer = answered.answer._replace(several_passes=any(each.answer.several_passes for each in mentions))
        request = self._request(prompted if prompted.prompt.shape else answered, prompted, best_first)
        outcome = self._outcome(request, answer, answered.start)
        if shape := request.shape:
            request = self._with_markers(request, shape, answer.usage)
        timed = min(mentions, key=lambda each: (reasons.COARSE_TIMES in each.blind_spots, each.start))
        first_byte = next((each.first_byte for each in mentions if each.first_byte), None)
        is_streamed = first_byte is not None and timed.start <= first_byte < timed.end
        started = _moment(first_byte, 1) if first_byte and is_streamed else None
        return Record(request, outcome, _moment(timed.start, 0), started, _moment(timed.end, 2))

    def _request(self, named: Mention, prompted: Mention, best_first: list[Mention]) -> Request:
        endpoint, prompt = _endpoint(prompted if prompted.prompt.shape else named, best_first), prompted.prompt
        origin = _origin(best_first)
        target = self._targets.find(endpoint.wire, endpoint.url, endpoint.model, endpoint.provider, prompt.asked)
        blind_spots = *prompt.blind_spots, *prompted.blind_spots
        service, release = (name and clean(name) for name in origin[:2])
        site = self._sites[origin.site or origin.service or named.source]
        return Request(
            Worker(clean(origin.instance or service or "log"), service, release),
            site,
            target,
            xxh3_64_intdigest(encode(f"{target.provider} {endpoint.account} {prompt.shape and prompt.shape.form}")),
            self._sources[named.source],
            prompt.shape and self._naming_changed_tools(prompt.shape, site),
            prompt.missing,
            tags=origin.tags,
            blind_spots=blind_spots if prompt.shape else (),
        )

    def _naming_changed_tools(self, shape: Shape, site: str) -> Shape:
        earlier, self._latest_shapes[site] = self._latest_shapes.get(site), shape
        changed = set(changed_tools(shape, earlier)) if earlier else set()
        return shape._replace(tool_names=tuple(each for each in shape.tool_names if each[0] in changed))

    def _outcome(self, request: Request, answer: Answer, now: float) -> Outcome:
        if answer.not_counted:
            state = NOT_APPLICABLE if answer.not_counted == reasons.REPLAYED else UNKNOWN
            return Outcome(unmeasured(answer.not_counted, state=state), not_counted=answer.not_counted)
        measured = measure(
            answer.usage,
            request.target,
            self._prices,
            if_missing=answer.missing,
            served_by=answer.served_by,
            price_context=answer.price_context,
            lifetimes=lifetimes_seen(request) or None,
            now=now,
        )
        return Outcome(measured, answer.failed, answer.several_passes, context_cleared=answer.context_cleared)

    def _with_markers(self, request: Request, shape: Shape, usage: Usage | None) -> Request:
        is_reshaped = reasons.RESHAPED in request.blind_spots
        if is_reshaped and request.target.capability.implicit_breakpoint:
            shape = shape._replace(implicit="short")
        elif usage and _hides_markers(shape, request.target, is_reshaped):
            shape = with_markers_from_counts(shape, usage)
            if shape.markers and not is_reshaped:  # A layer below the log added them.
                request = request._replace(blind_spots=(reasons.RESHAPED, *request.blind_spots))
        return request._replace(shape=shape)


def _hides_markers(shape: Shape, target: Target, is_reshaped: bool) -> bool:
    needs_markers = target.capability.mode == "breakpoints" and not target.capability.implicit_breakpoint
    return needs_markers and (is_reshaped or not (shape.markers or target.capability.automatic_when_unmarked))


def _moment(time: float, rank: int) -> Moment:
    """The rank keeps a call's events in order where its times are all the same."""
    return Moment(time, round(time * 1e6) * 1000 + rank)


def _worth_of_prompt(mention: Mention) -> tuple[object, ...]:
    """The source breaks ties, so that every call of a conversation is taken in the same form."""
    prompt, shape = mention.prompt, mention.prompt.shape
    is_as_sent, has_tools = reasons.RESHAPED not in prompt.blind_spots, bool(shape and shape.layout.tools_end)
    return shape is not None, is_as_sent, has_tools, prompt.missing != reasons.PROMPT_NOT_SEEN, mention.source


def _worth_of_answer(mention: Mention) -> tuple[object, ...]:
    usage = mention.answer.usage or Usage()
    known = usage.read is not None and not usage.problem, usage.input is not None, usage.write is not None
    is_ours, context = mention.source == names.SCOPE, sum(map(bool, mention.answer.price_context))
    return *known, is_ours, usage.write_long is not None, context, not mention.answer.failed, mention.source


def _endpoint(main: Mention, mentions: list[Mention]) -> Endpoint:
    """A framework's span may know neither the host nor the provider, nor the model as the provider names it."""
    endpoints = [each.endpoint for each in mentions]
    located = next((each for each in endpoints if _has_a_host(each.url)), endpoints[0])
    model = next((each.model for each in (located, *endpoints) if each.model != "unknown"), "unknown")
    provider = next((each.provider for each in (located, *endpoints) if each.provider), None)
    return main.endpoint._replace(url=located.url if _has_a_host(located.url) else "", model=model, provider=provider)


@lru_cache(maxsize=512)
def _has_a_host(url: str) -> bool:
    try:
        parts = urlsplit(url)
        return bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False


def _origin(mentions: list[Mention]) -> Origin:
    """The application's own spans come first, before those of the provider's API."""
    origins = sorted((each.origin for each in mentions), key=lambda origin: origin.service == "claude-platform")
    site = next((each.site for each in origins if each.site), None)
    return origins[0]._replace(site=site, tags=reduce(merged, (each.tags for each in reversed(origins))))
