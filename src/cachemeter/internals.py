"""Every private part of another library that we use outside the SDK patches, each with its reason.

Nothing here fails, at import or in use, when a library drops the part: each function says what it answers then.
"""

import importlib
from collections.abc import Iterator
from typing import Any

from opentelemetry import trace
from opentelemetry.sdk.trace import SpanLimits


def tracer_provider_setter() -> str:
    """The name of the function in `opentelemetry.trace` that sets the global provider.

    Nothing announces a new provider, and applications import the public setter by name before we can wrap it.
    Without the private one, the public one still serves those who import it later.
    """
    return "_set_tracer_provider" if "_set_tracer_provider" in vars(trace) else "set_tracer_provider"


def is_placeholder_meter_provider(provider: object) -> bool:
    """Whether this is what the metrics API hands out until an application sets a provider. Its class is private."""
    kind = type(provider)
    return kind.__module__.startswith("opentelemetry.metrics") and "Proxy" in kind.__name__


def logs_module(package: str, name: str) -> Any:
    """A module of OpenTelemetry's logs. Before 1.46 each has only a private name, which warns from then on."""
    try:
        return importlib.import_module(f"{package}.{name}")
    except ModuleNotFoundError:
        return importlib.import_module(f"{package}._{name}")


def is_placeholder_logger_provider(provider: object) -> bool:
    """As for the meter provider."""
    kind = type(provider)
    return kind.__module__.startswith(("opentelemetry.logs", "opentelemetry._logs")) and "Proxy" in kind.__name__


def attribute_limit(span: object) -> int | None:
    """How many attributes a span holds. In public it tells only what it has already dropped.

    Without the field, this is the limit that the environment sets.
    """
    limits: Any = getattr(span, "_limits", None)
    return (limits if hasattr(limits, "max_span_attributes") else SpanLimits()).max_span_attributes


def done_callbacks(future: object) -> Iterator[object]:
    """An asyncio future's callbacks, which lead to the task that waits for it. There are none without the field."""
    for entry in getattr(future, "_callbacks", None) or ():
        yield entry[0] if isinstance(entry, tuple) else entry


def task_group_owner(group: object) -> object:
    """The task that opened an asyncio or anyio task group, or `None` without the fields."""
    anyio_scope = getattr(group, "cancel_scope", None)
    return getattr(group, "_parent_task", None) or getattr(anyio_scope, "_host_task", None)


def is_shut_down(provider: object) -> bool:
    """Whether a meter provider has been shut down, after which a flush logs warnings. `False` without the field."""
    return getattr(provider, "_shutdown", False) is True


def flushes_itself_at_exit(provider: object) -> bool:
    """Whether a provider was made with `shutdown_on_exit`. Without the field, it is taken to have that default."""
    return getattr(provider, "_atexit_handler", True) is not None
