"""A file's bytes, whether or not it is compressed, within limits that keep a hostile one cheap."""

import gzip
import io
import sys
from collections.abc import Iterable, Iterator
from importlib import import_module
from types import ModuleType
from typing import IO, Any, TypeVar

T = TypeVar("T")

GZIP_MAGIC, ZSTD_MAGIC = b"\x1f\x8b", b"\x28\xb5\x2f\xfd"
# Logs that repeat one short line come to 300 times their size in gzip, and bombs to its ceiling of 1,030.
# Zstandard finds a conversation's earlier turns too, and its ceiling is above 30,000.
MOST_GROWTH = {GZIP_MAGIC: 500, ZSTD_MAGIC: 5_000}
_FREE_BYTES = 16 * 1024 * 1024  # Whatever its growth, so much is read in well under a second.
_ENTRIES_BETWEEN_CHECKS = 50_000  # under a second's work
_BUFFER_BYTES = 64 * 1024
# Each has its mark, and where that stands. Most of a tar file is its members' own text, so it would seem to be a log.
_ARCHIVES = {"zip": (b"PK\x03\x04", 0), "tar": (b"ustar", 257), "bzip2": (b"BZh", 0), "xz": (b"\xfd7zXZ", 0)}


class Bomb(OSError):
    """The file grows more than any log does."""


def zstd() -> ModuleType:
    return import_module("compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd")


class _Unpacked(io.RawIOBase):
    def __init__(self, packed: IO[bytes], stored: IO[bytes], magic: bytes) -> None:
        self._stored, self._most_growth = stored, MOST_GROWTH[magic]
        self._file = zstd().open(packed) if magic == ZSTD_MAGIC else gzip.open(packed)  # noqa: SIM115
        self._errors = (zstd().ZstdError,) if magic == ZSTD_MAGIC else ()

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        return int(self._file.seek(offset, whence))

    def tell(self) -> int:
        return int(self._file.tell())

    def readinto(self, buffer: Any) -> int:
        if self.tell() > max(_FREE_BYTES, self._most_growth * self._stored.tell()):
            raise Bomb
        try:
            return int(self._file.readinto1(buffer))  # One step at a time, so that all before a break is given out.
        except self._errors as error:
            raise OSError(str(error)) from None


def unpacked(stored: "io.BufferedReader[Any]", name: str) -> "io.BufferedReader[Any]":
    """Firehose compresses CloudWatch's gzip once more, so it takes off up to two layers."""
    file = stored
    for is_outermost in True, False:
        magic = next(filter(file.peek().startswith, MOST_GROWTH), None)
        if magic is None and is_outermost and name.endswith(".gz") and not _is_text(file.peek()):
            magic = GZIP_MAGIC  # It will be found unreadable.
        if magic:
            file = io.BufferedReader(_Unpacked(file, stored, magic), _BUFFER_BYTES)
    return file


def archive_opening(opening: bytes) -> str | None:
    """The kind of a file that `unpacked` does not unpack."""
    is_json = opening.lstrip().startswith((b"{", b"["))
    return next((kind for kind, mark in _ARCHIVES.items() if opening.startswith(*mark) and not is_json), None)


def counted(items: Iterable[T], stored: IO[bytes]) -> Iterator[T]:
    """Each entry costs time, and a real one has a time or an id that no compression takes down to a byte."""
    for number, item in enumerate(items):
        if number and number % _ENTRIES_BETWEEN_CHECKS == 0 and number > stored.tell():
            raise Bomb
        yield item


def _is_text(opening: bytes) -> bool:
    """A browser unpacks a download and keeps its name."""
    return opening.lstrip(b"\xef\xbb\xbf \r\n")[:1] in (b"{", b"[", b"")
