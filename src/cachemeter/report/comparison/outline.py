"""A site's typical prompt: the blocks that it opens with, and which of them are the same from call to call."""

import random
from collections import Counter
from dataclasses import dataclass
from statistics import mode
from typing import NamedTuple

from ...engine.edits import compare_pieces
from ...model import blocks
from ...model.blocks import Block
from ...model.markers import Field
from ...model.pieces import unpack
from ...model.record import Request
from ...model.shape import Setting, Shape

_SAMPLES = 64  # A block that half of the calls lack then looks steady less than once in a billion.
_STEADY_SHARE = 0.9  # It leaves room for the odd call, such as a title or a summary that the same function asks for.
_MESSAGE_BLOCKS = 4  # A template or a shared document stands at the start of the messages.
_TEMPLATE_BYTES = 1024  # A shorter message that repeats is a test's question, or a greeting.


@dataclass(frozen=True)
class OutlinedBlock:
    path: str
    segment: Field
    size: int | None
    """In bytes. `None` for an image or a file."""
    lines: int
    varies: bool = False
    size_range: tuple[int, int] | None = None
    varying_line: int | None = None
    stamp: str | None = None
    """These three are of a block that varies."""


@dataclass(frozen=True)
class Outline:
    """It holds nothing by which a guess at the prompt's text could be tested, beyond each block's size."""

    blocks: tuple[OutlinedBlock, ...]
    order_varies: bool
    settings: tuple[str, ...]
    markers: tuple[str, ...]


class Prints(NamedTuple):
    """An outline's fingerprints. They mean something only beside others of the same key, and are never stored."""

    key: str
    blocks: tuple[Block, ...]
    settings: dict[str, int]
    """Of the settings that are steady."""


class _Sample(NamedTuple):
    key: str
    blocks: tuple[Block, ...]
    places: tuple[tuple[str, Field], ...]
    settings: tuple[Setting, ...]
    markers: tuple[str, ...]

    @staticmethod
    def of(shape: Shape, key: str) -> "_Sample":
        layout = shape.layout
        opening = range(min(layout.length, layout.system_end + _MESSAGE_BLOCKS))
        kept = [at for at in opening if at < layout.system_end or shape.blocks.size(at) >= _TEMPLATE_BYTES]
        markers = (
            f"{shape.path(at) if at < layout.system_end else 'messages'} ({lifetime})" for at, lifetime in shape.markers
        )
        places = tuple((shape.path(at), layout.segment(at)) for at in kept)
        return _Sample(key, tuple(map(shape.blocks.block, kept)), places, shape.settings, tuple(dict.fromkeys(markers)))


class PromptSampler:
    """A fair sample of one site's prompts. The same calls give the same sample."""

    def __init__(self) -> None:
        self._samples: list[_Sample] = []
        self._seen, self._random = 0, random.Random(0)

    def add(self, request: Request) -> None:
        if request.shape is None:
            return
        self._seen += 1
        slot = self._seen - 1 if self._seen <= _SAMPLES else self._random.randrange(self._seen)
        if slot < _SAMPLES:
            self._samples[slot : slot + 1] = [_Sample.of(request.shape, request.worker.key)]

    def outline(self) -> tuple[Outline, Prints] | None:
        if not self._samples:
            return None
        key = mode(sample.key for sample in self._samples)
        samples = [sample for sample in self._samples if sample.key == key]
        enough = _STEADY_SHARE * len(samples)
        seen = Counter(each for sample in samples for each in {block.fingerprint for block in sample.blocks})
        steady = {fingerprint for fingerprint, count in seen.items() if count >= enough}
        orders = [tuple(b.fingerprint for b in sample.blocks if b.fingerprint in steady) for sample in samples]
        whole_orders = Counter(order for order in orders if len(set(order)) == len(steady)) or Counter(orders)
        ((order, in_order),) = whole_orders.most_common(1)
        likely = [sample for sample, own in zip(samples, orders, strict=True) if own == order]
        places = mode(sample.places for sample in likely)
        typical = next(sample for sample in likely if sample.places == places)
        outlined = tuple(
            _outlined(block, place, [] if block.fingerprint in steady else _others_at(place, samples))
            for block, place in zip(typical.blocks, places, strict=True)
        )
        settings = Counter(setting for sample in samples for setting in sample.settings)
        outline = Outline(
            outlined,
            in_order < _STEADY_SHARE * whole_orders.total(),
            mode(tuple(sorted(setting.name for setting in sample.settings)) for sample in samples),
            mode(sample.markers for sample in reversed(samples)),
        )
        steady_settings = {each.name: each.fingerprint for each, count in settings.items() if count >= enough}
        return outline, Prints(key, typical.blocks, steady_settings)


def _others_at(place: tuple[str, Field], samples: list[_Sample]) -> list[Block]:
    return [sample.blocks[sample.places.index(place)] for sample in samples if place in sample.places]


def _outlined(block: Block, place: tuple[str, Field], variants: list[Block]) -> OutlinedBlock:
    """`variants` is empty for a steady block."""
    size = None if block.kind in (blocks.MEDIA, blocks.HELD) else block.size - blocks.FRAMING_BYTES
    lines = 1 + sum(unpack(block.pieces).line_breaks)
    if not variants:
        return OutlinedBlock(*place, size, lines)
    sizes = [each.size - blocks.FRAMING_BYTES for each in variants]
    other = next((each for each in variants if each.pieces != block.pieces), None)
    edit = compare_pieces(other.pieces, block.pieces) if other and block.kind == blocks.TEXT else None
    line, stamp = (edit.line, edit.stamp) if edit else (None, None)
    return OutlinedBlock(*place, size, lines, True, (min(sizes), max(sizes)), line, stamp)
