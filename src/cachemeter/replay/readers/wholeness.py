"""Whether a logged prompt can be all that was sent. Masking can leave no mark, but the counts show it."""

from ...model import blocks
from ...model.shape import Shape
from ...wires.prompt import MEDIA_SIZE
from .mention import Mention

# What a provider adds to a prompt, in tokens. Anthropic's instructions for tools come to 600 in real recordings.
_ADDED, _ADDED_WITH_TOOLS = 100, 1_000
_OF_ANY_SIZE = frozenset({blocks.MEDIA, blocks.HELD, blocks.THINKING, blocks.OTHER})
_LEAVES_OUT_TOOLS = "com.anthropic.sdk"  # It says so itself when it cuts a prompt.


def is_too_short(shape: Shape, call: Mention) -> bool:
    """No text has more tokens than bytes."""
    tokens, its_blocks = call.answer.usage and call.answer.usage.input, shape.blocks
    if not tokens or tokens <= its_blocks.ends[-1] + (_ADDED_WITH_TOOLS if shape.layout.tools_end else _ADDED):
        return False
    if call.answer.several_passes or call.source.startswith(_LEAVES_OUT_TOOLS):
        return False
    has_encoded_data = MEDIA_SIZE + blocks.FRAMING_BYTES in map(its_blocks.size, range(shape.layout.length))
    return _OF_ANY_SIZE.isdisjoint(its_blocks.kinds) and not has_encoded_data
