"""What a report draws of each site: its typical prompts, one conversation, and its hit rate over time."""

from array import array
from collections.abc import Iterator
from itertools import groupby, islice, pairwise
from typing import NamedTuple

from ..engine import tuning
from ..engine.ruler import Ruler
from ..model import blocks
from ..model.causes import COLD_START
from ..model.markers import Lifetime
from .faults import MissSummary
from .samples import Kind, Outline, SiteSamples, Step

MAX_PARTS = 24  # of one prompt. Past that, neighbours are drawn as one.

_PARTS = {
    blocks.TOOL: "tools",
    blocks.SYSTEM: "system prompt",
    blocks.USER: "user",
    blocks.ASSISTANT: "model",
    blocks.TOOL_RESULT: "tool result",
}
HEAD_PARTS = _PARTS[blocks.TOOL], _PARTS[blocks.SYSTEM]


class Part(NamedTuple):
    """A block of a prompt, or a run of them."""

    name: str
    blocks: int
    end: int
    """The tokens through it: estimated from bytes, between the points that the provider counted."""


class Mark(NamedTuple):
    token: int
    lifetime: Lifetime


class Prompt(NamedTuple):
    """One real call. In order, its tokens were read, then written, then fresh. A count that is not known is `None`."""

    time: float
    model: str
    calls: int
    """How many of the site's calls had the same first cause, or like it had no miss."""
    cause: str | None
    input_tokens: int | None
    read_tokens: int | None
    write_tokens: int | None
    fresh_tokens: int | None
    parts: tuple[Part, ...]
    markers: tuple[Mark, ...]
    broke_at: int | None
    """The token from which repeated content was not read."""


class Call(NamedTuple):
    """A figure that is not known is `None`."""

    time: float
    input_tokens: int | None
    read_tokens: int | None
    write_tokens: int | None
    fresh_tokens: int | None
    spent_usd: float | None
    cause: str | None


class Picture(NamedTuple):
    site: str
    prompts: tuple[Prompt, ...]
    """A call with the site's costliest cause, and one that was read with no miss, where there are such."""
    conversation: tuple[Call, ...]
    """The first calls of one conversation. It is empty if none was seen."""
    hit_rates: tuple[tuple[int, float], ...]
    """Each is an index in the report's `periods`, with the hit rate of the site's measured calls then."""


def _ruler(outline: Outline) -> Ruler:
    ends, usage, length = outline.ends, outline.usage, len(outline.roles)
    sizes = blocks.Blocks(array("Q", [0]) * length, ends, outline.roles, outline.kinds, b"", ())
    density = 1 / tuning.USUAL_BYTES_PER_TOKEN
    points = [(length, usage.input or round(density * ends[-1]))]
    marked = [position + 1 for position, _ in outline.markers if position < length]
    if not (outline.is_measured and marked):
        return Ruler(sizes, points, density, {})
    read = usage.read or 0
    if usage.write:
        points.append((max(marked), read + usage.write))
    if read:  # A cache that takes markers reads whole blocks.
        rough = Ruler(sizes, points, density, {})
        candidates = range(1, max(marked) + 1) if usage.write else marked
        points.append((min(candidates, key=lambda count: abs(rough.tokens(count) - read)), read))
    return Ruler(sizes, points, density, {})


def _names(outline: Outline) -> Iterator[str]:
    for role, kind in zip(outline.roles, outline.kinds, strict=True):
        if kind == blocks.HELD:
            yield "held by the provider"
        else:
            yield "image or file" if kind == blocks.MEDIA and role != blocks.TOOL else _PARTS.get(role, "message")


def _parts(outline: Outline, ruler: Ruler) -> tuple[Part, ...]:
    """Tools are one part. The messages of a long conversation are one too, between its first and its latest."""
    names, counts = list(_names(outline)), [0]
    for name, run in groupby(names):
        length = len(list(run))
        is_whole = name == "tools" or length > MAX_PARTS // 4
        counts += [counts[-1] + length] if is_whole else range(counts[-1] + 1, counts[-1] + length + 1)
    if len(counts) > MAX_PARTS + 1:
        head = sum(outline.roles[count - 1] in (blocks.TOOL, blocks.SYSTEM) for count in counts[1 : MAX_PARTS // 2])
        counts = counts[: head + 1] + counts[-MAX_PARTS // 4 :]
    return tuple(
        Part(names[start] if len(set(names[start:stop])) == 1 else "messages", stop - start, ruler.tokens(stop))
        for start, stop in pairwise(counts)
    )


def _broke_at(outline: Outline, ruler: Ruler) -> int | None:
    """The earliest change, where the requests show one. Otherwise it is where the reads ended."""
    if outline.miss is None or outline.miss.cause == COLD_START:
        return None
    changes = []
    for fault in outline.miss.faults:
        position, offset = fault.culprit.position, fault.culprit.offset or 0
        if position is not None and position < len(outline.roles) and fault.culprit.new_size:
            share = min(offset / fault.culprit.new_size, 1)
            changes.append(ruler.tokens(position) + round(share * ruler.between(position, position + 1)))
    return min(changes, default=outline.usage.read if outline.is_measured else None)


def _prompt(cause: str | None, kind: Kind) -> Prompt:
    outline, ruler = kind.typical, _ruler(kind.typical)
    usage, markers = outline.usage, dict(outline.markers)
    read, write = (usage.read, usage.write) if outline.is_measured else (None, None)
    return Prompt(
        outline.time, outline.model, kind.calls, cause, usage.input, read, write, outline.fresh, _parts(outline, ruler),
        tuple(Mark(ruler.tokens(at + 1), markers[at]) for at in sorted(markers) if at < len(outline.roles)),
        _broke_at(outline, ruler),
    )  # fmt: skip


def _prompts(samples: SiteSamples, causes: list[str]) -> tuple[Prompt, ...]:
    """`causes` are the site's ranked ones, the costliest first."""
    best = {cause: kind for (cause, _), kind in sorted(samples.kinds.items(), key=lambda each: each[1].calls)}
    shown: list[str | None] = [*islice(filter(best.__contains__, causes), 1)]
    if None in best and (not shown or best[None].typical.usage.read):
        shown.append(None)
    if not shown and best:
        shown.append(max(best, key=lambda cause: best[cause].calls))
    return tuple(_prompt(cause, best[cause]) for cause in shown)


def _conversation(samples: SiteSamples, causes: list[str]) -> tuple[Call, ...]:
    """One that shows the site's faults, or else the longest."""

    def interest(steps: list[Step]) -> tuple[int, int, float]:
        return sum(step[-1] in causes for step in steps), len(steps), steps[0][1]

    found = [steps for steps in samples.conversations.values() if len(steps) > 1]
    return tuple(Call(*step[1:]) for step in max(found, key=interest)) if found else ()


def pictures(
    samples: dict[str, SiteSamples], trends: dict[str, tuple[tuple[int, float], ...]], misses: tuple[MissSummary, ...]
) -> tuple[Picture, ...]:
    found = []
    for site in sorted({*samples, *trends}):
        own = samples.get(site) or SiteSamples({}, {})
        causes = [miss.cause for miss in misses if miss.site == site and miss.is_ranked]
        found.append(Picture(site, _prompts(own, causes), _conversation(own, causes), trends.get(site, ())))
    return tuple(found)
