"""Cases from the miss benchmark that the other tests do not cover."""

import pytest

from benchmarks.pairs.cases import draw, slots
from benchmarks.pairs.judge import judge

CASES = {
    "bedrock-counts-each-tool-block-in-its-lookback": "4/previous-turn-out-of-reach/3",
    "passages-in-the-system-prompt-behind-large-tools": "3/passages-last/1",
}


@pytest.mark.parametrize("name", CASES.values(), ids=CASES)
def test_the_planted_causes_are_named_and_no_others(name):
    (slot,) = (slot for slot in slots([int(name.partition("/")[0])]) if slot.id == name)
    verdict = judge(draw(slot))
    assert (list(verdict.unnamed), list(verdict.unplanted)) == ([], [])
