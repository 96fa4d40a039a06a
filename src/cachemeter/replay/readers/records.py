"""From the mentions of one call to its record: a target, a price, and the markers that the log may hide."""

from collections.abc import Mapping, Sequence

from msgspec.structs import replace
from xxhash import xxh3_64_intdigest

from ...bounded import BoundedDict
from ...catalog.meter import measure
from ...catalog.pricing import Price, PriceBook
from ...catalog.targets import Targets
from ...engine.cache import lifetimes_seen
from ...model import reasons
from ...model.blocks import common_prefix
from ...model.capability import Capability
from ...model.labels import MAX_MODELS, MAX_SITES, CappedLabels, clean
from ...model.measurement import NOT_APPLICABLE, UNKNOWN, unmeasured
from ...model.record import Moment, Outcome, Record, Request, Worker
from ...model.shape import Shape
from ...model.target import Target
from ...model.usage import Usage
from ...wires.prompt import encode
from ...wires.shaping import changed_tools
from .choosing import best_of, has_a_host
from .markers import with_markers_from_counts
from .mention import Answer, Mention
from .wholeness import is_too_short

# JavaScript rounds a span's start down to this and not its length, so a call can seem to end after the next has begun.
_START_ROUNDING_SECONDS = 0.001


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
        call = mentions[0] if len(mentions) == 1 else best_of(mentions)
        request = self._request(call)
        outcome = self._outcome(request, call.answer, call.start)
        if shape := request.shape:
            request = _with_markers(request, shape, call.answer.usage)
        end = max(call.start, call.end - _START_ROUNDING_SECONDS) if call.trace else call.end
        started = _moment(call.first_byte, 1) if call.first_byte and call.start <= call.first_byte < end else None
        return Record(request, outcome, _moment(call.start, 0), started, _moment(end, 2))

    def _request(self, call: Mention) -> Request:
        endpoint, origin, prompt = call.endpoint, call.origin, call.prompt
        url = endpoint.url if has_a_host(endpoint.url) else ""
        target = self._targets.find(endpoint.wire, url, endpoint.model, endpoint.provider, prompt.asked)
        service, release = (name and clean(name) for name in (origin.service, origin.release))
        site = self._sites[origin.site or origin.service or call.source]
        return Request(
            Worker(clean(origin.instance or service or "log"), service, release),
            site,
            target,
            xxh3_64_intdigest(encode(f"{target.provider} {endpoint.account} {prompt.shape and prompt.shape.form}")),
            self._sources[call.source],
            prompt.shape and self._beside_the_latest(prompt.shape, site),
            prompt.missing,
            tags=origin.tags,
            blind_spots=_blind_spots(call, prompt.shape) if prompt.shape else (),
        )

    def _beside_the_latest(self, shape: Shape, site: str) -> Shape:
        """It names only the tools that differ from the site's latest prompt's, and shares the blocks that do not."""
        earlier = self._latest_shapes.get(site) or shape
        changed, blocks = changed_tools(shape, earlier), shape.blocks
        if same := earlier.wire == shape.wire and common_prefix(earlier.blocks.fingerprints, blocks.fingerprints):
            blocks = replace(blocks, pieces=earlier.blocks.pieces[:same] + blocks.pieces[same:])
        names = tuple(each for each in shape.tool_names if each[0] in changed) if changed else ()
        shape = self._latest_shapes[site] = replace(shape, blocks=blocks, tool_names=names)
        return shape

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


def _blind_spots(call: Mention, shape: Shape) -> tuple[str, ...]:
    known = *call.prompt.blind_spots, *call.blind_spots
    return (reasons.PROMPT_CUT, *known) if reasons.PROMPT_CUT not in known and is_too_short(shape, call) else known


def _with_markers(request: Request, shape: Shape, usage: Usage | None) -> Request:
    is_reshaped = reasons.RESHAPED in request.blind_spots
    if is_reshaped and request.target.capability.implicit_breakpoint:
        shape = replace(shape, implicit="short")
    elif usage and _hides_markers(shape, request.target, is_reshaped):
        shape = with_markers_from_counts(shape, usage)
        if shape.markers and not is_reshaped:  # A layer below the log added them.
            request = replace(request, blind_spots=(reasons.RESHAPED, *request.blind_spots))
    return replace(request, shape=shape)


def _hides_markers(shape: Shape, target: Target, is_reshaped: bool) -> bool:
    needs_markers = target.capability.mode == "breakpoints" and not target.capability.implicit_breakpoint
    return needs_markers and (is_reshaped or not (shape.markers or target.capability.automatic_when_unmarked))


def _moment(time: float, rank: int) -> Moment:
    """The rank keeps a call's events in order where its times are all the same."""
    return Moment(time, round(time * 1e6) * 1000 + rank)
