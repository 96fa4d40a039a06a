"""`demo` and `run` need no backend, so they don't try OTLP's default endpoint."""

import os


def exporters_without_endpoint() -> list[str]:
    """The `OTEL_*_EXPORTER` variable of each signal that was given no endpoint."""
    return [
        f"OTEL_{signal}_EXPORTER"
        for signal in ("TRACES", "METRICS")
        if not any(os.environ.get(f"OTEL_EXPORTER_OTLP_{part}ENDPOINT", "").strip() for part in ("", f"{signal}_"))
    ]
