"""A bounded memory of earlier prompts. Each lookup costs in proportion to the prompt, however many are remembered."""

import math
from array import array
from bisect import bisect_left
from collections import OrderedDict
from collections.abc import Container, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import TypeAlias

from msgspec import Struct

from ..bounded import BoundedDict
from ..model.blocks import ASSISTANT, common_prefix
from ..model.capability import Capability
from ..model.record import Request
from ..model.shape import Shape
from . import anchors, continuation, tuning
from .edits import is_almost_the_same
from .prefix_index import Keys, PrefixIndex, prefix_keys

Origin: TypeAlias = tuple[str, int, str]
"""A call's site, account and model."""


class Aftermath(Struct, frozen=True):
    """What a call's usage showed of its prompt."""

    input: int | None = None
    read: int | None = None
    cached: Sequence[tuple[int, int]] = ()
    """Each position through which the call left the prompt reusable, with the tokens through it."""
    expires: float = 0
    repeated: int = 0
    """The tokens that it read or should have read."""
    left_out: int = 0
    """Tokens that its conversation has dropped from earlier messages so far."""
    left_out_reads: int = 0
    """What the conversation's calls since its last miss would have read in addition, had it kept those."""


@dataclass(slots=True, eq=False)
class Remembered:
    """An earlier prompt. Its last two fields change as its call goes on, and only `History` sets them."""

    number: int
    time: float
    site: str
    origin: Origin
    shape: Shape
    known: int
    continues_another: bool
    prefix_keys: Keys
    strand: int
    head_anchors: Sequence[int]
    tail_anchors: Sequence[int]
    first_senders: tuple[tuple[int, int], ...]
    """For each of its latest growths: the position at which it starts, and the call that brought it."""
    bytes: int
    message_pieces_bytes: int
    """The part of `bytes` that a prompt which extends this one need not add up again."""
    responded: bool = False
    aftermath: Aftermath = Aftermath()  # noqa: RUF009

    def expires(self, capability: Capability) -> float:
        return self.aftermath.expires or self.time + capability.lifetime_seconds

    def growth_with(self, position: int) -> tuple[int, int] | None:
        """The one of `first_senders` that holds a block."""
        return next((growth for growth in reversed(self.first_senders) if growth[0] <= position), None)


class Predecessor(Struct, frozen=True):
    """The request of the same conversation that a prompt continues."""

    call: Remembered
    carried_end: int
    """How many leading blocks of the new prompt stand for it. The rest is the new turn."""


class Comparison(Struct, frozen=True):
    """A prompt set against the history, at the moment it is sent."""

    number: int
    time: float
    site: str
    model: str
    origin: Origin
    shape: Shape
    prefix_keys: Keys
    known: int
    repeated: int
    """Like `known`, but among prompts sent within the cache's lifetime."""
    closest: Remembered | None
    extends_closest: bool
    """It opens with the whole of the closest prompt."""
    new_turns: int
    """Model turns after the known blocks. One is usual, and more mean that we missed a call."""
    relatives: Sequence[Remembered]
    predecessor: Predecessor | None
    recent: Sequence[Remembered]
    """The latest prompts of the same origin, newest first. A conversation counts once."""
    unanswered: Container[int]
    """The numbers of the prompts named here whose responses had not started."""
    may_repeat_forgotten: bool
    """To make room, we forgot prompts of its site that are still in the cache."""
    resembles_earlier: bool
    """Its head is new, and its system prompt is almost an earlier one."""
    head_anchors: Sequence[int]
    tail_anchors: Sequence[int]
    latest_answered: Remembered | None = None
    """Of the same origin. On a busy site, all the recent prompts can be unanswered."""

    @property
    def closest_is_unanswered(self) -> bool:
        return self.closest is not None and self.closest.number in self.unanswered


class History:
    def __init__(self, most_bytes: int) -> None:
        self._most_bytes = most_bytes
        self._prompts: OrderedDict[int, Remembered] = OrderedDict()
        self._recent: BoundedDict[Origin, tuple[int, ...]] = BoundedDict(tuning.MOST_ORIGINS)
        self._latest_answered: BoundedDict[Origin, int] = BoundedDict(tuning.MOST_ORIGINS)
        self._last_forgotten: BoundedDict[str, float] = BoundedDict(tuning.MOST_SITES)
        self._by_prefix = PrefixIndex()
        self._by_anchor: dict[int, Remembered] = {}
        self._bytes = 0  # of the prompts themselves, apart from the two indexes
        self.calls = 0

    def __len__(self) -> int:
        return len(self._prompts)

    def compare(self, request: Request, shape: Shape, now: float) -> Comparison:
        """Changes nothing."""
        site, account, target = request.site, request.account, request.target
        origin, head = (site, account, target.model), shape.layout.system_end
        keys = prefix_keys(shape, account, target.model, self._leading_keys(shape, origin))
        known = self._by_prefix.count_known(keys)
        closest = self._latest_with(keys[known - 1]) if known else None
        extends_closest = closest is not None and known == closest.shape.layout.length
        new_turns = [role for role, _ in groupby(shape.blocks.roles[known:])].count(ASSISTANT)
        if closest and known >= head == closest.shape.layout.system_end and closest.site == site:
            head_anchors = closest.head_anchors
        else:
            head_anchors = anchors.of_head(shape, account, site)
        plainly_goes_on = extends_closest and new_turns < 2
        relatives = () if plainly_goes_on else self._relatives(shape, known, head_anchors, closest)
        since = now - target.capability.lifetime_seconds
        recent = [self._prompts[number] for number in self._recent.get(origin, ()) if number in self._prompts]
        return Comparison(
            number=self.calls + 1,
            time=now,
            site=site,
            model=target.model,
            origin=origin,
            shape=shape,
            prefix_keys=keys,
            known=known,
            repeated=known if closest and closest.time >= since else self._count_sent_since(keys, known, since),
            closest=closest,
            extends_closest=extends_closest,
            new_turns=new_turns,
            relatives=relatives,
            predecessor=_predecessor(shape, site, relatives, closest if extends_closest and new_turns else None),
            recent=recent,
            unanswered={each.number for each in (closest, *recent, *relatives) if each and not each.responded},
            may_repeat_forgotten=self._last_forgotten.get(site, -math.inf) > since,
            resembles_earlier=not plainly_goes_on and self._resembles_earlier(shape, known, head_anchors),
            head_anchors=head_anchors,
            tail_anchors=anchors.of_messages(shape, shape.layout.length - tuning.TAIL_ANCHORS),
            latest_answered=self._prompts.get(self._latest_answered.get(origin, 0)),
        )

    def remember(self, prompt: Comparison) -> Remembered:
        shape, known, keys = prompt.shape, prompt.known, prompt.prefix_keys
        pieces_size = _bytes_of_message_pieces(prompt)
        size = pieces_size + _bytes_of_the_rest(prompt)
        strand = self._by_prefix.add(prompt.number, keys, known if prompt.extends_closest else 0)
        remembered = Remembered(
            prompt.number, prompt.time, prompt.site, prompt.origin, shape, known, bool(prompt.predecessor), keys,
            strand, prompt.head_anchors, prompt.tail_anchors, _first_senders(prompt), size, pieces_size,
        )  # fmt: skip
        self.calls += 1
        self._by_anchor.update(dict.fromkeys((*prompt.tail_anchors, *prompt.head_anchors), remembered))
        self._prompts[remembered.number] = remembered
        self._bytes += size
        continued = prompt.predecessor.call.number if prompt.predecessor else None
        others = [number for number in self._recent.pop(prompt.origin, ()) if number != continued]
        self._recent[prompt.origin] = (prompt.number, *others[: tuning.RECENT_PROMPTS - 1])
        while len(self._prompts) > 1 and self.bytes > self._most_bytes:
            oldest = next(iter(self._prompts.values()))
            self._last_forgotten[oldest.site] = oldest.time
            self._forget(oldest)
        return remembered

    def forget_before(self, time: float, bytes_kept: int) -> None:
        while self.bytes > bytes_kept and self._prompts and (oldest := next(iter(self._prompts.values()))).time < time:
            self._forget(oldest)

    def note_response(self, remembered: Remembered) -> None:
        remembered.responded = True
        self._latest_answered[remembered.origin] = remembered.number

    def conclude(self, prompt: Comparison, remembered: Remembered, aftermath: Aftermath) -> None:
        """The provider took the prompt, so it stands in for the one that it extends."""
        self.note_response(remembered)
        remembered.aftermath = aftermath
        if prompt.closest and prompt.extends_closest and remembered.number in self._prompts:
            self._forget(prompt.closest)

    def withdraw(self, prompt: Comparison, remembered: Remembered) -> None:
        """The provider never took the prompt, so its retry must not count as a repeat."""
        self._forget(remembered)
        if prompt.closest and prompt.closest.number in self._prompts:
            self._by_prefix.restore(prompt.closest.number, prompt.closest.strand, prompt.closest.prefix_keys)
        for earlier in (prompt.closest, *prompt.relatives):
            if earlier and earlier.number in self._prompts:
                for anchor in (*earlier.tail_anchors, *earlier.head_anchors):
                    self._by_anchor.setdefault(anchor, earlier)

    def _latest_with(self, key: int) -> Remembered | None:
        return self._prompts.get(self._by_prefix.latest(key) or 0)

    def _leading_keys(self, shape: Shape, origin: Origin) -> Keys:
        """The prefix keys that can be copied from its conversation's previous request. This only saves work."""
        fingerprints, layout = shape.blocks.fingerprints, shape.layout
        earlier = next(filter(None, map(self._by_anchor.get, reversed(fingerprints))), None)
        if earlier is None or earlier.origin != origin or earlier.shape.settings != shape.settings:
            return array("q")
        if (earlier.shape.layout.tools_end, earlier.shape.layout.system_end) != (layout.tools_end, layout.system_end):
            return array("q")
        return earlier.prefix_keys[: common_prefix(earlier.shape.blocks.fingerprints, fingerprints)]

    def _count_sent_since(self, keys: Keys, known: int, since: float) -> int:
        def is_too_old(key: int) -> bool:
            latest = self._latest_with(key)
            return latest is None or latest.time < since

        return bisect_left(keys, True, 0, known, key=is_too_old)

    def _relatives(
        self, shape: Shape, known: int, head_anchors: Sequence[int], closest: Remembered | None
    ) -> list[Remembered]:
        by_messages = self._anchored(anchors.of_messages(shape, known)[::-1])[: tuning.MOST_RELATIVES]
        by_head = self._anchored(head_anchors) if known < shape.layout.system_end else []
        found = dict.fromkeys([*by_messages, *by_head, *([closest] if closest else [])])
        return [each for each in found if each.shape.wire == shape.wire or each.shape.form == shape.form]

    def _anchored(self, wanted: Sequence[int]) -> list[Remembered]:
        return list(dict.fromkeys(self._by_anchor[anchor] for anchor in wanted if anchor in self._by_anchor))

    def _resembles_earlier(self, shape: Shape, known: int, head_anchors: Sequence[int]) -> bool:
        if known >= shape.layout.system_end:
            return False
        has_same_tools = known >= shape.layout.tools_end > 0  # as tenants do, so it shows no edit
        telling = head_anchors[: -2 if has_same_tools else -1]
        return any(_is_almost_the_same_system_prompt(shape, each.shape) for each in self._anchored(telling)[:1])

    @property
    def bytes(self) -> int:
        return self._bytes + (len(self._by_prefix) + len(self._by_anchor)) * tuning.BYTES_PER_INDEX_KEY

    def _forget(self, remembered: Remembered) -> None:
        if remembered.number not in self._prompts:
            return
        del self._prompts[remembered.number]
        self._bytes -= remembered.bytes
        self._by_prefix.remove(remembered.number, remembered.strand, remembered.prefix_keys)
        for anchor in (*remembered.tail_anchors, *remembered.head_anchors):
            if self._by_anchor.get(anchor) is remembered:
                del self._by_anchor[anchor]


def _is_almost_the_same_system_prompt(new: Shape, old: Shape) -> bool:
    old_pieces, new_pieces = (
        b"".join(each.blocks.pieces[each.layout.tools_end : each.layout.system_end]) for each in (old, new)
    )
    return is_almost_the_same(old_pieces, new_pieces)


def _predecessor(
    shape: Shape, site: str, relatives: Sequence[Remembered], extended: Remembered | None
) -> Predecessor | None:
    """Of the requests that the prompt continues, the one that reaches furthest into it."""
    found = [Predecessor(extended, extended.shape.layout.length)] if extended else []
    for earlier in relatives if ASSISTANT in shape.blocks.roles else ():
        end = None if earlier is extended else continuation.carried_end(shape, earlier.shape, earlier.known)
        if end and (earlier.site == site or not continuation.is_handed_off(shape, earlier.shape)):
            found.append(Predecessor(earlier, end))
    return max(found, key=lambda each: (each.carried_end, each.call is extended, each.call.number), default=None)


def _first_senders(prompt: Comparison) -> tuple[tuple[int, int], ...]:
    senders = [each for each in prompt.closest.first_senders if each[0] < prompt.known] if prompt.closest else []
    if prompt.known < prompt.shape.layout.length:
        senders.append((prompt.known, prompt.number))
    return tuple(senders[-tuning.FIRST_SENDERS_KEPT :])


def _bytes_of_message_pieces(prompt: Comparison) -> int:
    pieces, head, closest = prompt.shape.blocks.pieces, prompt.shape.layout.system_end, prompt.closest
    if closest and prompt.extends_closest and prompt.known >= head:
        return closest.message_pieces_bytes + sum(map(len, pieces[prompt.known :]))
    return sum(map(len, pieces[head:]))


def _bytes_of_the_rest(prompt: Comparison) -> int:
    """Prompts share a known head's pieces and anchors. Each anchor of a new head takes about as much as a block."""
    layout = prompt.shape.layout
    size = tuning.BYTES_PER_PROMPT + layout.length * tuning.BYTES_PER_BLOCK
    if prompt.known < layout.system_end:
        size += len(prompt.head_anchors) * tuning.BYTES_PER_BLOCK
        size += sum(map(len, prompt.shape.blocks.pieces[prompt.known : layout.system_end]))
    return size
