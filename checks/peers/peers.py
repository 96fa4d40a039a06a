"""How each real instrumentation is switched on."""

import importlib

from opentelemetry import trace
from opentelemetry.sdk.trace.export import SimpleSpanProcessor

_PACKAGES = {
    "official": "opentelemetry.instrumentation.genai",
    "openllmetry": "opentelemetry.instrumentation",
    "openinference": "openinference.instrumentation",
}
PEERS = [*_PACKAGES, "logfire"]
_LOGFIRE_LIBRARIES = ("anthropic", "openai", "openai_agents")


def set_global_provider(peer, telemetry):
    if peer == "logfire":
        import logfire

        processors = [SimpleSpanProcessor(telemetry.exporter)]
        logfire.configure(send_to_logfire=False, console=False, fleet=False, additional_span_processors=processors)
    else:
        trace.set_tracer_provider(telemetry.tracer_provider)


def enable(peer, libraries):
    for library in libraries:
        if peer != "logfire":
            module = importlib.import_module(f"{_PACKAGES[peer]}.{library}")
            name = next(name for name in vars(module) if name.endswith("Instrumentor") and name != "BaseInstrumentor")
            getattr(module, name)().instrument()
        elif library in _LOGFIRE_LIBRARIES:
            getattr(importlib.import_module("logfire"), f"instrument_{library}")()
