"""Tokens from bytes. The provider's counts fix a few points of a prompt, and the blocks between go by their size.

The bytes of an image or a file say nothing of its tokens. It gets what the counts leave over after the text.
"""

from bisect import bisect_left
from collections.abc import Iterable, Mapping

from ..bounded import BoundedDict
from ..model.blocks import HELD, MEDIA, Blocks
from . import tuning


def _opaque_positions(blocks: Blocks) -> list[int]:
    if MEDIA not in blocks.kinds and HELD not in blocks.kinds:
        return []
    return [position for position, kind in enumerate(blocks.kinds) if kind in (MEDIA, HELD)]


class Ruler:
    """For one prompt. A *point* is a number of leading blocks, with the tokens that they come to."""

    def __init__(
        self, blocks: Blocks, points: Iterable[tuple[int, int]], density: float, media_tokens: Mapping[int, float]
    ) -> None:
        """`points` come surest first, and one that contradicts those before it is ignored."""
        self._blocks, self.density, self._media_tokens = blocks, density, media_tokens
        self.opaque = _opaque_positions(blocks)
        self._counts, self._tokens = [0], [0]
        for count, tokens in points:
            at = bisect_left(self._counts, count)
            is_last = at == len(self._counts)
            if is_last or (self._counts[at] != count and self._tokens[at - 1] <= tokens <= self._tokens[at]):
                self._counts.insert(at, count)
                self._tokens.insert(at, tokens)
        self._weights: dict[int, float] = {}
        self._estimates: dict[int, int] = {}
        if self.opaque:
            for at in range(1, len(self._counts)):
                self._weigh_opaque(at)

    def is_counted(self, count: int) -> bool:
        return count in self._counts

    def tokens(self, count: int) -> int:
        """In the first `count` blocks."""
        at = bisect_left(self._counts, count)
        if self._counts[at] == count:
            return self._tokens[at]
        if count not in self._estimates:
            start, stop = self._counts[at - 1], self._counts[at]
            share = self._weight(start, count) / (self._weight(start, stop) or 1)
            self._estimates[count] = self._tokens[at - 1] + round(share * (self._tokens[at] - self._tokens[at - 1]))
        return self._estimates[count]

    def between(self, start: int, stop: int) -> int:
        return self.tokens(stop) - self.tokens(start)

    def _text_tokens(self, start: int, stop: int) -> float:
        size = self._blocks.bytes_before(stop) - self._blocks.bytes_before(start)
        return self.density * (size - sum(map(self._blocks.size, self._opaque_in(start, stop))))

    def _opaque_in(self, start: int, stop: int) -> list[int]:
        return self.opaque[bisect_left(self.opaque, start) : bisect_left(self.opaque, stop)]

    def _weight(self, start: int, stop: int) -> float:
        if not self.opaque:
            return self.density * (self._blocks.bytes_before(stop) - self._blocks.bytes_before(start))
        return self._text_tokens(start, stop) + sum(self._weights[at] for at in self._opaque_in(start, stop))

    def _weigh_opaque(self, point: int) -> None:
        start, stop = self._counts[point - 1], self._counts[point]
        left_over, unknown = self._tokens[point] - self._tokens[point - 1] - self._text_tokens(start, stop), []
        for position in self._opaque_in(start, stop):
            tokens = self._media_tokens.get(self._blocks.fingerprints[position])
            if tokens is None:
                unknown.append(position)
            else:
                self._weights[position] = tokens
                left_over -= tokens
        self._weights.update(dict.fromkeys(unknown, max(left_over, 0) / max(len(unknown), 1)))

    def media_tokens(self) -> dict[int, float]:
        """By fingerprint, as this prompt's counts show them."""
        blocks = self._blocks
        return {blocks.fingerprints[at]: tokens for at, tokens in self._weights.items() if blocks.kinds[at] == MEDIA}


class Sizes:
    """What counts have shown so far: each site's tokens per byte of text, and the tokens of images and files."""

    def __init__(self) -> None:
        self._densities: BoundedDict[tuple[str, str], float] = BoundedDict(tuning.MOST_SITES)
        self._media_tokens: BoundedDict[int, float] = BoundedDict(tuning.MOST_MEDIA)

    def density(self, site: str, model: str) -> float:
        return self._densities.get((site, model), 1 / tuning.USUAL_BYTES_PER_TOKEN)

    def ruler(self, site: str, model: str, blocks: Blocks, points: Iterable[tuple[int, int]]) -> Ruler:
        return Ruler(blocks, points, self.density(site, model), self._media_tokens)

    def learn(self, site: str, model: str, blocks: Blocks, ruler: Ruler) -> None:
        if not ruler.opaque:
            self._densities[site, model] = ruler.tokens(len(blocks.roles)) / blocks.ends[-1]
        elif ruler.opaque[0] and ruler.is_counted(ruler.opaque[0]):
            self._densities[site, model] = ruler.tokens(ruler.opaque[0]) / blocks.bytes_before(ruler.opaque[0])
        for fingerprint, tokens in ruler.media_tokens().items():
            self._media_tokens.setdefault(fingerprint, tokens)
