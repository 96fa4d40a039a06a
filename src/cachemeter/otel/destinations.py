"""Where private export goes, by the standard OTEL_* variables."""

import os
import socket
from typing import NamedTuple
from urllib.parse import urlsplit

from ..guard import raise_if_interrupted, say_once

_PROBE_SECONDS = 0.3  # A refusal from a nearby host takes far less.
_LARGEST_SETTING = 2**31 - 1  # This is the specification's largest integer.

try_default_endpoint = True
"""Off for commands that need no backend: they export only where a variable says."""


def setting(*variables: str) -> str:
    for name in variables:
        if value := os.environ.get(name, "").strip():
            return value
    return ""


def number_setting(variable: str, default: int) -> int:
    """A whole number above zero, and no larger than a timeout can be."""
    try:
        value = int(min(float(setting(variable)), _LARGEST_SETTING))
    except (ValueError, OverflowError) as error:
        raise_if_interrupted(error)
        return default
    return value if value > 0 else default


class Destination(NamedTuple):
    signal: str
    protocol: str
    endpoint: str

    def is_listening(self) -> bool:
        """Stock exporters retry a refused connection for many seconds, so ask once first."""
        parts = urlsplit(self.endpoint if "//" in self.endpoint else f"//{self.endpoint}")
        direct = parts.hostname in ("localhost", "127.0.0.1", "::1") or not setting(
            "HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "http_proxy", "grpc_proxy"
        )
        if not direct or parts.scheme not in ("", "http", "https"):
            return True
        try:
            port = parts.port or (443 if parts.scheme == "https" or self.protocol == "grpc" else 80)
            socket.create_connection((parts.hostname, port), _PROBE_SECONDS).close()
        except TimeoutError:  # Far away is not the same as down.
            return True
        except (OSError, ValueError):
            return False
        return True


def destination(signal: str) -> Destination | None:
    """Where `TRACES`, `METRICS` or `LOGS` go when the application has no provider; `None` when switched off."""
    chosen = [name.strip() for name in setting(f"OTEL_{signal}_EXPORTER").lower().split(",")]
    if setting("OTEL_SDK_DISABLED").lower() == "true" or chosen == ["none"]:
        return None
    if not [name for name in chosen if name in ("", "otlp") or name.startswith("otlp_proto_")]:
        say_once(f"OTEL_{signal}_EXPORTER is not otlp, so nothing is exported until the application sets a provider")
        return None
    endpoint = setting(f"OTEL_EXPORTER_OTLP_{signal}_ENDPOINT", "OTEL_EXPORTER_OTLP_ENDPOINT")
    if not (endpoint or any(chosen) or try_default_endpoint):
        return None
    protocol = setting(f"OTEL_EXPORTER_OTLP_{signal}_PROTOCOL", "OTEL_EXPORTER_OTLP_PROTOCOL").lower()
    if protocol not in ("", "grpc", "http/protobuf"):
        say_once(f"the OTLP protocol {protocol!r} is not grpc or http/protobuf, so it is ignored")
        protocol = ""
    if not protocol:
        protocol = "grpc" if endpoint.rstrip("/").endswith(":4317") or "otlp_proto_grpc" in chosen else "http/protobuf"
    return Destination(signal, protocol, endpoint or f"http://localhost:{4317 if protocol == 'grpc' else 4318}")
