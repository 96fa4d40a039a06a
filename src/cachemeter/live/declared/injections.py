"""Descriptions of the pieces that an application puts in its requests. They add no content."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias, TypedDict, Unpack, get_args

from ...model.labels import clean
from ...model.markers import Lifetime
from ...wires.shaping import tool_name
from .policies import Policy, checked_policy

Texts: TypeAlias = str | Iterable[str | Mapping[str, Any]]


def _label(kind: str, name: object) -> str:
    return f"{kind}:{clean(str(name))}"


@dataclass(frozen=True, repr=False)
class Injection:
    kind: str
    name: str
    cache: Policy | None
    system: str = ""
    tools: tuple[str, ...] = ()
    messages: tuple[str, ...] = ()
    lifetime: Lifetime = "short"

    def __repr__(self) -> str:
        return _label(self.kind, self.name)


class _Piece(TypedDict, total=False):
    system: str
    """Text that appears in the system prompt."""
    tools: Texts
    """Tool names, or the definitions themselves."""
    messages: Texts
    """Text that appears in a message, or the messages themselves."""
    cache: Policy | None
    lifetime: Lifetime


def message_texts(given: Texts) -> tuple[str, ...]:
    texts: list[str] = []
    for item in [given] if isinstance(given, (str, Mapping)) else given:
        if isinstance(item, str):
            texts.append(item.strip())
        elif isinstance(item, Mapping):
            texts += message_texts(item.get("text") or item.get("content") or item.get("parts") or ())
        else:
            raise TypeError(f"a message is a string or a dict, not {type(item).__name__}")
    return tuple(filter(None, texts))


def _declare(kind: str, name: str, default: Policy, piece: _Piece) -> Injection:
    if unknown := piece.keys() - _Piece.__annotations__.keys():
        raise TypeError(f"{kind}() takes {', '.join(_Piece.__annotations__)}, not {', '.join(sorted(unknown))}")
    lifetime, system, tools = piece.get("lifetime", "short"), piece.get("system") or "", piece.get("tools") or ()
    if lifetime not in get_args(Lifetime):
        raise ValueError(f"lifetime must be 'short' or 'long', not {lifetime!r}")
    if not isinstance(system, str):
        raise TypeError(f"system must be the piece's text, not {type(system).__name__}")
    given = [tools] if isinstance(tools, (str, Mapping)) else list(tools)
    names = [tool if isinstance(tool, str) else tool_name(tool) for tool in given]
    if None in names:
        raise TypeError("tools must be tool names, or definitions that have a name")
    messages = message_texts(piece.get("messages") or ())
    policy = checked_policy(piece.get("cache", default), _label(kind, name))
    return Injection(kind, name, policy, system.strip(), tuple(filter(None, names)), messages, lifetime)


def steering(name: str, **piece: Unpack[_Piece]) -> Injection:
    """Standing guidance. Cached always."""
    return _declare("steering", name, "always", piece)


def fact(name: str, **piece: Unpack[_Piece]) -> Injection:
    """Reference material. Cached always."""
    return _declare("fact", name, "always", piece)


def skill(name: str, **piece: Unpack[_Piece]) -> Injection:
    """Instructions and tools that come and go. Cached while they are in the request."""
    return _declare("skill", name, "while-active", piece)


def memory(name: str, **piece: Unpack[_Piece]) -> Injection:
    """Recalled material. Cached while it is in the request."""
    return _declare("memory", name, "while-active", piece)


def instruction(name: str, **piece: Unpack[_Piece]) -> Injection:
    """Text for this call only, such as a clock line. Never cached."""
    return _declare("instruction", name, "never", piece)
