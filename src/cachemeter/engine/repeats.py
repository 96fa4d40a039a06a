"""The content that a prompt repeats, wherever it stands.

Content is *repeated* when it is carried over from the prompt's predecessor, or when nearly every recent prompt of the
site has it, or when it is part of an earlier head or question that came back almost whole. All else is *new*: a
passage from a pool is, and so is a file that an agent opens a second time.
"""

from collections import Counter
from collections.abc import Container, Iterable, Sequence
from itertools import chain

from msgspec import Struct
from msgspec.structs import replace

from ..model.blocks import ASSISTANT, HELD, MEDIA, common_prefix, difference
from ..model.pieces import fingerprints_of, unpack
from ..model.shape import Shape
from . import tuning
from .history import Comparison, Predecessor, Remembered
from .ruler import Ruler


class Run(Struct, frozen=True):
    """Blocks that are repeated: several whole ones, or a share of one."""

    start: int
    stop: int
    share: float = 1


class Repeats(Struct, frozen=True):
    runs: Sequence[Run]
    """In order, and beyond the known blocks, which are all repeated."""
    reference: Remembered
    """The earlier prompt that this one is most like."""
    witnesses: Sequence[Remembered]
    """The latest earlier prompts that have much of this content."""

    def tokens(self, ruler: Ruler, start: int, stop: int) -> int:
        """The repeated tokens of these runs in the blocks from `start` to `stop`."""
        inside = (run for run in self.runs if run.start < stop and run.stop > start)
        return round(sum(run.share * ruler.between(max(run.start, start), min(run.stop, stop)) for run in inside))

    def share_at(self, position: int) -> float:
        return next((run.share for run in self.runs if run.start <= position < run.stop), 0)


def find_repeats(prompt: Comparison) -> Repeats | None:
    """`None` when there is nothing to compare with, or the prompt plainly goes on from its known blocks."""
    shape, known, predecessor = prompt.shape, prompt.known, prompt.predecessor
    if known == shape.layout.length or (predecessor and predecessor.call is prompt.closest and prompt.extends_closest):
        return None
    head = range(known, shape.layout.system_end)
    if predecessor:
        shares = _shares_in_earlier_prompts(prompt, head, is_head=True)[0]
        return Repeats(_carried_over(prompt, predecessor, shares), predecessor.call, [predecessor.call])
    shares, by_head = _shares_in_earlier_prompts(prompt, head, is_head=True)
    messages = range(max(known, shape.layout.system_end), shape.layout.length)
    if HELD in shape.blocks.kinds:
        in_messages, by_messages = {shape.blocks.kinds.index(HELD): 1.0}, list[Remembered]()
    else:
        in_messages, by_messages = _shares_in_earlier_prompts(prompt, messages, is_head=False)
    witnesses = by_head or by_messages or prompt.recent
    if not witnesses:
        return None
    runs = [Run(position, position + 1, share) for position, share in (shares | in_messages).items() if share]
    return Repeats([run for run in runs if run.start >= known], witnesses[0], witnesses)


def _carried_over(prompt: Comparison, predecessor: Predecessor, head_shares: dict[int, float]) -> list[Run]:
    old, new = predecessor.call.shape.blocks, prompt.shape.blocks
    parts = difference(old.fingerprints, new.fingerprints[: predecessor.carried_end])
    old_pieces: set[int] = set()
    if any(isinstance(part, int) for part in parts):
        carried = {place for part in parts if isinstance(part, range) for place in part}
        old_pieces.update(fingerprints_of(pieces for place, pieces in enumerate(old.pieces) if place not in carried))
    runs, position = [], 0
    for part in parts:
        if isinstance(part, range):
            run = Run(position, position + len(part))
        else:
            share = max(_share_of(prompt.shape, part, old_pieces), head_shares.get(part, 0))
            run = Run(part, part + 1, share)
        position = run.stop
        if run.share and run.stop > prompt.known:
            runs.append(replace(run, start=max(run.start, prompt.known)))
    return runs


def _share_of(shape: Shape, position: int, repeated: Container[int], shortest: float | None = None) -> float:
    """Only whole stretches count. A line here and there is shared by any two texts, and no fix could cache it."""
    pieces = unpack(shape.blocks.pieces[position])
    if shape.blocks.kinds[position] == MEDIA:  # the JSON around two different files can be much the same
        return all(fingerprint in repeated for fingerprint in pieces.fingerprints)
    stretches, size = [0], sum(pieces.characters)
    for fingerprint, characters, stamp in zip(pieces.fingerprints, pieces.characters, pieces.stamps, strict=True):
        if stamp or fingerprint in repeated:
            stretches[-1] += characters
        elif stretches[-1]:
            stretches.append(0)
    shortest = shortest or min(tuning.TELLING_BYTES, tuning.EDITED_SHARE * size)
    return sum(length for length in stretches if length >= shortest) / max(size, 1)


def _shares_in_earlier_prompts(
    prompt: Comparison, positions: range, *, is_head: bool
) -> tuple[dict[int, float], list[Remembered]]:
    """The repeated share of each block, and the earlier prompts that have much of it, the best first."""
    if not positions:
        return {}, []
    shape = prompt.shape
    own = set(fingerprints_of(shape.blocks.pieces[positions.start : positions.stop]))
    found = _pieces_in_each(prompt, own, is_head)
    if not any(found.values()):
        return {}, []
    most_alike = max(found, key=lambda earlier: len(found[earlier]))
    # Examples from a pool can all come up again by chance, and they have model turns among them.
    if is_head or ASSISTANT not in shape.blocks.roles:
        almost_whole = {position: _share_of(shape, position, found[most_alike]) for position in positions}
        share = _share_of_all(shape, almost_whole)
        is_extended = (
            not is_head and share >= tuning.EDITED_SHARE and _is_extended(prompt, most_alike, found[most_alike])
        )
        if share >= tuning.ALMOST_WHOLE_SHARE or is_extended:
            others = [earlier for earlier in found if len(found[earlier]) > len(own) / 2 and earlier is not most_alike]
            return almost_whole, [most_alike, *others]
    counts = Counter(chain.from_iterable(found.get(earlier, ()) for earlier in prompt.recent))
    needed = min(len(prompt.recent), tuning.RECENT_PROMPTS - 1)
    common = {piece for piece, count in counts.items() if count >= needed}
    # A head is meant to stay and a file is chosen, so one earlier call is evidence. A passage can come up by chance.
    may_be_chance = len(prompt.recent) < tuning.FEWEST_RECENT_PROMPTS and not (is_head or opens_with_a_template(prompt))
    shortest = tuning.TEMPLATE_CHARACTERS if may_be_chance else None
    shares = {position: _share_of(shape, position, common, shortest) for position in positions} if common else {}
    return shares, list(prompt.recent) if any(shares.values()) else []


def opens_with_a_template(prompt: Comparison) -> bool:
    """Its messages open as those of every recent prompt do, for too long to be chance."""
    blocks, head = prompt.shape.blocks, prompt.shape.layout.system_end
    openings = (earlier.shape.blocks.fingerprints[earlier.shape.layout.system_end :] for earlier in prompt.recent)
    shared = min((common_prefix(opening, blocks.fingerprints[head:]) for opening in openings), default=0)
    return blocks.bytes_before(head + shared) - blocks.bytes_before(head) >= tuning.TEMPLATE_CHARACTERS


def _is_extended(prompt: Comparison, earlier: Remembered, pieces_found: set[int]) -> bool:
    """The prompt has all of the latest one's messages and more, as a transcript that is sent as one text does."""
    if earlier not in prompt.recent[:1]:
        return False
    its_own = set(_pieces_of(earlier.shape, prompt, is_head=False))
    return len(pieces_found) >= tuning.ALMOST_WHOLE_SHARE * len(its_own)


def _share_of_all(shape: Shape, shares: dict[int, float]) -> float:
    size = shape.blocks.size
    return sum(size(position) * share for position, share in shares.items()) / sum(map(size, shares))


def _pieces_in_each(prompt: Comparison, own: set[int], is_head: bool) -> dict[Remembered, set[int]]:
    """Which of these pieces each earlier prompt has, latest first."""
    alike = [earlier for earlier in prompt.relatives if earlier.origin == prompt.origin or _is_resent(prompt, earlier)]

    def look_in(prompts: Iterable[Remembered]) -> dict[Remembered, set[int]]:
        return {earlier: own.intersection(_pieces_of(earlier.shape, prompt, is_head)) for earlier in prompts}

    # What nearly every prompt has is in one of the latest two. Most new content can be dismissed by those alone.
    found = look_in(dict.fromkeys([*prompt.recent[:2], *alike]))
    if any(found.values()):
        found |= look_in(earlier for earlier in prompt.recent if earlier not in found)
    return found


def _is_resent(prompt: Comparison, earlier: Remembered) -> bool:
    """The same request went to another model first. A site that has used this model before does so on purpose."""
    is_the_same = earlier.shape.blocks.fingerprints == prompt.shape.blocks.fingerprints
    return is_the_same and earlier.origin[:2] == prompt.origin[:2] and not prompt.recent


def _pieces_of(earlier: Shape, prompt: Comparison, is_head: bool) -> Iterable[int]:
    """Known blocks that it shares are left out, since a second copy of what they hold is new."""
    head, own = earlier.layout.system_end, prompt.shape
    shared = min(common_prefix(earlier.blocks.fingerprints, own.blocks.fingerprints), prompt.known)
    # An earlier conversation may have grown long, and only its opening can be like this prompt's.
    opening = 2 * (own.layout.length - own.layout.system_end) + 1
    start, stop = (0, head) if is_head else (head, head + opening)
    return fingerprints_of(earlier.blocks.pieces[max(start, shared) : stop])
