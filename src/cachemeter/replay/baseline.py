"""A baseline: one side of a comparison, stored in a file that is safe to commit."""

import re
from codecs import BOM_UTF8
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from ..model.labels import printable
from ..report.comparison.sides import Side, Standing
from .errors import RecordError

VERSION = 1
_FIELD = re.compile(rb'(?:^|[{,])\s*"cachemeter_baseline"\s*:\s*(\d+)', re.MULTILINE)
_END_BYTES = 65_536  # A formatter may reorder the keys, but only `sites` is long, so the version is near one end.


@dataclass(frozen=True)
class _Stored:
    cachemeter_baseline: int
    overall: Standing
    sites: dict[str, Standing]


def version_of(path: Path) -> int | None:
    """`None` for anything but a baseline."""
    try:
        if not path.is_file():
            return None
        with path.open("rb") as file:
            opening = file.read(_END_BYTES)
            file.seek(max(path.stat().st_size - _END_BYTES, 0))
            found = _FIELD.search(opening) or _FIELD.search(file.read(_END_BYTES))
    except OSError:
        return None
    return int(found[1]) if found else None


def write(path: Path, side: Side) -> None:
    stored = msgspec.json.encode(_Stored(VERSION, side.overall, side.sites))
    path.write_bytes(msgspec.json.format(stored, indent=1) + b"\n")


def _cleaned(value: Any) -> Any:
    """Anyone may have edited the file, and its names go to a terminal."""
    if isinstance(value, dict):
        return {printable(name): _cleaned(each) for name, each in value.items()}
    if isinstance(value, list):
        return list(map(_cleaned, value))
    return printable(value) if isinstance(value, str) else value


def read(path: Path) -> Side:
    if (version := version_of(path)) != VERSION:
        raise RecordError(f"{str(path)!r} is a baseline of version {version}, and this cachemeter reads {VERSION}")
    try:
        stored = msgspec.convert(_cleaned(msgspec.json.decode(path.read_bytes().removeprefix(BOM_UTF8))), _Stored)
    except (ValueError, RecursionError, OSError) as error:
        raise RecordError(f"{str(path)!r} is a damaged baseline ({error}): write it again") from None
    return Side(f"the baseline {printable(str(path))}", stored.overall, stored.sites, {}, ())
