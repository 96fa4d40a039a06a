"""The options of `instrument()`, checked at once, and the caching mode that a call ends up with."""

import math
import os
import re
from collections.abc import Iterable, Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any, Literal, get_args

from msgspec import Struct
from msgspec.structs import replace
from opentelemetry.metrics import MeterProvider
from opentelemetry.trace import TracerProvider

from ..catalog.pricing import Price
from ..guard import say_once
from ..model.capability import Capability
from ..model.labels import clean, shown
from .strategy import Strategy

Caching = Literal["observe", "apply", "off"]
CACHING_VARIABLE = "CACHEMETER_CACHING"
RECORD_VARIABLE, RUN_RECORD_VARIABLE = "CACHEMETER_RECORD", "_CACHEMETER_RUN_RECORD"
RUN_KEEP_VARIABLE, RUN_CACHING_VARIABLE = "_CACHEMETER_RUN_KEEP", "_CACHEMETER_RUN_CACHING"
HOLD_VARIABLE = "CACHEMETER_HOLD_FAN_OUT"
RUN_DIFF_VARIABLE = "_CACHEMETER_RUN_DIFF"
_RELATIVE_FOLDER_VARIABLE, _ABSOLUTE_FOLDER_VARIABLE = "_CACHEMETER_RECORD_GIVEN", "_CACHEMETER_RECORD_MEANT"
_MODES = get_args(Caching)
_NOT_A_DOTTED_NAME = re.compile(r"[/\\*:,\s]|\.(py)?$|^\.|^$")


class Options(Struct, frozen=True):
    caching: Caching | None = None
    tracer_provider: TracerProvider | None = None
    meter_provider: MeterProvider | None = None
    prices: Mapping[str, Price] = {}
    aliases: Mapping[str, str] = {}
    capabilities: Mapping[str, Capability] = {}
    strategy: Strategy | None = None
    long_lifetime: bool = False
    hold_fan_out: float | None = None
    skip_modules: tuple[str, ...] = ()
    record: Path | None = None


def check_caching(caching: object) -> None:
    if caching is not None and caching not in _MODES:
        raise ValueError(f"caching must be 'observe', 'apply' or 'off', not {caching!r}")


def check_flag(name: str, value: object) -> None:
    """Text is the usual mistake, since `"false"` from a settings file is true."""
    if value not in (True, False, None):
        say_once(f"{name}={shown(value)} is not True or False, and is taken as {bool(value)}")


def _by_model(name: str, given: object, kind: type[Any]) -> dict[str, Any]:
    if not isinstance(given, Mapping) or not all(isinstance(k, str) and isinstance(v, kind) for k, v in given.items()):
        expected = "a model name" if kind is str else f"a cachemeter.{kind.__name__}"
        raise TypeError(f"{name} must be a dict from each model's name to {expected}")
    return dict(given)


def _folder(given: object) -> Path:
    """Made absolute, since a program may change directory. Workers that it spawns after that inherit the answer."""
    if not isinstance(given, str | os.PathLike) or not str(given).strip():
        raise TypeError("record must be the path of a folder, such as 'cache-records'")
    name: str = os.path.expanduser(given)
    if os.path.isabs(name):
        return Path(os.path.normpath(name))
    if os.environ.get(_RELATIVE_FOLDER_VARIABLE) != name or _ABSOLUTE_FOLDER_VARIABLE not in os.environ:
        os.environ.update({_ABSOLUTE_FOLDER_VARIABLE: os.path.abspath(name), _RELATIVE_FOLDER_VARIABLE: name})
    return Path(os.environ[_ABSOLUTE_FOLDER_VARIABLE])


def forget_relative_folder() -> None:
    for name in _RELATIVE_FOLDER_VARIABLE, _ABSOLUTE_FOLDER_VARIABLE:
        os.environ.pop(name, None)


def record_folders(options: Options) -> list[Path]:
    """The option's or else the variable's, and those of a `cachemeter run` around this process."""
    own = options.record or os.environ.get(RECORD_VARIABLE, "").strip()
    given = own, os.environ.get(RUN_KEEP_VARIABLE), os.environ.get(RUN_RECORD_VARIABLE)
    return list(dict.fromkeys(_folder(each) for each in given if each))


def is_temporary(folder: Path) -> bool:
    """Whether `cachemeter run` removes this record folder when its command ends."""
    return str(folder) == os.environ.get(RUN_RECORD_VARIABLE)


def _module_names(given: object) -> tuple[str, ...]:
    names = tuple(given) if isinstance(given, Iterable) and not isinstance(given, str) else (given,)
    if not all(isinstance(name, str) for name in names):
        raise TypeError("skip_modules must be names of modules or functions, such as ['myapp.llm']")
    for name in names:
        if _NOT_A_DOTTED_NAME.search(name):
            say_once(f"skip_modules has {shown(name)}, which matches nothing: write a dotted name, such as 'myapp.llm'")
    return names


def _check_capability(model: str, capability: Capability) -> None:
    """Its own checks cover the mode and the fields."""
    for name, value in vars(capability).items():
        if name == "marker_key":
            is_right = value in (None, "cache_control", "prompt_cache_breakpoint")
        else:
            is_right = name in ("mode", "fields") or value is None or (isinstance(value, int | float) and value >= 0)
        if not is_right:
            say_once(f"the capability of {clean(model)} has {name}={shown(value)}, which is not a value that it takes")


def _check_kinds(given: Mapping[str, Any]) -> None:
    check_caching(given.get("caching"))
    for name, method in ("tracer_provider", "get_tracer"), ("meter_provider", "get_meter"):
        if name in given and not hasattr(given[name], method):
            raise TypeError(f"{name} must be an OpenTelemetry {name.replace('_', ' ')}, with {method}()")
    if "strategy" in given and not isinstance(given["strategy"], Strategy):
        raise TypeError("strategy must have name, prepare_request() and extract_metrics(), as cachemeter.Strategy has")
    if not isinstance(given.get("long_lifetime", False), bool):
        raise TypeError("long_lifetime must be True or False")
    hold = given.get("hold_fan_out", 0)
    if isinstance(hold, bool) or not isinstance(hold, int | float):
        raise TypeError("hold_fan_out must be a number of seconds, such as 5")
    seconds(hold)


def seconds(given: str | float) -> float:
    if not 0 <= float(given) < math.inf:
        raise ValueError(f"hold_fan_out must be a number of seconds, zero or more, not {given}")
    return float(given)


def hold_seconds(options: Options) -> float:
    """The option's or else the variable's. 0 holds nothing."""
    if options.hold_fan_out is not None:
        return options.hold_fan_out
    text = os.environ.get(HOLD_VARIABLE, "").strip()
    try:
        return seconds(text or 0)
    except ValueError:
        say_once(f"{HOLD_VARIABLE}={shown(text)} is not a number of seconds, so no call is held")
        return 0


def _check_variable_names() -> None:
    """A kill switch under a name like CACHEMETER_CACHE would do nothing."""
    for name in list(os.environ):
        if name.upper().startswith("CACHEMETER_CACH") and name != CACHING_VARIABLE:
            say_once(f"{name} is not a variable that cachemeter reads: did you mean {CACHING_VARIABLE}?")


def with_options(current: Options, **given: Any) -> Options:
    """`current` with each option that is not `None` replaced. Raises on a wrong one."""
    if unknown := given.keys() - set(Options.__struct_fields__):
        raise TypeError(
            f"unknown option {', '.join(sorted(unknown))}: the options are {', '.join(Options.__struct_fields__)}"
        )
    given = {name: value for name, value in given.items() if value is not None}
    _check_kinds(given)
    _check_variable_names()
    for name, kind in ("prices", Price), ("aliases", str), ("capabilities", Capability):
        if name in given:
            given[name] = _by_model(name, given[name], kind)
    for model, capability in given.get("capabilities", {}).items():
        _check_capability(model, capability)
    if "skip_modules" in given:
        given["skip_modules"] = _module_names(given["skip_modules"])
    if "record" in given:
        given["record"] = _folder(given["record"])
    return replace(current, **given)


@lru_cache(maxsize=8)
def _parse_variable(text: str) -> str | None:
    value = text.strip().lower()
    if not value:
        return None
    return value if value in _MODES else "invalid"


def caching_mode(of_instrument: str | None, of_turn: str | None) -> str:
    """`off` anywhere wins. Otherwise the nearest setting does: the turn's, `instrument()`'s, the environment's."""
    text = os.environ.get(CACHING_VARIABLE)
    outside = text and _parse_variable(text)
    if "off" in (outside, of_instrument, of_turn):
        return "off"
    if outside == "invalid":  # It may be a mistyped kill switch.
        say_once(f"{CACHING_VARIABLE}={text!r} is not observe, apply or off, so requests are only observed")
        return "observe"
    return of_turn or of_instrument or outside or "observe"
