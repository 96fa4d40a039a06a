"""A prompt's blocks, as fingerprints and sizes. A block is the smallest part of a prompt that can end a cache entry."""

from array import array
from bisect import bisect_left
from collections.abc import Iterable, Sequence

from msgspec import Struct

# Whose block it is. Stored records hold these numbers, so they never change.
TOOL, SYSTEM, USER, ASSISTANT, TOOL_RESULT = 1, 2, 3, 4, 5
# What it holds. Everything but TEXT is JSON on the wire.
# The bytes of MEDIA say nothing of its tokens: an image, a document, a file's id, a tool that the provider defines, or
# a result that holds one of those. HELD stands for the turns that the provider holds, which the request only names.
TEXT, DEFINITION, CALL, OUTPUT, THINKING, MEDIA, OTHER, HELD = range(8)

FRAMING_BYTES = 8  # providers put a few tokens around each block


class Block(Struct, frozen=True):
    fingerprint: int
    size: int
    """In bytes. An image or a file has a nominal size, since its bytes say little of its tokens."""
    role: int
    kind: int
    can_mark: bool
    pieces: bytes
    """Packed. A JSON block is cut with its keys sorted, so two that differ only in key order have the same pieces."""


class Blocks(Struct, frozen=True):
    """The blocks of one prompt, by column: a long conversation then takes little room, and is copied in slices."""

    fingerprints: "array[int]"
    ends: "array[int]"
    """Bytes through each block."""
    roles: bytes
    kinds: bytes
    can_mark: bytes
    pieces: tuple[bytes, ...]

    def block(self, position: int) -> Block:
        return Block(
            self.fingerprints[position],
            self.size(position),
            self.roles[position],
            self.kinds[position],
            bool(self.can_mark[position]),
            self.pieces[position],
        )

    def bytes_before(self, position: int) -> int:
        return self.ends[position - 1] if position > 0 else 0

    def bytes_in(self, positions: range) -> int:
        start, stop, ends = positions.start, positions.stop, self.ends
        return (ends[stop - 1] if stop > 0 else 0) - (ends[start - 1] if start > 0 else 0)

    def size(self, position: int) -> int:
        return self.ends[position] - self.bytes_before(position)

    def nearest_markable(self, position: int) -> int | None:
        """The last block at or before `position` that can carry a marker."""
        found = self.can_mark.rfind(True, 0, position + 1)
        return found if found >= 0 else None


NO_BLOCKS = Blocks(array("Q"), array("I"), b"", b"", b"", ())


def common_prefix(one: Sequence[int], other: Sequence[int]) -> int:
    """How many leading numbers are the same in both."""
    shorter = min(len(one), len(other))
    if not shorter or one[0] != other[0]:
        return 0
    if one[:shorter] == other[:shorter]:
        return shorter
    return bisect_left(range(shorter), True, key=lambda last: one[: last + 1] != other[: last + 1])


def difference(earlier: "array[int]", fingerprints: "array[int]") -> list[range | int]:
    """A prompt in terms of an earlier one: each `range` of the earlier blocks, and the position of each new block."""
    shared = common_prefix(earlier, fingerprints)
    parts: list[range | int] = [range(shared)] if shared else []
    place_in_earlier = {fingerprint: place for place, fingerprint in enumerate(earlier[shared:], shared)}
    position = shared
    while position < len(fingerprints):
        start = place_in_earlier.get(fingerprints[position])
        if start is None:
            parts.append(position)
            position += 1
        else:
            length = _run_length(earlier, start, fingerprints, position)
            parts.append(range(start, start + length))
            position += length
    return parts


def _run_length(earlier: "array[int]", start: int, fingerprints: "array[int]", position: int) -> int:
    length, longest = 1, min(len(earlier) - start, len(fingerprints) - position)
    old_end, end = start + longest, position + longest
    if earlier[old_end - 1] == fingerprints[end - 1] and earlier[start:old_end] == fingerprints[position:end]:
        return longest  # A run usually reaches the end, and slices are compared far faster.
    while length < longest and earlier[start + length] == fingerprints[position + length]:
        length += 1
    return length


def splice(earlier: Blocks, parts: Iterable[range | Block]) -> Blocks:
    """Undoes `difference`, given the new blocks themselves."""
    fingerprints, ends = array("Q"), array("I")
    roles, kinds, can_mark = bytearray(), bytearray(), bytearray()
    leading_pieces: tuple[bytes, ...] = ()  # A long conversation's are then copied once, and not three times.
    pieces: list[bytes] = []
    for part in parts:
        size_so_far = ends[-1] if ends else 0
        if isinstance(part, range):
            run, shift = slice(part.start, part.stop), size_so_far - earlier.bytes_before(part.start)
            fingerprints += earlier.fingerprints[run]
            ends.extend([end + shift for end in earlier.ends[run]] if shift else earlier.ends[run])
            roles += earlier.roles[run]
            kinds += earlier.kinds[run]
            can_mark += earlier.can_mark[run]
            if size_so_far:
                pieces += earlier.pieces[run]
            else:
                leading_pieces = earlier.pieces[run]
        else:
            fingerprints.append(part.fingerprint)
            ends.append(size_so_far + part.size)
            roles.append(part.role)
            kinds.append(part.kind)
            can_mark.append(part.can_mark)
            pieces.append(part.pieces)
    return Blocks(fingerprints[:], ends[:], bytes(roles), bytes(kinds), bytes(can_mark), leading_pieces + tuple(pieces))
