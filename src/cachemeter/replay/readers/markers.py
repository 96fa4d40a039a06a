"""Where a call's markers stood, for a log that drops them. The counts show how much of the prompt was cached."""

from msgspec.structs import replace

from ...engine import tuning
from ...model.markers import Lifetime
from ...model.shape import Shape
from ...model.usage import Usage

# Text is seldom denser than this. A prompt that seems to be has parts that the log leaves out, such as its tools.
_MOST_TOKENS_PER_BYTE = 0.5
_CLOSING_TOKENS = 3  # Anthropic counts two to four after the last block, which no marker can cover.


def with_markers_from_counts(shape: Shape, usage: Usage) -> Shape:
    """One marker where the read ends and one where the write ends, unless the log shows one as far on."""
    read, cached = usage.read or 0, (usage.read or 0) + (usage.write or 0)
    if not (cached and usage.input):
        return shape
    lifetime: Lifetime = "long" if usage.write_long and not usage.write_short else "short"
    ends = sorted({_block_ending_at(shape, tokens, usage.input) for tokens in (read, cached) if tokens})
    if shape.markers and max(shape.markers)[0] >= ends[-1]:
        return shape
    shown = dict(shape.markers)
    return replace(shape, markers=(*shape.markers, *((end, lifetime) for end in ends if end not in shown)))


def _block_ending_at(shape: Shape, tokens: int, input_tokens: int) -> int:
    """It measures from the end, since what a log leaves out is at the start."""
    ends = shape.blocks.ends
    density = input_tokens / ends[-1]
    if density > _MOST_TOKENS_PER_BYTE:
        density = 1 / tuning.USUAL_BYTES_PER_TOKEN
    after = input_tokens - tokens - _CLOSING_TOKENS
    return min(range(len(ends)), key=lambda at: abs((ends[-1] - ends[at]) * density - after))
