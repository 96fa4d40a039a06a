"""How one block differs from another, going by their pieces."""

from msgspec import Struct

from ..model.pieces import STAMP_NAMES, Piece, unpack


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


def identity(piece: Piece) -> int:
    return -piece.stamp or piece.fingerprint


def compare_pieces(old_packed: bytes, new_packed: bytes) -> Edit:
    old, new = unpack(old_packed), unpack(new_packed)
    offset, line, stamp = 0, 1, None
    for before, after in zip(old, new, strict=False):
        if before != after:
            stamp = STAMP_NAMES.get(after.stamp)
            break
        offset += after.characters
        line += after.line_breaks
    in_old = set(map(identity, old))
    kept = sum(piece.characters for piece in new if identity(piece) in in_old)
    old_size, new_size = (sum(piece.characters for piece in pieces) for pieces in (old, new))
    return Edit(offset, line, stamp, min(kept, old_size), old_size, new_size)
