"""The tokens of a prompt's prefixes. A change moves markers, so a forecast needs sizes where no call was counted."""

from bisect import bisect_left
from collections.abc import Iterator

from ...bounded import BoundedDict
from ...engine import tuning
from ...engine.cache import Visit
from ...engine.history import Comparison
from ...engine.prediction import minimum_of
from ...engine.ruler import Ruler, Sizes
from ...model.blocks import MEDIA
from ...model.usage import Usage
from .differences import SharedPrefix

_MOST_SHARED = 10_000  # about 12 MB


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
        self._learn_shared(prompt, usage.input or 0)
        # A prefix keeps its count until it is written anew. A read that contradicts it must fail the replay's check.
        ruler = self._ruler(visit, [whole, *earlier, *own] if read else [whole, *own, *earlier])
        point = _at_the_read(ruler, blocks_found, read) if cached else _below_the_minimum(visit, ruler, last_marked)
        if point and prompt.prefix_keys[point[0] - 1] not in self._counted:
            own.append(point)
            ruler = self._ruler(visit, [whole, *earlier, *own])
        for blocks, _ in whole, *own:
            self._counted.pop(prompt.prefix_keys[blocks - 1], None)
            self._counted[prompt.prefix_keys[blocks - 1]] = ruler.tokens(blocks)
        self._sizes.learn(prompt.site, prompt.model, prompt.shape.blocks, ruler)
        return ruler

    def _learn_shared(self, prompt: Comparison, input_tokens: int) -> None:
        key, blocks = prompt.prefix_keys[prompt.known - 1], prompt.shape.blocks
        if prompt.known and key not in self._counted and MEDIA not in blocks.kinds:
            shared = self._shared.pop(key, None) or SharedPrefix(blocks, prompt.known, input_tokens)
            shared.learn(blocks, input_tokens)
            self._shared[key] = shared

    def _counted_before(self, visit: Visit) -> Iterator[tuple[int, int]]:
        """The deepest prefix that an earlier call's counts fixed, and any at the head's end or at a marker."""
        keys, known, counted = visit.prompt.prefix_keys, visit.prompt.known, self._counted
        deepest = next((at for at in reversed(range(known)) if keys[at] in counted), -1)
        for position in deepest, visit.prompt.shape.layout.system_end - 1, *visit.marked:
            if 0 <= position <= deepest and keys[position] in counted:
                yield position + 1, counted[keys[position]]

    def _ruler(self, visit: Visit, counted: list[tuple[int, int]]) -> Ruler:
        """An estimate just short of the minimum is taken to reach it, since prompts are padded and cut to that size."""
        prompt, blocks, minimum = visit.prompt, visit.prompt.shape.blocks, minimum_of(visit)
        fitted = [
            (length, shared.tokens)
            for length in (prompt.known, prompt.shape.layout.system_end)
            if length and (shared := self._shared.get(prompt.prefix_keys[length - 1]))
        ]
        ruler = self._sizes.ruler(prompt.site, prompt.model, blocks, counted + fitted)
        nearly = (1 - tuning.COUNT_ERROR) * minimum
        length = bisect_left(range(len(blocks.roles)), nearly, key=ruler.tokens)
        if not nearly <= ruler.tokens(length) < minimum:
            return ruler
        return self._sizes.ruler(prompt.site, prompt.model, blocks, [*counted, (length, minimum), *fitted])


def _at_the_read(ruler: Ruler, blocks_found: int, read: int) -> tuple[int, int] | None:
    expected = ruler.tokens(blocks_found)
    return (blocks_found, read) if read and abs(read - expected) <= tuning.WORST_ESTIMATE_ERROR * expected else None


def _below_the_minimum(visit: Visit, ruler: Ruler, blocks_marked: int) -> tuple[int, int] | None:
    """A marker that did nothing shows that an estimate a little above the minimum was too high."""
    minimum = minimum_of(visit)
    is_near = minimum <= ruler.tokens(blocks_marked) <= (1 + tuning.ESTIMATE_ERROR) * minimum
    return (blocks_marked, minimum - 1) if is_near else None
