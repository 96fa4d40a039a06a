"""Pieces: fingerprints of a block's parts, which tell an edited text from a different one without keeping either."""

import struct
from collections.abc import Iterable
from functools import lru_cache
from itertools import chain

from msgspec import Struct

from .blocks import common_prefix

NO_STAMP, TIMESTAMP, UUID = range(3)
STAMP_NAMES = {TIMESTAMP: "timestamp", UUID: "uuid"}
MOST_LINES = 0xFFFF

# Pieces are kept packed, since nearly all of them are never looked at and a tuple takes ten times the room.
PACKED = struct.Struct("<IIHB")


class Pieces(Struct, frozen=True):
    """One block's, by column. A system prompt has hundreds, and columns are made and summed without a loop of ours."""

    fingerprints: tuple[int, ...] = ()
    characters: tuple[int, ...] = ()
    line_breaks: tuple[int, ...] = ()
    stamps: tuple[int, ...] = ()
    """Whether the whole piece is a timestamp or a UUID."""


# A changed block is looked at several times in its own call, and again by the calls that are compared with it.
@lru_cache(maxsize=32)
def unpack(packed: bytes) -> Pieces:
    return Pieces(*zip(*PACKED.iter_unpack(packed), strict=True))


def fingerprints_of(blocks: Iterable[bytes]) -> Iterable[int]:
    """Of all these blocks' pieces."""
    return chain.from_iterable([unpack(packed).fingerprints for packed in blocks])


def count_same_at_start(one: bytes, other: bytes) -> int:
    return common_prefix(one, other) // PACKED.size
