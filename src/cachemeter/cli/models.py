"""The file that `--models` names: what `instrument()` is told about models, for calls that come from logs."""

import argparse
import tomllib
from pathlib import Path
from typing import Any

import orjson

from ..catalog.pricing import Price
from ..model.capability import Capability
from ..replay.errors import RecordError

_TABLES: dict[str, type[Any]] = {"prices": Price, "aliases": str, "capabilities": Capability}


def add_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--models", metavar="FILE", help="prices, aliases and capabilities for logs, in TOML or JSON")


def _entry(table: str, model: str, given: Any) -> Any:
    import msgspec

    try:
        entry = msgspec.convert(given, _TABLES[table])
        if isinstance(given, dict) and (unknown := given.keys() - vars(entry).keys()):
            raise ValueError(f"{min(unknown)!r} is not one of {', '.join(vars(entry))}")
    except ValueError as error:
        raise ValueError(f"in the {table} of {model!r}: {error}") from None
    return entry


def load(name: str | None) -> dict[str, Any]:
    """As arguments for `read_report` and `compare`."""
    if not name:
        return {}
    import msgspec

    try:
        text = Path(name).expanduser().read_text(encoding="utf-8-sig")
        tables = orjson.loads(text) if text.lstrip().startswith("{") else tomllib.loads(text)
        if unknown := tables.keys() - _TABLES.keys():
            raise ValueError(f"{min(unknown)!r} is not one of {', '.join(_TABLES)}")
        return {
            table: {model: _entry(table, model, given) for model, given in entries.items()}
            for table, entries in msgspec.convert(tables, dict[str, dict[str, Any]]).items()
        }
    except OSError as error:
        raise RecordError(f"cannot read {name!r}: {error.strerror}") from None
    except ValueError as error:
        raise RecordError(f"{name!r} is not a file of models: {error}") from None
