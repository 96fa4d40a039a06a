"""An instrumentation that can be switched on and off between batches, keeping what it has learned."""

import sys
from collections.abc import Callable, Sequence
from typing import Any

from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.sdk.trace.export import SpanExporter, SpanExportResult


class Counting(SpanExporter):
    spans = marked = 0

    def export(self, spans: Sequence[ReadableSpan]) -> SpanExportResult:
        self.spans += len(spans)
        for span in spans:
            if span.name == "cachemeter.markers" and span.attributes["cachemeter.markers.applied"]:
                self.marked += 1
        return SpanExportResult.SUCCESS


def _functions(packages: tuple[str, ...]) -> dict[tuple[Any, str], Any]:
    prefixes = tuple(f"{package}." for package in packages)
    modules = [module for name, module in list(sys.modules.items()) if f"{name}.".startswith(prefixes)]
    classes = {value for module in modules for value in vars(module).values() if issubclass(type(value), type)}
    owners = [*modules, *classes]
    return {(owner, name): value for owner in owners for name, value in vars(owner).items() if callable(value)}


class Arm:
    """Whatever `install` changes in `packages`. It starts switched off."""

    def __init__(self, packages: tuple[str, ...], install: Callable[[], object]) -> None:
        before = _functions(packages)
        install()
        after = _functions(packages)
        self._changes = [(*key, old, after[key]) for key, old in before.items() if after.get(key, old) is not old]
        self.__exit__()

    def __enter__(self) -> None:
        for owner, name, _, new in self._changes:
            setattr(owner, name, new)

    def __exit__(self, *_: object) -> None:
        for owner, name, old, _new in self._changes:
            setattr(owner, name, old)
