"""The tokens of a prompt's prefixes. A change moves markers, so a forecast needs sizes where no call was counted."""

from collections.abc import Iterator

from ...bounded import BoundedDict
from ...engine import tuning
from ...engine.cache import Visit
from ...engine.ruler import Ruler, Sizes
from ...model.usage import Usage


class PrefixSizes:
    def __init__(self, most_prefixes: int) -> None:
        self._sizes = Sizes()
        self._counted: BoundedDict[int, int] = BoundedDict(most_prefixes)

    def estimate(self, visit: Visit) -> Ruler:
        """For a call with no counts."""
        prompt, blocks = visit.prompt, visit.prompt.shape.blocks
        size = round(self._sizes.density(prompt.site, prompt.model) * blocks.ends[-1])
        return self._ruler(visit, [(len(blocks.roles), size), *self._counted_before(visit)])

    def measure(self, visit: Visit, usage: Usage, blocks_found: int) -> Ruler:
        """`blocks_found` are those of the entry that the call is expected to have read."""
        prompt, read = visit.prompt, usage.read or 0
        whole, cached = (prompt.shape.layout.length, usage.input or 0), read + (usage.write or 0)
        at_last_marker = [(max(visit.marked) + 1, cached)] if visit.marked and cached else []
        earlier = list(self._counted_before(visit))
        # A prefix keeps its count until it is written anew. A read that contradicts it must fail the replay's check.
        ruler = self._ruler(visit, [whole, *earlier, *at_last_marker] if read else [whole, *at_last_marker, *earlier])
        if read and not ruler.is_counted(blocks_found):
            expected = ruler.tokens(blocks_found)
            if abs(read - expected) <= tuning.WORST_ESTIMATE_ERROR * expected:
                at_last_marker.append((blocks_found, read))
                ruler = self._ruler(visit, [whole, *earlier, *at_last_marker])
        for blocks, _ in whole, *at_last_marker:
            self._counted[prompt.prefix_keys[blocks - 1]] = ruler.tokens(blocks)
            self._counted.move_to_end(prompt.prefix_keys[blocks - 1])
        self._sizes.learn(prompt.site, prompt.model, prompt.shape.blocks, ruler)
        return ruler

    def _counted_before(self, visit: Visit) -> Iterator[tuple[int, int]]:
        """The deepest prefix that an earlier call's counts fixed, and any at the head's end or at a marker."""
        keys, known, counted = visit.prompt.prefix_keys, visit.prompt.known, self._counted
        deepest = next((at for at in reversed(range(known)) if keys[at] in counted), -1)
        for position in deepest, visit.prompt.shape.layout.system_end - 1, *visit.marked:
            if 0 <= position <= deepest and keys[position] in counted:
                yield position + 1, counted[keys[position]]

    def _ruler(self, visit: Visit, points: list[tuple[int, int]]) -> Ruler:
        return self._sizes.ruler(visit.prompt.site, visit.prompt.model, visit.prompt.shape.blocks, points)
