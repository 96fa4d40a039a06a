"""Finding usage in raw server-sent events, for bodies that no SDK decodes."""

import re
from collections.abc import Iterator
from typing import Any

import orjson

_WORTH_DECODING = re.compile(rb'"(?:usage|usageMetadata|total_usage|error)"\s*:\s*\{|"type"\s*:\s*"error"')
_MAX_LINE = 16 * 1024 * 1024


class UsageScanner:
    """Decodes the first event, for its id, and those that carry usage or an error. The rest is only searched."""

    def __init__(self) -> None:
        self._pending = bytearray()
        self._first = True

    def feed(self, chunk: bytes) -> Iterator[Any]:
        end = max(chunk.rfind(b"\n"), chunk.rfind(b"\r")) + 1
        if not end:
            if len(self._pending) < _MAX_LINE:
                self._pending += chunk
            return
        lines = bytes(self._pending) + chunk[:end] if self._pending else chunk[:end]
        self._pending[:] = chunk[end:]
        if not (self._first or _WORTH_DECODING.search(lines)):
            return
        for line in lines.splitlines():
            if line.startswith(b"data:") and (self._first or _WORTH_DECODING.search(line)):
                self._first = False
                try:
                    yield orjson.loads(line[5:])
                except orjson.JSONDecodeError:
                    continue
