"""Names from users, made safe for a terminal, a page, a log and a metric's label."""

from collections.abc import Mapping

OVERFLOW = "other"
UNNAMED_SERVICE = "unknown_service"  # An SDK puts the program's name after it.
# Each site and model multiplies the series that a metrics backend must hold.
MAX_SITES = 200
MAX_MODELS = 100
# Long enough for a Bedrock inference profile's ARN, the longest name that we know of.
_MAX_LENGTH = 160
# Room for any option's value, mistyped, and too little for a prompt.
_MAX_SHOWN = 40


def printable(text: str) -> str:
    """Control characters could drive a terminal or forge a log line, and a lone surrogate cannot be encoded."""
    return text if text.isprintable() else "".join(c if c.isprintable() else "\ufffd" for c in text)


def clean(name: str) -> str:
    return printable(name[:_MAX_LENGTH])


def service_of(resource: Mapping[str, object]) -> str | None:
    """With any namespace before it, as in Prometheus's label `job`."""
    name, namespace = resource.get("service.name"), resource.get("service.namespace")
    if not name or str(name).startswith(UNNAMED_SERVICE):
        return None
    return clean(f"{namespace}/{name}" if namespace else str(name))


def service_label(service: str | None) -> str:
    return UNNAMED_SERVICE if not service or service.startswith(UNNAMED_SERVICE) else service


def shown(value: object) -> str:
    """A mistyped value, for a warning. A long text may be a prompt, and an object's address would differ each time."""
    if isinstance(value, int | float) or (isinstance(value, str) and len(value) <= _MAX_SHOWN):
        return repr(value)
    return f"a value of type {type(value).__name__}"


class CappedLabels:
    """The first `limit` distinct names keep their own label; later ones share `OVERFLOW`."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._labels: dict[str, str] = {}

    def __getitem__(self, name: str) -> str:
        label = self._labels.get(name)
        if label is None:
            if len(self._labels) >= self._limit:
                return OVERFLOW
            label = self._labels[name] = clean(name)
        return label
