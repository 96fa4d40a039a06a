"""What changed between a prompt and the earlier one that it was meant to repeat. It needs no usage."""

import re
from bisect import bisect_left
from itertools import compress, count, pairwise
from operator import ne
from typing import NamedTuple

from ..history import History, Seen, Sighting
from ..prompt import ASSISTANT, SYSTEM
from . import causes

_MOSTLY = 0.6
_TELLING_BYTES = 200  # one shorter block can match by chance
_PIECES = 16
_SHORTEST_PIECE = 24
_VOLATILE = (
    ("uuid", re.compile(r"[0-9a-f]{8}(-?[0-9a-f]{4}){3}-?[0-9a-f]{12}", re.IGNORECASE)),
    (
        "timestamp",
        re.compile(r"\d{4}[-/]\d\d[-/]\d\d([T ]\d\d:[\d:.]+)?|\d\d?:\d\d(:[\d.]+)?|\b1\d{9}(\d{3}|\.\d+)?\b"),
    ),
)


class Change(NamedTuple):
    cause: str
    position: int
    earlier: Seen
    last_shared: int
    """The last block of the earlier prompt that this one was meant to repeat."""
    offset: int | None = None
    kind: str | None = None
    path: str = ""
    """Set when the element that changed is one that the new prompt no longer has."""


def find_changes(sighting: Sighting, history: History, candidates: list[Seen]) -> list[Change]:
    """Against each of `candidates` for which there is evidence, the closest earlier prompt first."""
    changes = list(filter(None, (_compare(sighting, earlier, history) for earlier in candidates)))
    if len(changes) > 1:
        present = set(sighting.prompt.digests)

        def closeness(change: Change) -> tuple[int, int, int]:
            earlier = change.earlier
            shared = sum(earlier.size(p) for p, digest in enumerate(earlier.digests) if digest in present)
            return shared, change.position, earlier.number

        changes.sort(key=closeness, reverse=True)
    return changes


def _compare(sighting: Sighting, earlier: Seen, history: History) -> Change | None:
    prompt, seen = sighting.prompt, sighting.seen
    shorter = min(len(prompt.digests), len(earlier.digests))
    at = next(compress(count(), map(ne, prompt.digests, earlier.digests)), shorter)
    same_site = earlier.site == seen.site

    if earlier.model != seen.model or earlier.settings != seen.settings:
        starts = zip((0, seen.tools_end, seen.system_end), seen.settings, earlier.settings, strict=True)
        start = 0 if earlier.model != seen.model else next(start for start, new, old in starts if new != old)
        if at > start:
            if at <= sighting.known or at < seen.system_end or not (same_site or at == len(earlier.digests)):
                return None
            return Change(
                causes.MODEL_CHANGED if earlier.model != seen.model else causes.SETTINGS_CHANGED, start, earlier, at - 1
            )
        if earlier.model != seen.model:
            return None
    if at == shorter:
        return None

    following = _what_follows(sighting, earlier, at)
    in_head = at < max(seen.system_end, earlier.system_end)
    old_sketch, new_sketch = earlier.sketch(at), seen.sketch(at)
    reordered_keys = old_sketch.any_key_order == new_sketch.any_key_order and not isinstance(prompt.values[at], str)
    offset = kind = None
    edited = reordered_keys
    if in_head and not edited:
        old, new = history.head_text(earlier.digests[at]), history.head_text(prompt.digests[at])
        if old is not None and new is not None:
            offset = _common_prefix(old, new)
            kind = _volatile_kind(old, new, offset)
            edited = _mostly_same(old, new, offset, kind)
    elif not edited and ASSISTANT in prompt.roles[at + 1 :]:
        # Messages from one template look alike too, so this counts only once the model has answered it.
        alike = old_sketch.opening == new_sketch.opening or old_sketch.ending == new_sketch.ending
        edited = (
            alike and 0.75 < earlier.size(at) / seen.size(at) < 1.33 and (at == shorter - 1 or bool(following.kept))
        )

    known_variant = sighting.known >= max(seen.system_end, at + 1)
    if known_variant or not same_site:
        # It could be another tenant's prompt, or another agent's view of the conversation.
        if not following.same_conversation or not (same_site or edited):
            return None
    elif not (following.same_conversation or following.outweighs_change or edited):
        carried_over = (
            seen.system_end < earlier.known < at == sighting.known and ASSISTANT in prompt.roles[earlier.known : at]
        )
        if not (carried_over and seen.messages > earlier.messages):
            return None
        return Change(causes.HISTORY_REWRITTEN, at, earlier, at - 1)

    last_shared = following.kept[-1] if following.same_conversation or following.outweighs_change else at
    if edited and prompt.digests[at + 1 : len(earlier.digests)] == earlier.digests[at + 1 :]:
        last_shared = len(earlier.digests) - 1  # however short, all that follows is the same
    if reordered_keys:
        cause = causes.KEY_ORDER
    elif at < max(seen.tools_end, earlier.tools_end):
        same_tools = sorted(prompt.digests[: seen.tools_end]) == sorted(earlier.digests[: earlier.tools_end])
        cause = causes.TOOLS_REORDERED if same_tools else causes.TOOLS_CHANGED
        return Change(cause, at, earlier, last_shared, path=f"tools[{at}]" if at >= seen.tools_end else "")
    elif in_head or prompt.roles[at] == SYSTEM:
        path = f"system[{at - seen.tools_end}]" if seen.messages_start <= at < earlier.messages_start else ""
        return Change(causes.SYSTEM_CHANGED, at, earlier, last_shared, offset, kind, path)
    else:
        cause = causes.HISTORY_TRIMMED if following.resumes_at_once else causes.HISTORY_REWRITTEN
    return Change(cause, at, earlier, last_shared)


class _Following(NamedTuple):
    kept: list[int]
    """The earlier prompt's blocks, from the change on, that the new prompt still has."""
    same_conversation: bool = False
    outweighs_change: bool = False
    resumes_at_once: bool = False
    """The new prompt goes straight on with a later part of the earlier one."""


def _what_follows(sighting: Sighting, earlier: Seen, at: int) -> _Following:
    prompt, old = sighting.prompt, earlier.digests
    rest = prompt.digests[at:]
    present = set(rest)
    kept = list(compress(count(at), map(present.__contains__, old[at:])))
    if not kept:
        return _Following(kept)
    last = kept[-1]
    kept_bytes = sum(map(earlier.size, kept))
    changed_bytes = earlier.ends[last] - (earlier.ends[at - 1] if at else 0) - kept_bytes
    pairs = set(pairwise(rest))
    has_run = any(pair in pairs for pair in pairwise(old[max(at, earlier.system_end) :]))
    mostly_kept = 2 * len(kept) > len(old) - at - 1
    goes_on = last >= earlier.system_end and ASSISTANT in prompt.roles[at + rest.index(old[last]) + 1 :]
    resumes = rest[0] in old[at + 1 :] and old[at] not in rest[:2]
    if resumes and len(rest) > 1 and rest[0] != old[-1]:
        resumes = (rest[0], rest[1]) in pairwise(old[at + 1 :])
    return _Following(
        kept,
        same_conversation=(goes_on and (has_run or mostly_kept)) or (resumes and has_run),
        outweighs_change=kept_bytes >= changed_bytes and (kept_bytes >= _TELLING_BYTES or has_run),
        resumes_at_once=resumes,
    )


def _common_prefix(old: str, new: str) -> int:
    return bisect_left(range(min(len(old), len(new))), True, key=lambda end: not new.startswith(old[: end + 1]))


def _volatile_kind(old: str, new: str, offset: int) -> str | None:
    def covers(pattern: re.Pattern[str], text: str) -> bool:
        matches = pattern.finditer(text, max(offset - 48, 0), offset + 48)
        return any(match.start() <= offset <= match.end() for match in matches)

    return next((kind for kind, pattern in _VOLATILE if covers(pattern, old) and covers(pattern, new)), None)


def _mostly_same(old: str, new: str, offset: int, kind: str | None) -> bool:
    if kind:
        pattern = dict(_VOLATILE)[kind]
        if len(new) < 400 and pattern.sub("", old) == pattern.sub("", new):
            return True
    enough = _MOSTLY * max(len(old), len(new))
    if offset + _common_prefix(old[offset:][::-1], new[offset:][::-1]) >= enough:
        return True
    step = max(len(new) // _PIECES, _SHORTEST_PIECE)  # several edits, far apart
    return sum(step for start in range(0, len(new) - step + 1, step) if new[start : start + step] in old) >= enough
