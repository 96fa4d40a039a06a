"""The tokens of a prefix that no count ends at, from the differences between the calls that share it.

Its share of a call's bytes would be a poor guide: instructions in prose have far fewer tokens to the byte than the
documents that follow them may have. So each call's input is taken to be the prefix, plus a rate for each byte of
text after it, for each byte of JSON and for each block. The four are fitted by recursive least squares.
"""

from operator import mul

from ...engine import tuning
from ...model.blocks import TEXT, Blocks

_DOUBT = 0.2  # of the first call's tokens per byte, as a guide to any one part of it. By judgement.
_DOUBT_PER_BLOCK = 8  # tokens, which covers the framing that providers add
_NOISE = 0.01  # of the tokens after the prefix. At 0.05, the simulator's worst error is four times as large.
_NOISE_TOKENS = 2
_ENOUGH_CALLS, _MOST_BLOCKS_AFTER = 200, 64  # Past either, a call hardly moves the fit and still takes time.


class SharedPrefix:
    def __init__(self, blocks: Blocks, length: int, input_tokens: int) -> None:
        """It has the first `length` of these blocks."""
        self._length, self._calls = length, 0
        self._density = density = input_tokens / blocks.ends[-1]
        self._by_bytes = density * blocks.bytes_before(length)
        self._fit = [self._by_bytes, density, density, 0.0]
        doubts = [_DOUBT * self._by_bytes, _DOUBT * density, _DOUBT * density, _DOUBT_PER_BLOCK]
        self._covariance = [[doubt**2 * (row == column) for column in range(4)] for row, doubt in enumerate(doubts)]

    @property
    def tokens(self) -> int:
        """A few unlike calls can mislead the fit, so it stays near what the bytes suggest."""
        furthest = 1 + 2 * tuning.WORST_ESTIMATE_ERROR
        return round(min(max(self._fit[0], self._by_bytes / furthest), self._by_bytes * furthest))

    def learn(self, blocks: Blocks, input_tokens: int) -> None:
        after = range(self._length, len(blocks.kinds))
        if self._calls >= _ENOUGH_CALLS or len(after) > _MOST_BLOCKS_AFTER:
            return
        self._calls += 1
        size = blocks.ends[-1] - blocks.bytes_before(self._length)
        text = sum(blocks.size(position) for position in after if blocks.kinds[position] == TEXT)
        amounts = 1, text, size - text, len(after)
        spread = [sum(map(mul, row, amounts)) for row in self._covariance]
        variance = sum(map(mul, spread, amounts)) + (_NOISE * self._density * size + _NOISE_TOKENS) ** 2
        surprise = input_tokens - sum(map(mul, self._fit, amounts))
        for row, its_spread in enumerate(spread):
            gain = its_spread / variance
            self._fit[row] += gain * surprise
            self._covariance[row] = [old - gain * each for old, each in zip(self._covariance[row], spread, strict=True)]
