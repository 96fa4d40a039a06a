"""Wires that take most of their behaviour from another."""

from collections.abc import Sequence
from typing import Any

from ..model.capability import Capability
from ..model.markers import Marker
from ..model.usage import Usage
from .base import Reading, Wire
from .prompt import Json, Prompt


class ReadOnlyWire(Wire):
    """`inner`, for a request that must leave as it is, such as a signed one."""

    def __init__(self, inner: Wire, name: str | None = None) -> None:
        self._inner, self.name = inner, name or inner.name

    def operation(self, body: Json) -> str:
        return self._inner.operation(body)

    @property
    def dialect(self) -> str:
        return f"{self.name}-read-only"

    def on_host(self, host: str) -> Wire:
        inner = self._inner.on_host(host)
        return self if inner is self._inner else type(self)(inner, self.name)

    def read_prompt(self, body: Json) -> Prompt:
        return self._inner.read_prompt(body)

    def read_event(self, reading: Reading, event: Json) -> None:
        self._inner.read_event(reading, event)

    def read_usage(self, usage: Json) -> Usage:
        return self._inner.read_usage(usage)

    def price_context(self, reading: Reading, body: Json) -> tuple[Any, Any, Any]:
        return self._inner.price_context(reading, body)

    def silent_stream_reason(self, body: Json) -> str:
        return self._inner.silent_stream_reason(body)


class WrappedWire(ReadOnlyWire):
    """`inner`, markers too."""

    @property
    def dialect(self) -> str:
        return self._inner.dialect

    def can_mark(self, prompt: Prompt, position: int) -> bool:
        return self._inner.can_mark(prompt, position)

    def write_markers(self, prompt: Prompt, markers: Sequence[Marker], capability: Capability) -> Json:
        return self._inner.write_markers(prompt, markers, capability)

    def make_explicit(self, body: Json) -> Json:
        return self._inner.make_explicit(body)

    def split_text(self, prompt: Prompt, position: int, offset: int) -> Json:
        return self._inner.split_text(prompt, position, offset)
