"""Prefix keys, and the index that gives the latest prompt to have had each prefix."""

from array import array
from bisect import bisect_left
from itertools import accumulate, repeat
from operator import xor
from typing import TypeAlias

from ..model.shape import Shape
from . import anchors

Keys: TypeAlias = "array[int]"
"""One for each position of a prompt."""


def prefix_keys(shape: Shape, account: int, model: str, leading: Keys) -> Keys:
    """`leading` are the keys of its first blocks, as far as they are known already."""
    start = len(leading)
    if start == shape.layout.length:
        return leading
    links = list(map(hash, enumerate(shape.blocks.fingerprints[start:], start)))
    links[0] ^= leading[-1] if leading else hash((account, anchors.of_name(model)))
    for name, segment, fingerprint in shape.settings:
        if 0 <= (at := shape.layout.segment_start(segment) - start) < len(links):
            links[at] ^= hash((anchors.of_name(name), fingerprint))
    return leading + array("q", list(accumulate(links, xor)))


class PrefixIndex:
    """It names prompts by number.

    A key belongs to a *strand*: a row of prompts of which each extends the one before. A conversation's next turn
    then takes over all its keys in one step, however long it has grown.
    """

    def __init__(self) -> None:
        self._strands: dict[int, int] = {}
        self._latest: dict[int, int] = {}
        """Each strand's latest prompt. A strand goes by the number of its first."""

    def __len__(self) -> int:
        return len(self._strands)

    def latest(self, key: int) -> int | None:
        return self._latest.get(self._strands.get(key, 0))

    def count_known(self, keys: Keys) -> int:
        """A prefix of a known prefix is known too, so the first unknown one can be found by halving."""
        strands = self._strands
        return len(keys) if keys[-1] in strands else bisect_left(keys, True, key=lambda key: key not in strands)

    def add(self, number: int, keys: Keys, extended: int) -> int:
        """Returns its strand. `extended` is the length of the prompt that it extends, or 0."""
        strands = self._strands
        strand = strands[keys[extended - 1]] if extended else number
        self._latest[strand] = number
        strands.update(zip(keys[extended:], repeat(strand)))
        # Later prompts may have taken the strand's first keys, as those with the same head do.
        for key in keys if extended else ():
            if strands.get(key) == strand:
                break
            strands[key] = strand
        return strand

    def remove(self, number: int, strand: int, keys: Keys) -> None:
        if self._latest.get(strand) == number:
            del self._latest[strand]
            for key in keys:
                if self._strands.get(key) == strand:
                    del self._strands[key]

    def restore(self, number: int, strand: int, keys: Keys) -> None:
        """Give a prompt back those of its keys that now belong to none."""
        self._latest.setdefault(strand, number)
        for key in keys:
            self._strands.setdefault(key, strand)
