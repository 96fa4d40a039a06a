"""`cachemeter doctor`: which SDKs are metered, where telemetry goes, and how old the prices are. It sends nothing."""

import argparse
import importlib
import importlib.util
import os
import re
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator
from datetime import date
from importlib import metadata
from pathlib import Path
from typing import NamedTuple

from opentelemetry import metrics, trace
from rich.console import Console
from rich.table import Table
from rich.text import Text

from ..live import patching
from ..live.options import CACHING_VARIABLE, caching_mode
from ..live.recorder import CacheRecorder
from ..live.runtime import instrument, uninstrument
from ..otel.destinations import destination
from ..replay.keys import fleet_key
from . import probes


class Sdk(NamedTuple):
    name: str
    module: str
    probe: Callable[[], int]
    not_covered: str


# By the trigger of its patch. The first word of a name is its distribution.
SDKS = {
    "anthropic": Sdk("anthropic", "anthropic", probes.anthropic, "batches, managed agents"),
    "openai": Sdk("openai", "openai", probes.openai, "batches, WebSockets, background results, assistants, agents"),
    "botocore.client": Sdk(
        "botocore", "botocore", probes.botocore, "batch jobs, async invoke, two-way streams, agents"
    ),
    "aiobotocore.client": Sdk("aiobotocore", "aiobotocore", probes.aiobotocore, "the same as botocore"),
    "google.genai": Sdk("google-genai", "google.genai", probes.google_genai, "batches, WebSockets, cache storage"),
    "google.genai._gaos.basesdk": Sdk(
        "google-genai interactions", "google.genai", probes.google_interactions, "background results"
    ),
    "litellm": Sdk("litellm", "litellm", probes.litellm, "batches, WebSockets, passthrough, async aiohttp_openai/"),
}
_UNPATCHED_CLIENTS = (
    "azure-ai-inference", "cohere", "google-cloud-aiplatform", "google-generativeai", "groq", "mistralai", "ollama",
    "together", "xai-sdk",
)  # fmt: skip
_PEERS = re.compile(
    r"(logfire|openlit|openinference-instrumentation-.+|opentelemetry-instrumentation-"
    r"(genai-.+|anthropic|bedrock|botocore|google-gen.*|groq|langchain|litellm|mistralai|openai.*|vertexai))"
)
# LiteLLM downloads these two lists unless told to use its own copies.
_OFFLINE = {"LITELLM_LOCAL_MODEL_COST_MAP": "True", "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True"}


class Finding(NamedTuple):
    version: str
    status: str
    metered: bool | None
    """`None` when there is nothing to meter."""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Exits with 1 when an installed SDK cannot be metered."


def main(arguments: argparse.Namespace) -> int:
    settings = list(_settings())  # first, since importing an SDK can load a .env file
    os.environ.update(_OFFLINE)
    recorder = instrument(tracer_provider=trace.NoOpTracerProvider(), meter_provider=metrics.NoOpMeterProvider())
    if sys.stderr and sys.stderr.isatty():
        print("Importing each SDK and testing it, which can take several seconds...", file=sys.stderr)
    try:
        with warnings.catch_warnings(action="ignore"):
            findings = {sdk: _examine(trigger, sdk, recorder) for trigger, sdk in SDKS.items()}
    finally:
        uninstrument()

    console = Console(highlight=False)
    console.print(_sdk_table(findings))
    console.print(_grid([*_neighbours(), *settings]))
    if any(finding.metered for finding in findings.values()):
        console.print("\nRequests that are not covered are still listed in the report, by number.")
    broken = [sdk.name for sdk, finding in findings.items() if finding.metered is False]
    if broken:
        console.print(Text(f"\nNot metered: {', '.join(broken)}.", "bold red"))
    elif not any(finding.metered for finding in findings.values()):
        console.print(Text(f"\nNo SDK that cachemeter patches is installed for {sys.executable}.", "yellow"))
    return int(bool(broken))


def _distribution(name: str) -> metadata.Distribution | None:
    return next(iter(metadata.distributions(name=name)), None)


def _examine(trigger: str, sdk: Sdk, recorder: CacheRecorder) -> Finding:
    try:
        spec = importlib.util.find_spec(sdk.module)
    except ModuleNotFoundError:
        spec = None
    if spec is None or spec.origin is None:  # a mere folder of that name is no SDK
        return Finding("", "not installed", None)
    distribution = _distribution(sdk.name.split()[0])
    version = distribution.version if distribution else "unknown"
    status, metered = _try_out(trigger, sdk, recorder)
    if distribution and not metered:
        own = Path(str(distribution.locate_file(sdk.module.replace(".", "/")))).resolve()
        if own.is_dir() and own != Path(spec.origin).resolve().parent:
            status = f"shadowed by {spec.origin}: {status}"
    return Finding(version, status, metered)


def _try_out(trigger: str, sdk: Sdk, recorder: CacheRecorder) -> tuple[str, bool | None]:
    recorder.reset()
    stage = "importing it"
    try:
        importlib.import_module(sdk.module)
        stage = "a test call"
        made = sdk.probe()
    except Exception as error:
        return patching.problems.get(trigger) or f"{stage} raised {type(error).__name__}: {error}", False
    parts = [part for part in patching.PART_PATCHES if part.startswith(f"{trigger}.")]
    if problem := next(filter(None, map(patching.problems.get, [trigger, *parts])), None):
        return problem, False
    if not made:
        return "not in this version", None
    rows = recorder.report().rows
    measured = sum(row.input_tokens.is_known for row in rows)
    if len(rows) == measured == made:
        return "metered", True
    patch = "patched, but bypassed" if trigger in patching.patched else "not patched"
    return f"{patch}: of {made} test calls, {len(rows)} were counted and {measured} had usage", False


def _sdk_table(findings: dict[Sdk, Finding]) -> Table:
    table = Table(box=None, pad_edge=False)
    for heading in "SDK", "Version", "Status", "Not covered":
        table.add_column(heading, overflow="fold", no_wrap=heading == "Version")
    for sdk, (version, status, metered) in findings.items():
        style = {True: "green", False: "red", None: "dim"}[metered]
        table.add_row(sdk.name, Text(version), Text(status, style), sdk.not_covered if metered else "")
    return table


def _grid(rows: Iterable[tuple[str, str]]) -> Table:
    grid = Table.grid(padding=(0, 2))
    grid.add_column(style="bold", no_wrap=True)
    grid.add_column(overflow="fold")
    grid.add_row()
    for heading, text in rows:
        grid.add_row(heading, Text(text))
    return grid


def _neighbours() -> Iterator[tuple[str, str]]:
    installed = {re.sub(r"[-_.]+", "-", each.name or "").lower(): each.version for each in metadata.distributions()}
    if clients := [f"{name} {installed[name]}" for name in _UNPATCHED_CLIENTS if name in installed]:
        yield "Not patched", f"{', '.join(clients)}. Metered only from another instrumentation's spans."
    if peers := [f"{name} {installed[name]}" for name in sorted(installed) if _PEERS.fullmatch(name)]:
        yield "Also traces", "\n".join(peers)


def _settings() -> Iterator[tuple[str, str]]:
    for signal in ("TRACES", "METRICS", "LOGS") if fleet_key() else ("TRACES", "METRICS"):  # Records leave as logs.
        to = destination(signal)
        # An endpoint can hold a password or a token.
        where = f"OTLP {to.protocol} to {re.sub(r'[^/]*@|[?#].*', '', to.endpoint)}" if to else "not exported"
        yield signal.title(), f"{where}, unless the application sets its own provider"
    given = os.environ.get(CACHING_VARIABLE)
    yield "Caching", caching_mode(None, None) + (f" ({CACHING_VARIABLE}={given})" if given else " by default")
    yield "Prices", _age_of_prices()


def _age_of_prices() -> str:
    """The list carries no date of its own. It ships in the package, so it is no newer than the installation."""
    prices = _distribution("genai-prices")
    if prices is None:
        return "genai-prices is not installed, so only prices= gives dollars"
    installed = date.fromtimestamp(Path(str(prices.locate_file("genai_prices/data.py"))).stat().st_mtime)
    days = max((date.today() - installed).days, 0)
    return (
        f"genai-prices {prices.version}, installed on {installed}, so at least {days} day{'s' * (days != 1)} old. "
        "Upgrade it for newer ones."
    )
