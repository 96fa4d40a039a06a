"""The entry point for `opentelemetry-instrument`."""

from collections.abc import Collection
from typing import Any

from opentelemetry.instrumentation.instrumentor import BaseInstrumentor  # type: ignore[attr-defined,unused-ignore]

from .api import instrument, uninstrument
from .live.options import Options


class CachemeterInstrumentor(BaseInstrumentor):  # type: ignore[misc,unused-ignore]
    def instrumentation_dependencies(self) -> Collection[str]:
        return ()  # Each SDK is optional, and is patched when it is imported.

    def _instrument(self, **kwargs: Any) -> None:
        instrument(**{name: value for name, value in kwargs.items() if name in Options.__struct_fields__})

    def _uninstrument(self, **kwargs: Any) -> None:
        uninstrument()
