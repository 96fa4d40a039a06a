"""How one site's typical prompt differs between two sides."""

from collections.abc import Iterator
from typing import NamedTuple, get_args

from ...engine.edits import compare_pieces
from ...model import blocks
from ...model.blocks import Block
from ...model.markers import Field
from .outline import Outline, OutlinedBlock, Prints


class PromptChange(NamedTuple):
    path: str
    """A block's place in the request, such as `system[0]`. Else `tools`, `system`, `markers`, `model` or a setting."""
    change: str
    """`added`, `removed`, `edited`, `reordered`, `now-varies` or `now-steady`."""
    detail: str = ""


class _Entry(NamedTuple):
    outlined: OutlinedBlock
    block: Block | None
    """Only where both sides are under one key."""

    @property
    def identity(self) -> object:
        return self.block.fingerprint if self.block else (self.outlined.size, self.outlined.lines)


def _entries(outline: Outline, prints: Prints | None, segment: Field) -> list[_Entry]:
    return [
        _Entry(outlined, prints.blocks[at] if prints else None)
        for at, outlined in enumerate(outline.blocks)
        if outlined.segment == segment
    ]


def _size(old: OutlinedBlock | None, new: OutlinedBlock) -> str:
    if new.size is None:
        return ""
    return f"{old.size:,} to {new.size:,} bytes" if old and old.size not in (None, new.size) else f"{new.size:,} bytes"


def _detail(line: int | None, stamp: str | None, size: str) -> str:
    where = "" if line is None else f"a {stamp} in line {line:,}" if stamp else f"from line {line:,}"
    return ", ".join(filter(None, (where, size)))


def _of_pair(old: _Entry, new: _Entry) -> PromptChange | None:
    before, after = old.outlined, new.outlined
    size = _size(before, after)
    if after.varies and not before.varies:
        return PromptChange(after.path, "now-varies", _detail(after.varying_line, after.stamp, size))
    if before.varies and not after.varies:
        return PromptChange(after.path, "now-steady", size)
    if before.size_range and after.size_range:  # Both vary, so only a size outside the other's range shows an edit.
        (_, smaller_ends), (larger_starts, _) = sorted((before.size_range, after.size_range))
        return PromptChange(after.path, "edited", size) if smaller_ends < larger_starts else None
    if old.block and new.block and new.block.kind == blocks.TEXT:
        edit = compare_pieces(old.block.pieces, new.block.pieces)
        return PromptChange(after.path, "edited", _detail(edit.line, edit.stamp, size))
    return PromptChange(after.path, "edited", size)


def _take_out_same(old: list[_Entry], new: list[_Entry]) -> list[int]:
    """Removes the steady blocks that both have. Returns their old places, in their new order."""
    waiting = {at: entry for at, entry in enumerate(old) if not entry.outlined.varies}
    places = []
    for entry in [each for each in new if not each.outlined.varies]:
        same = [at for at, each in waiting.items() if each.identity == entry.identity]
        if same:
            places.append(same[0])
            old.remove(waiting.pop(same[0]))
            new.remove(entry)
    return places


def _take_out_pairs(old: list[_Entry], new: list[_Entry]) -> Iterator[tuple[_Entry, _Entry]]:
    """Which block became which: in order if there are as many of each, and otherwise by the nearest size."""
    while old and new:
        pair = old[0], new[0]
        if len(old) != len(new):
            pairs = ((one, other) for one in old for other in new)
            pair = min(pairs, key=lambda each: abs((each[0].outlined.size or 0) - (each[1].outlined.size or 0)))
        old.remove(pair[0])
        new.remove(pair[1])
        yield pair


def _of_segment(segment: Field, old: list[_Entry], new: list[_Entry], *, has_order: bool) -> Iterator[PromptChange]:
    is_conversation = segment == "messages"
    old_varies, new_varies = (is_conversation or any(each.outlined.varies for each in side) for side in (old, new))
    places = _take_out_same(old, new)
    if has_order and places != sorted(places):
        yield PromptChange(segment, "reordered")
    for before, after in _take_out_pairs(old, new):
        is_chatter = is_conversation and before.outlined.varies and after.outlined.varies
        if not is_chatter and (change := _of_pair(before, after)):
            yield change
    # Where blocks come and go on both sides, one more or less of them is chance.
    for change_name, left, other_varies in ("removed", old, new_varies), ("added", new, old_varies):
        for each in (entry.outlined for entry in left if not (entry.outlined.varies and other_varies)):
            varies = "it varies" if each.varies else ""
            detail = _detail(each.varying_line, each.stamp, ", ".join(filter(None, (varies, _size(None, each)))))
            yield PromptChange(each.path, change_name, detail)


def _of_settings(old: Outline, new: Outline, prints: tuple[Prints, Prints] | None) -> Iterator[PromptChange]:
    for name in sorted({*old.settings, *new.settings}):
        if name not in old.settings or name not in new.settings:
            yield PromptChange(name, "added" if name in new.settings else "removed", "a setting")
        elif prints and (before := prints[0].settings.get(name)) != (after := prints[1].settings.get(name)):
            change = "now-varies" if after is None else "now-steady" if before is None else "edited"
            yield PromptChange(name, change, "a setting")


def prompt_changes(old: Outline, new: Outline, prints: tuple[Prints, Prints] | None) -> Iterator[PromptChange]:
    """Without `prints`, blocks of one size and as many lines pass for the same."""
    old_prints, new_prints = prints or (None, None)
    if old.order_varies != new.order_varies:
        yield PromptChange("order", "now-varies" if new.order_varies else "now-steady", "of the tools or system blocks")
    for segment in get_args(Field):
        entries = _entries(old, old_prints, segment), _entries(new, new_prints, segment)
        yield from _of_segment(segment, *entries, has_order=not (old.order_varies or new.order_varies))
    yield from _of_settings(old, new, prints)
    if old.markers != new.markers:
        before, after = (", ".join(each.markers) or "none" for each in (old, new))
        yield PromptChange("markers", "edited", f"{before} to {after}")
