"""The JSON objects in a file, one at a time, each with its line: JSON lines, arrays, or either of them pretty-printed.

The standard library's decoder reads each object. This only steps over what stands between them, so that a file of
any size takes the memory of its largest entry, and damage costs only the entry that it is in.
"""

import codecs
import io
import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import orjson

from ...model import reasons

MOST_CHARACTERS = 128 * 1024 * 1024  # of one entry: twice the largest prompt that we read
MOST_DEPTH = 1_000  # Both decoders stop near here by themselves.
_CHUNK = 1024 * 1024
_LOOKAHEAD = 1024  # more than any of the patterns below matches, so that none misses for want of text
_LONGEST_TOKEN = 16  # An error this near the end of what has been read may be only a number or an escape cut in two.

# CloudWatch's export to S3 puts a time before each entry.
_TIME = r"\d{4}-\d\d-\d\dT[\d:.]+Z "
_BETWEEN = re.compile(rf"[\s,\[\]\ufeff\x00\x1a\x1e]*(?:{_TIME})?")
_ENVELOPE = re.compile(r'\{\s*"(?:data|events|requests|resourceSpans|resourceLogs|batches)"\s*:\s*\[')
_NEXT_UNINDENTED = re.compile(rf"\n(?=(?:{_TIME})?[\[{{])")
_ENTERED = object()  # There is no entry yet, only the opening of an envelope.
_decoder = json.JSONDecoder()


class Fault(NamedTuple):
    """Stands for what could not be decoded."""

    reason: str
    """A code from `reasons`."""
    cause: str = ""


class Entries:
    def __init__(self, file: "io.BufferedReader[Any]") -> None:
        decoder = codecs.getincrementaldecoder(json.detect_encoding(file.peek()[:4]))("replace")
        self._file, self._decode_text = file, io.IncrementalNewlineDecoder(decoder, translate=True).decode
        self._text, self._at, self._is_whole = "", 0, False
        self._depth = 0
        self._envelopes: list[tuple[int, int]] = []  # Each has the depth outside its list, and its line.
        self._line, self._counted = 1, 0
        self._error: Exception | None = None

    def __iter__(self) -> Iterator[tuple[int, Any]]:
        """After the entries before it, raises whatever reading the file raised."""
        while self._skip_to_entry():
            line = self._line_at(self._at)
            try:
                if (found := self._entry()) is not _ENTERED:
                    yield line, found
            except json.JSONDecodeError as error:
                yield line, Fault(reasons.DAMAGED_LINE, self._cause(error, line))
                self._skip_damage()
            except RecursionError:
                yield line, Fault(reasons.TOO_DEEP)
                self._skip_damage()
            except OverflowError:
                yield line, Fault(reasons.TOO_LARGE)
                return
        line = self._envelopes[-1][1] if self._envelopes else self._line_at(self._at)
        if self._depth > MOST_DEPTH:
            yield line, Fault(reasons.TOO_DEEP)
        elif self._error:
            raise self._error
        elif self._depth > 0:
            yield line, Fault(reasons.DAMAGED_LINE, "a list is never closed")

    def _skip_to_entry(self) -> bool:
        while True:
            between = _BETWEEN.match(self._text, self._at)
            assert between
            self._depth += between[0].count("[") - between[0].count("]")
            self._at = between.end()
            if self._depth > MOST_DEPTH:
                return False
            if self._is_whole or len(self._text) - self._at > _LOOKAHEAD:
                return self._at < len(self._text)
            self._read(_CHUNK)

    def _entry(self) -> Any:
        if self._envelopes and self._depth <= self._envelopes[-1][0]:
            self._envelopes.pop()
            self._decode("{")  # the envelope's other fields, which say nothing of any call
            return []
        if (end := self._end_of_line()) > self._at + 1 and self._text[end - 1] == "}":
            try:
                found, self._at = orjson.loads(self._text[self._at : end]), end
                return found
            except orjson.JSONDecodeError:
                pass  # The slower decoder also takes NaN and half a surrogate pair, which loggers do write.
        if envelope := _ENVELOPE.match(self._text, self._at):
            self._envelopes.append((self._depth, self._line))
            self._at, self._depth = envelope.end(), self._depth + 1
            return _ENTERED
        return self._decode()

    def _end_of_line(self) -> int:
        """Of one that starts here, or else -1. A very long one may be a whole download, to be decoded in parts."""
        if self._at and self._text[self._at - 1] != "\n":
            return -1
        end = self._text.find("\n", self._at)
        if end < 0 and len(self._text) - self._at < _CHUNK and self._read(_CHUNK):
            return self._text.find("\n")
        return end

    def _decode(self, opening: str = "") -> Any:
        if opening:
            self._line_at(self._at)
            self._text, self._at, self._counted = opening + self._text[self._at :], 0, 0
        while True:
            try:
                found, self._at = _decoder.raw_decode(self._text, self._at)
                return found
            except json.JSONDecodeError as error:
                if self._is_whole or not self._ran_out(error):
                    raise
            except ValueError:  # an integer of thousands of digits
                raise json.JSONDecodeError("A number is too long", self._text, self._at) from None
            held = len(self._text) - self._at
            if held >= MOST_CHARACTERS:
                raise OverflowError
            self._read(min(max(held, _CHUNK), MOST_CHARACTERS - held))

    def _ran_out(self, error: json.JSONDecodeError) -> bool:
        return error.pos >= len(self._text) - _LONGEST_TOKEN or error.msg.startswith("Unterminated")

    def _cause(self, error: json.JSONDecodeError, line: int) -> str:
        if error.msg.startswith("Unterminated") or self._text[error.pos : error.pos + 1] in ("", "\n"):
            return "it ends early"
        its_line = line + self._text.count("\n", self._at, error.pos)
        return f"not JSON from {f'line {its_line}, ' * (its_line != line)}column {error.colno}"

    def _skip_damage(self) -> None:
        """To the next line that opens an entry and is indented as the damaged one was."""
        before = self._text[self._text.rfind("\n", 0, self._at) + 1 : self._at]
        next_entry = re.compile(rf"\n(?={before}\{{)") if before.isspace() else _NEXT_UNINDENTED
        while not (found := next_entry.search(self._text, self._at)):
            self._at = max(self._at, len(self._text) - _LOOKAHEAD)
            if not self._read(_CHUNK):
                self._at, self._depth = len(self._text), 0
                return
        self._at = found.end()
        if not before.isspace():  # The next line starts afresh.
            self._depth, self._envelopes = 0, []

    def _read(self, size: int) -> bool:
        """Lets go of what has been used. What was read before the file broke off is kept."""
        self._line_at(self._at)
        pieces, wanted = [self._text[self._at :]], size
        try:
            while not self._is_whole and wanted > 0:
                pieces.append(self._decode_text(data := self._file.read1(_CHUNK), not data))
                self._is_whole, wanted = not data, wanted - len(pieces[-1])
        except Exception as error:
            self._error, self._is_whole = error, True
        self._text, self._at, self._counted = "".join(pieces), 0, 0
        return wanted < size

    def _line_at(self, position: int) -> int:
        self._line += self._text.count("\n", self._counted, position)
        self._counted = position
        return self._line
