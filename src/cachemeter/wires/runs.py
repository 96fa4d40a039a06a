"""Runs of messages that have been read before.

A conversation sends all its earlier messages again on each call. To serialize and hash a run of them takes a fraction
of the time that reading it block by block does, so what was read is kept under that hash. It holds no text.
"""

from array import array
from collections.abc import Sequence
from typing import Any

import orjson
from msgspec import Struct
from xxhash import xxh3_128_intdigest

from ..bounded import BoundedDict
from ..model.markers import Lifetime
from .prompt import Prompt, ReadMessages

# A longer run costs less for each message, and leaves more of a conversation's last messages to be read one by one.
_LONG_RUN, _SHORT_RUN = 128, 8
_MOST_RUNS = {_LONG_RUN: 128, _SHORT_RUN: 1024}  # Together they come to about 2 MB.


class _Run(Struct, frozen=True):
    """What some messages added to a prompt."""

    roles: list[int]
    fingerprints: "array[int]"
    message_starts: "array[int]"
    labels: list[tuple[int, int]]
    markers: list[tuple[int, Lifetime]]
    has_citations: bool


_runs = {length: BoundedDict[tuple[object, ...], _Run](most) for length, most in _MOST_RUNS.items()}


def add_messages(prompt: Prompt, messages: Sequence[Any], read: ReadMessages) -> None:
    """`read` adds some messages to a prompt. Of that prompt, it may depend only on the length and default lifetime."""
    start = 0
    for length in _LONG_RUN, _SHORT_RUN:
        while start + length < len(messages):
            _add_run(prompt, messages[start : start + length], read)
            start += length
    read(prompt, messages[start:])


def _add_run(prompt: Prompt, messages: Sequence[Any], read: ReadMessages) -> None:
    try:
        content = xxh3_128_intdigest(orjson.dumps(messages))
    except orjson.JSONEncodeError:  # They hold an SDK's objects, or bytes.
        read(prompt, messages)
        return
    prompt.fingerprint_the_rest()
    runs, key = _runs[len(messages)], (read, len(prompt.roles), prompt.default_lifetime, content)
    if run := runs.get(key):
        prompt.put_off_values(len(run.roles), messages, read)
        prompt.roles += run.roles
        prompt.fingerprints += run.fingerprints
        prompt.message_starts += run.message_starts
        prompt.labels += run.labels
        prompt.markers += run.markers
        prompt.has_citations |= run.has_citations
    else:
        runs[key] = _read_run(prompt, messages, read)


def _read_run(prompt: Prompt, messages: Sequence[Any], read: ReadMessages) -> _Run:
    blocks, starts = len(prompt.roles), len(prompt.message_starts)
    labels, markers = len(prompt.labels), len(prompt.markers)
    had_citations, prompt.has_citations = prompt.has_citations, False
    read(prompt, messages)
    prompt.fingerprint_the_rest()
    run = _Run(
        prompt.roles[blocks:],
        prompt.fingerprints[blocks:],
        prompt.message_starts[starts:],
        prompt.labels[labels:],
        prompt.markers[markers:],
        prompt.has_citations,
    )
    prompt.has_citations |= had_citations
    return run
