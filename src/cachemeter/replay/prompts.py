"""A prompt's shape as a difference from its parent's, so that what is stored does not grow with a conversation."""

import struct
from functools import lru_cache
from itertools import accumulate, pairwise

from ..model import blocks
from ..model.blocks import NO_BLOCKS, Block, Blocks
from ..model.labels import clean
from ..model.markers import Field
from ..model.pieces import PACKED, count_same_at_start
from ..model.shape import Layout, Setting, Shape
from . import schema
from .keys import Key

# Fingerprint, size, role, kind, whether it can carry a marker, and how many pieces at its start and at its end are
# those of the parent's block at the same position. Its other pieces follow.
_BLOCK = struct.Struct("<QIBB?HH")
_PIECE_FINGERPRINT_BYTES = 4
_PIECE = struct.Struct(f"{_PIECE_FINGERPRINT_BYTES}s{PACKED.size - _PIECE_FINGERPRINT_BYTES}s")
_BLOCKS_KEPT = 128  # A site's tools and system prompt are in every record that is stored in full.


def _pieces_at(parent: Blocks, position: int) -> bytes:
    return parent.pieces[position] if position < len(parent.pieces) else b""


def _pack(block: Block, replaced: bytes, key: Key) -> bytes:
    at_start = count_same_at_start(block.pieces, replaced)  # a clock changes one piece of hundreds
    rest, its_rest = block.pieces[at_start * PACKED.size :], replaced[at_start * PACKED.size :]
    at_end = count_same_at_start(rest[::-1], its_rest[::-1])
    fingerprint = key.hide_number(block.fingerprint)
    heading = _BLOCK.pack(fingerprint, block.size, block.role, block.kind, block.can_mark, at_start, at_end)
    return heading + _hidden(rest[: len(rest) - at_end * PACKED.size], key)


@lru_cache(_BLOCKS_KEPT)
def _hidden(pieces: bytes, key: Key) -> bytes:
    hide, width = key.hide, _PIECE_FINGERPRINT_BYTES
    return b"".join([hide(fingerprint)[:width] + rest for fingerprint, rest in _PIECE.iter_unpack(pieces)])


def _unpack(packed: bytes, replaced: bytes) -> Block:
    fingerprint, size, role, kind, can_mark, at_start, at_end = _BLOCK.unpack_from(packed)
    pieces = packed[_BLOCK.size :]
    if not size or len(pieces) % PACKED.size or (at_start + at_end) * PACKED.size > len(replaced):
        raise ValueError("a block's parts do not add up")
    if at_start or at_end:
        pieces = replaced[: at_start * PACKED.size] + pieces + replaced[len(replaced) - at_end * PACKED.size :]
    return Block(fingerprint, size, role, kind, can_mark, pieces)


def _store_settings(settings: tuple[Setting, ...], key: Key) -> tuple[tuple[str, Field, str], ...]:
    return tuple([(name, segment, f"{key.hide_number(value):x}") for name, segment, value in settings])


def _restore_settings(stored: tuple[tuple[str, Field, str], ...]) -> tuple[Setting, ...]:
    return tuple(Setting(clean(name), segment, int(value, 16)) for name, segment, value in stored)


def store(shape: Shape, parent: tuple[int, Shape] | None, key: Key) -> schema.Prompt:
    number, earlier = (parent[0], parent[1].blocks) if parent else (None, NO_BLOCKS)
    parts = [
        (part.start, part.stop)
        if isinstance(part, range)
        else _pack(shape.blocks.block(part), _pieces_at(earlier, part), key)
        for part in blocks.difference(earlier.fingerprints, shape.blocks.fingerprints)
    ]
    starts = shape.layout.message_starts
    same = blocks.common_prefix(parent[1].layout.message_starts, starts) if parent else 0
    steps = [start - before for before, start in pairwise([starts[same - 1] if same else 0, *starts[same:]])]
    return schema.Prompt(
        shape.wire,
        (shape.layout.tools_end, shape.layout.system_end),
        parts,
        (same, steps),
        number,
        _store_settings(shape.settings, key),
        shape.markers,
        shape.implicit,
        shape.tool_names,
        _store_settings(shape.suspects, key),
        shape.layout.gaps,
        shape.refuses_pings,
        shape.mode_is_fixed,
    )


def restore(stored: schema.Prompt, parent: Shape | None) -> Shape:
    """Raises `ValueError`, `OverflowError` or `struct.error` on one that was damaged."""
    found = _restore_blocks(stored, parent.blocks if parent else NO_BLOCKS)
    same, steps = stored.messages
    starts = (parent.layout.message_starts if parent else NO_BLOCKS.ends)[:same]
    starts.extend(list(accumulate(steps, initial=starts[-1] if starts else 0))[1:])
    layout = Layout(len(found.roles), *stored.head, starts, stored.gaps)
    beyond_the_end = max((position for position, _ in stored.markers), default=0) >= layout.length
    if beyond_the_end or not layout.tools_end <= layout.system_end <= layout.length:
        raise ValueError("a prompt's parts do not add up")
    settings, suspects = _restore_settings(stored.settings), _restore_settings(stored.suspects)
    tool_names = tuple((position, clean(name)) for position, name in stored.tool_names)
    return Shape(
        stored.wire,
        layout,
        found,
        settings,
        stored.markers,
        stored.implicit,
        tool_names,
        suspects,
        stored.refuses_pings,
        stored.mode_is_fixed,
    )


def _restore_blocks(stored: schema.Prompt, earlier: Blocks) -> Blocks:
    parts: list[range | Block] = []
    position = 0
    for part in stored.blocks:
        if isinstance(part, bytes):
            parts.append(_unpack(part, _pieces_at(earlier, position)))
            position += 1
        elif part[0] < part[1] <= len(earlier.roles):
            parts.append(range(*part))
            position += part[1] - part[0]
        else:
            raise ValueError("a run lies outside the parent")
    return blocks.splice(earlier, parts)
