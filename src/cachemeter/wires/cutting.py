"""Cutting a block's text into pieces.

Whether a piece ends after a line depends on that line alone, so an edit changes only the pieces that it touches,
and the same text gives the same pieces wherever it stands. Stored records hold these pieces: a change to the
cutting is a change to the record format.
"""

import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator
from itertools import accumulate, islice, pairwise
from operator import sub
from typing import NamedTuple
from zlib import crc32

from xxhash import xxh3_64_intdigest, xxh3_128_intdigest

from ..bounded import BoundedDict
from ..model.blocks import SYSTEM, TOOL, USER
from ..model.pieces import MOST_LINES, NO_STAMP, PACKED, TIMESTAMP, UUID


class _Grain(NamedTuple):
    """The mean size of a piece in characters. Texts of different lengths share pieces only where it is the same."""

    in_a_short_text: int
    usual: int
    most_pieces: int
    """A text that would have more gets coarser ones."""


# A system prompt and a question repeat in part, with more or less new text, so their grain holds over a wide range.
# The model's turns and tools' results are only ever edited, and each one adds to what is stored.
_GRAINS = {SYSTEM: _Grain(16, 64, 2048), USER: _Grain(32, 256, 1024), TOOL: _Grain(64, 64, 32)}
_OTHER_GRAIN = _Grain(32, 32, 32)
_SHORT_TEXT = 1024  # characters, which is below every model's minimum
_COARSER = 4
_OVERSIZED = 12  # times the mean size, which varied text reaches in fewer than one piece in 100,000
_MOST_STAMPS = 16  # a text with more is a log or a table, and only those at its two ends are cut out
_END_OF_A_LOG = 2_000  # characters, which hold a closing clock and the instructions after it

# A long line is cut at the first of these, and what is still long at the next.
_CLAUSE_ENDS = ("\\n", ". ", "。", '",', ", ")
_WORD_END = "e "  # about one word in six
_LONGEST_UNCUT_CLAUSE = 128  # pieces of a word or two would be easy to guess

_MAY_BE_A_STAMP = re.compile(r"[0-9-](?::[0-9]{2}|[0-9]{3}[-/][0-9]|[0-9A-Fa-f]{4}(?:-|[0-9A-Fa-f]{5,}))")
_STAMP = re.compile(
    r"(?P<uuid>(?<![0-9a-f])[0-9a-f]{8}(?:-?[0-9a-f]{4}){3}-?[0-9a-f]{12}(?![0-9a-f]))"
    r"|\d{4}[-/]\d\d[-/]\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d+)?)?)?|\d\d?:\d\d(?::\d\d(?:\.\d+)?)?"
    r"|\b1\d{9}(?:\d{3}|\.\d+)?\b",
    re.IGNORECASE | re.ASCII,
)
_LONGEST_STAMP = 48
_MOST_STRETCHES = 64  # a few for each site that has a clock, and 1.5 MB at the very most
_already_cut: BoundedDict[tuple[int, int, int, bool], bytes] = BoundedDict(_MOST_STRETCHES)


def whole(text: str) -> bytes:
    """One piece, for content that has no lines."""
    return _piece(text)


def cut(text: str, role: int) -> bytes:
    """The text's pieces, packed. In a head, each timestamp and UUID is a piece of its own."""
    try:
        return _cut(text, role)
    except UnicodeEncodeError:  # half a surrogate pair, which becomes one question mark
        return _cut(text.encode(errors="replace").decode(), role)


def _cut(text: str, role: int) -> bytes:
    grain = _GRAINS.get(role, _OTHER_GRAIN)
    size, most = grain.in_a_short_text if len(text) <= _SHORT_TEXT else grain.usual, grain.most_pieces
    while len(text) > size * most:
        size *= _COARSER
    by_line = role == SYSTEM and text.count("\n") < most  # so that a miss can name the very line
    stamps = _stamps(text) if role in (SYSTEM, TOOL) else ()
    if not stamps:
        return _plain_pieces(text, size, most, by_line)
    pieces, start = b"", 0
    for stamp in stamps:
        pieces += _between_stamps(text[start : stamp.start()], size, most - len(pieces) // PACKED.size, by_line)
        pieces += _piece(stamp[0], UUID if stamp["uuid"] else TIMESTAMP)
        start = stamp.end()
    return pieces + _between_stamps(text[start:], size, most - len(pieces) // PACKED.size, by_line)


def _between_stamps(text: str, size: int, most: int, by_line: bool) -> bytes:
    """A head with a clock in it is new on every call, while the text around the clock is not."""
    if len(text) <= _SHORT_TEXT:
        return _plain_pieces(text, size, most, by_line)
    key = xxh3_128_intdigest(text.encode()), size, most, by_line
    if (pieces := _already_cut.get(key)) is None:
        pieces = _already_cut[key] = _plain_pieces(text, size, most, by_line)
    return pieces


def _piece(text: str, stamp: int = NO_STAMP) -> bytes:
    fingerprint, lines = xxh3_64_intdigest(text.encode()) >> 32, text.count("\n")
    return PACKED.pack(fingerprint, len(text), lines if lines < MOST_LINES else MOST_LINES, stamp)


def _plain_pieces(text: str, size: int, most: int, by_line: bool) -> bytes:
    if len(text) <= size and not (by_line and "\n" in text):
        return _piece(text) if text else b""
    lines = text.splitlines(keepends=True)
    if max(map(len, lines)) > 2 * size:
        lines = _cut_long(lines, size, [ending for ending in _CLAUSE_ENDS if ending[0] in text])
    # A line ends a piece with a chance in proportion to its length, which gives pieces of about `size`.
    lengths = list(map(len, lines[:-1]))
    draws = map(crc32, map(str.encode, lines))
    ends = [0] + [
        end
        for end, length, draw in zip(accumulate(lengths), lengths, draws, strict=False)
        if draw % size < length or (by_line and text[end - 1] == "\n" != text[end])
    ]
    if len(text) > _SHORT_TEXT and max(map(sub, [*ends[1:], len(text)], ends)) > _OVERSIZED * size:
        ends = _with_oversized_cut(ends, lines, size)
    return b"".join([_piece(text[start:end]) for start, end in pairwise([*ends[: max(most, 1)], len(text)])])


def _with_oversized_cut(ends: list[int], lines: list[str], size: int) -> list[int]:
    """Where a few lines come again and again, none may end a piece. One of the commonest then does."""
    starts = [0, *accumulate(map(len, lines))]
    more = []
    for start, stop in pairwise([*ends, starts[-1]]):
        more.append(start)
        if stop - start > _OVERSIZED * size:
            first, last = bisect_left(starts, start), bisect_left(starts, stop)
            counts = Counter(lines[first:last])
            often = max(counts.values()) / 2
            chosen = min(line for line, count in counts.items() if count > often)
            for at in range(first, last):
                if lines[at] == chosen and starts[at] - more[-1] >= size:
                    more.append(starts[at])
    return more


def _cut_long(lines: list[str], size: int, endings: list[str]) -> list[str]:
    """Only their lengths stay those of the text, since the last character of a clause becomes a line break."""
    for ending in endings:
        lines = _cut_after(ending, lines, 2 * size)
        if max(map(len, lines)) <= 2 * size:
            return lines
    longest = max(2 * size, _LONGEST_UNCUT_CLAUSE)
    if max(map(len, lines)) <= longest:
        return lines
    lines = _cut_after(" ", _cut_after(_WORD_END, lines, longest), _COARSER * longest)
    return [line[start : start + longest] for line in lines for start in range(0, len(line), longest)]


def _cut_after(ending: str, lines: list[str], longest: int) -> list[str]:
    parts, broken = [], ending[:-1] + "\n"
    for line in lines:
        if len(line) > longest:
            parts += line.replace(ending, broken).splitlines(keepends=True)
        else:
            parts.append(line)
    return parts


def _stamps(text: str) -> list[re.Match[str]]:
    found = list(islice(_find_stamps(text, 0), _MOST_STAMPS + 1))
    if len(found) <= _MOST_STAMPS:
        return found
    found += _find_stamps(text, max(found[-1].end(), len(text) - _END_OF_A_LOG))
    return found[: _MOST_STAMPS // 2] + found[-_MOST_STAMPS // 2 :]


def _find_stamps(text: str, position: int) -> Iterator[re.Match[str]]:
    """The full pattern is slow, so it is tried only around a hint."""
    while hint := _MAY_BE_A_STAMP.search(text, position):
        stamp = _STAMP.search(text, max(hint.start() - _LONGEST_STAMP, position), hint.end() + _LONGEST_STAMP)
        if stamp and stamp.start() < hint.end():
            yield stamp
            position = stamp.end()
        else:
            position = hint.end()
