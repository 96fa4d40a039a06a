"""How one block differs from another, going by their pieces."""

from collections.abc import Sequence

from msgspec import Struct

from ..model.pieces import STAMP_NAMES, Pieces, count_same_at_start, unpack
from . import tuning


class Edit(Struct, frozen=True):
    offset: int
    line: int
    """The character, from 0, and the line, from 1, at which the first piece that differs starts."""
    stamp: str | None
    """`timestamp` or `uuid`, when that piece is one."""
    kept: int
    """The new block's characters that the old one has too. A stamp that has only changed its value counts as kept."""
    old_characters: int
    new_characters: int

    @property
    def share_kept(self) -> float:
        return self.kept / max(self.old_characters, self.new_characters, 1)

    @property
    def share_of_shorter(self) -> float:
        return self.kept / max(min(self.old_characters, self.new_characters), 1)


def _identities(pieces: Pieces) -> Sequence[int]:
    """All stamps of one kind count as the same piece."""
    if not any(pieces.stamps):
        return pieces.fingerprints
    return [-stamp or fingerprint for stamp, fingerprint in zip(pieces.stamps, pieces.fingerprints, strict=True)]


def compare_pieces(old_packed: bytes, new_packed: bytes) -> Edit:
    old, new, same = unpack(old_packed), unpack(new_packed), count_same_at_start(old_packed, new_packed)
    offset, line = sum(new.characters[:same]), 1 + sum(new.line_breaks[:same])
    stamp = STAMP_NAMES.get(new.stamps[same]) if same < min(len(old.stamps), len(new.stamps)) else None
    in_old = set(_identities(old))
    kept = sum([size for piece, size in zip(_identities(new), new.characters, strict=True) if piece in in_old])
    old_size = sum(old.characters)
    return Edit(offset, line, stamp, min(kept, old_size), old_size, sum(new.characters))


def is_almost_the_same(old_packed: bytes, new_packed: bytes) -> bool:
    return old_packed == new_packed or compare_pieces(old_packed, new_packed).share_kept >= tuning.ALMOST_WHOLE_SHARE
