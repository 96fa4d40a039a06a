"""Anchors: keys by which a later prompt finds an earlier one although their prefixes differ."""

from collections.abc import Iterable
from itertools import accumulate
from zlib import crc32

from ..model.pieces import unpack
from ..model.shape import Shape
from . import tuning


def of_name(name: str) -> int:
    """Python's own hash of a string differs by process, and its hash of numbers does not."""
    return crc32(name.encode("utf-8", "surrogatepass"))


def of_messages(shape: Shape, start: int) -> list[int]:
    """One for each block from `start` on, the head apart. They find a conversation on any account."""
    return shape.blocks.fingerprints[max(start, shape.layout.system_end) :].tolist()


def of_head(shape: Shape, account: int, site: str) -> list[int]:
    """The most telling first. The last two are those of the tools, if there are any, and of the site."""
    blocks, layout = shape.blocks, shape.layout
    features: list[int] = []
    if layout.system_end > layout.tools_end:
        largest = max(range(layout.tools_end, layout.system_end), key=blocks.size)
        pieces = unpack(blocks.pieces[largest])
        if fingerprints := pieces.fingerprints:
            longest = fingerprints[pieces.characters.index(max(pieces.characters))]
            ending = _of_opening(fingerprints[::-1], pieces.characters[::-1])
            features += longest, ending, _of_opening(fingerprints, pieces.characters)
        features.append(blocks.fingerprints[largest])
    if layout.tools_end:
        features.append(sum(blocks.fingerprints[: layout.tools_end]))  # A sum is the same in any order.
    return [hash((account, feature)) for feature in (*features, of_name(site))]


def _of_opening(fingerprints: tuple[int, ...], characters: Iterable[int]) -> int:
    for count, total in enumerate(accumulate(characters), 1):
        if total >= tuning.HEAD_ANCHOR_CHARACTERS:
            return hash(fingerprints[:count])
    return hash(fingerprints)
