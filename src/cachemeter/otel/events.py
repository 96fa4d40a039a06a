"""Records as log events. Only a process with a fleet's key imports OpenTelemetry's logs."""

import time
from functools import cache
from typing import Any

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.util.instrumentation import InstrumentationScope

from .. import internals
from . import names

# A logger can be set to drop the events of unsampled traces, so these belong to none. The SDK takes an empty context
# for the current one.
_OUTSIDE_ANY_TRACE = trace.set_span_in_context(trace.INVALID_SPAN, Context())


@cache
def _api() -> Any:
    return internals.logs_module("opentelemetry", "logs")


def application_logger_provider() -> Any:
    provider = _api().get_logger_provider()
    return None if internals.is_placeholder_logger_provider(provider) else provider


def prepare_private_export() -> None:
    _sdk()


@cache
def _sdk() -> Any:
    return internals.logs_module("opentelemetry.sdk", "logs")


def event_of(line: str, time_ns: int | None = None) -> Any:
    """The record is the body, since a limit on the length of attributes would cut it."""
    return _api().LogRecord(
        timestamp=time_ns or time.time_ns(),
        context=_OUTSIDE_ANY_TRACE,
        severity_number=_api().SeverityNumber.INFO,
        body=line,
        attributes={},
        event_name=names.RECORD,
    )


def for_an_exporter(resource: Resource, lines: list[tuple[str, int]]) -> list[Any]:
    """Each line comes with its time."""
    scope = InstrumentationScope(names.SCOPE)
    return [_sdk().ReadableLogRecord(event_of(*line), resource, scope) for line in lines]
