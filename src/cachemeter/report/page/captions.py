"""The words that go with a site's pictures."""

from collections import Counter
from collections.abc import Sequence

from ...model import causes
from .. import words
from ..pictures import Call, Prompt
from ..samples import MAX_STEPS
from ..words import counted, dollars

# With these causes a prompt is as it was before, so there is no place at which it broke.
_UNCHANGED = (
    *(causes.NOT_MARKED, causes.BELOW_MINIMUM, causes.EXPIRED, causes.LOOKBACK_EXCEEDED, causes.CONCURRENT_WRITE),
    *(causes.MARKERS_DROPPED, causes.MODEL_CHANGED, causes.ACCOUNT_CHANGED, causes.UNEXPLAINED),
)


def is_miss(cause: str | None) -> bool:
    return cause not in (None, causes.COLD_START)


def about_prompt(prompt: Prompt) -> str:
    if is_miss(prompt.cause):
        kind = f"whose main fault is {prompt.cause}"
    else:
        kind = "that found nothing cached yet" if prompt.cause else "in which no miss was found"
    return f"{'The one call' if prompt.calls == 1 else f'One of {prompt.calls:,} calls'} {kind}."


def about_break(prompt: Prompt) -> str:
    return "not read from here on" if prompt.cause in _UNCHANGED else "it broke here"


def about_conversation(calls: Sequence[Call]) -> str:
    costs = [call.spent_usd for call in calls if call.spent_usd is not None]
    cost = f", {dollars(sum(costs))} of input" if len(costs) == len(calls) else ""
    found = Counter(call.cause for call in calls if is_miss(call.cause))
    misses = ", ".join(f"{cause} on {counted(count)}" for cause, count in found.most_common())
    return (
        f"{'Its first ' if len(calls) == MAX_STEPS else ''}{counted(len(calls))} in "
        f"{words.duration(calls[-1].time - calls[0].time)}{cost}. A bar is one call's input. "
        + (f"A cross is a miss: {misses}." if misses else "No miss was found.")
    )
