"""The tokens of a prompt's prefixes. A change moves markers, so a forecast needs sizes where no call was counted."""

from bisect import bisect_left
from collections.abc import Iterator

from ...bounded import BoundedDict
from ...engine import tuning
from ...engine.cache import Visit
from ...engine.prediction import minimum_of
from ...engine.ruler import Ruler, Sizes
from ...model.blocks import MEDIA, Blocks
from ...model.usage import Usage
from .differences import SharedPrefix

_MOST_SHARED = 10_000  # about 12 MB
# Prompts are padded and cut to a model's minimum, so a fit that is short of it by its own error counts as reaching it.
_FIT_ERROR_TOKENS = 8


class PrefixSizes:
    def __init__(self, most_prefixes: int) -> None:
        self._sizes = Sizes()
        self._counted: BoundedDict[int, int] = BoundedDict(most_prefixes)
        self._shared: BoundedDict[int, SharedPrefix] = BoundedDict(_MOST_SHARED)

    def estimate(self, visit: Visit) -> Ruler:
        """For a call with no counts."""
        prompt, blocks = visit.prompt, visit.prompt.shape.blocks
        size = round(self._sizes.density(prompt.site, prompt.model) * blocks.ends[-1])
        return self._ruler(visit, [(len(blocks.roles), max(size, 1)), *self._counted_before(visit)])

    def measure(self, visit: Visit, usage: Usage, blocks_found: int) -> Ruler:
        """`blocks_found` are those of the entry that the call is expected to have read."""
        prompt, read = visit.prompt, usage.read or 0
        whole, cached = (prompt.shape.layout.length, usage.input or 0), read + (usage.write or 0)
        last_marked = max(visit.marked, default=-1) + 1
        own, earlier = [(last_marked, cached)] if last_marked and cached else [], list(self._counted_before(visit))
        fitted = list(self._fitted(visit, usage.input or 0))
        # A prefix keeps its count until it is written anew. A read that contradicts it must fail the replay's check.
        ruler = self._ruler(visit, [whole, *earlier, *own, *fitted] if read else [whole, *own, *earlier, *fitted])
        point = _at_the_read(ruler, blocks_found, read) if cached else _below_the_minimum(visit, ruler, last_marked)
        if point and prompt.prefix_keys[point[0] - 1] not in self._counted:
            own.append(point)
            ruler = self._ruler(visit, [whole, *earlier, *own, *fitted])
        for blocks, _ in whole, *own:
            self._counted.pop(prompt.prefix_keys[blocks - 1], None)
            self._counted[prompt.prefix_keys[blocks - 1]] = ruler.tokens(blocks)
        self._sizes.learn(prompt.site, prompt.model, prompt.shape.blocks, ruler)
        return ruler

    def _fitted(self, visit: Visit, input_tokens: int) -> Iterator[tuple[int, int]]:
        """Learn from this call, and give the sizes of the uncounted prefixes on which a forecast depends most."""
        prompt, blocks, minimum = visit.prompt, visit.prompt.shape.blocks, minimum_of(visit)
        if MEDIA in blocks.kinds:
            return
        near_minimum = _ends_near(blocks, minimum * blocks.ends[-1] / input_tokens)
        for length in dict.fromkeys((near_minimum, prompt.known, prompt.shape.layout.system_end)):
            if 0 < length <= prompt.known and (key := prompt.prefix_keys[length - 1]) not in self._counted:
                shared = self._shared.pop(key, None) or SharedPrefix(blocks, length, input_tokens)
                shared.learn(blocks, input_tokens)
                self._shared[key] = shared
                yield length, minimum if 0 < minimum - shared.tokens <= _FIT_ERROR_TOKENS else shared.tokens

    def _counted_before(self, visit: Visit) -> Iterator[tuple[int, int]]:
        """The deepest prefix that an earlier call's counts fixed, and any at the head's end or at a marker."""
        keys, known, counted = visit.prompt.prefix_keys, visit.prompt.known, self._counted
        deepest = next((at for at in reversed(range(known)) if keys[at] in counted), -1)
        for position in deepest, visit.prompt.shape.layout.system_end - 1, *visit.marked:
            if 0 <= position <= deepest and keys[position] in counted:
                yield position + 1, counted[keys[position]]

    def _ruler(self, visit: Visit, points: list[tuple[int, int]]) -> Ruler:
        return self._sizes.ruler(visit.prompt.site, visit.prompt.model, visit.prompt.shape.blocks, points)


def _ends_near(blocks: Blocks, size: float) -> int:
    """How many leading blocks come closest to so many bytes."""
    below = bisect_left(blocks.ends, size, hi=len(blocks.ends) - 1)
    return min(below, below + 1, key=lambda length: abs(blocks.bytes_before(length) - size))


def _at_the_read(ruler: Ruler, blocks_found: int, read: int) -> tuple[int, int] | None:
    expected = ruler.tokens(blocks_found)
    return (blocks_found, read) if read and abs(read - expected) <= tuning.WORST_ESTIMATE_ERROR * expected else None


def _below_the_minimum(visit: Visit, ruler: Ruler, blocks_marked: int) -> tuple[int, int] | None:
    """A marker that did nothing shows that an estimate a little above the minimum was too high."""
    minimum = minimum_of(visit)
    is_near = minimum <= ruler.tokens(blocks_marked) <= (1 + tuning.ESTIMATE_ERROR) * minimum
    return (blocks_marked, minimum - 1) if is_near else None
