"""The file that `--models` names: what `instrument()` is told about models, for calls that come from logs."""

import tomllib
from pathlib import Path
from typing import Any

import orjson

from ..catalog.pricing import Price
from ..model.capability import Capability
from ..replay.errors import RecordError

_TABLES: dict[str, type[Any]] = {"prices": Price, "aliases": str, "capabilities": Capability}


def load(name: str) -> dict[str, Any]:
    """As arguments for `read_report`."""
    import msgspec

    try:
        text = Path(name).expanduser().read_text(encoding="utf-8-sig")
        tables = orjson.loads(text) if text.lstrip().startswith("{") else tomllib.loads(text)
        if unknown := tables.keys() - _TABLES.keys():
            raise ValueError(f"{min(unknown)!r} is not one of {', '.join(_TABLES)}")
        found = {table: msgspec.convert(tables[table], dict[str, _TABLES[table]]) for table in tables}  # type: ignore[valid-type]
        for table in tables.keys() - {"aliases"}:
            for model, given in tables[table].items():
                if unknown := given.keys() - vars(found[table][model]).keys():
                    raise ValueError(f"{min(unknown)!r} is not one of {', '.join(vars(found[table][model]))}")
    except OSError as error:
        raise RecordError(f"cannot read {name!r}: {error.strerror}") from None
    except ValueError as error:
        raise RecordError(f"{name!r} is not a file of models: {error}") from None
    return found
