"""Each file, read by the program that it is for."""

import json
import subprocess
from pathlib import Path
from urllib.parse import urlsplit

import pytest
import yaml

from checks.stack.prometheus import prometheus, promtool
from checks.stack.servers import TOOLS, environment, get_json
from tests.support import ROOT

STACK = {"collector", "grafana", "jaeger", "prometheus", "serve"}
PUBLISHED = {
    "OTLP_GRPC": ("collector", 4317),
    "OTLP_HTTP": ("collector", 4318),
    "JAEGER": ("jaeger", 16686),
    "PROMETHEUS": ("prometheus", 9090),
    "GRAFANA": ("grafana", 3000),
    "REPORT": ("serve", 4318),
}


def services(*options, **variables):
    command = [TOOLS / "conda/bin/docker-compose", *options, "config", "--format=json"]
    return json.loads(subprocess.check_output(command, cwd=ROOT, env=environment(**variables)))["services"]


def ports(services):
    return [(name, port) for name, service in services.items() for port in service["ports"]]


@pytest.mark.parametrize(("profile", "expected"), [((), STACK), (("--profile=demo",), STACK | {"demo"})])
def test_compose_reads_the_file(profile, expected):
    assert services(*profile).keys() == expected


def test_each_host_port_can_be_set():
    chosen = {f"CACHEMETER_{name}_PORT": str(20_001 + at) for at, name in enumerate(PUBLISHED)}
    published = {(name, port["target"]): port["published"] for name, port in ports(services(**chosen))}
    assert published == dict(zip(PUBLISHED.values(), chosen.values(), strict=True))


def test_the_balancer_and_a_shard_find_each_other_and_their_files():
    first, second = "127.0.0.2", "127.0.0.3"
    files = "--file=docker-compose.yml", "--file=dashboards/stack/balancer.compose.yml"
    balancer = services(*files, CACHEMETER_ADDRESS=first, CACHEMETER_SHARDS=f"{second}:4317")
    shard = services("--file=dashboards/stack/shard.compose.yml", CACHEMETER_ADDRESS=second, CACHEMETER_BALANCER=first)
    assert (balancer.keys(), shard.keys()) == (STACK - {"serve"}, {"collector", "serve"})
    every_port = ports(balancer) + ports(shard)
    listening = {f"{port['host_ip']}:{port['published']}": (name, port["target"]) for name, port in every_port}
    (to_shard,) = yaml.safe_load(balancer["collector"]["environment"]["CACHEMETER_SHARDS"])
    to_prometheus = urlsplit(shard["serve"]["environment"]["OTEL_EXPORTER_OTLP_METRICS_ENDPOINT"]).netloc
    assert (listening[to_shard], listening[to_prometheus]) == (PUBLISHED["OTLP_GRPC"], PUBLISHED["PROMETHEUS"])
    for collector in balancer["collector"], shard["collector"]:
        mounted = {mount["target"]: Path(mount["source"]) for mount in collector["volumes"]}
        assert all(mounted[flag.removeprefix("--config=")].is_file() for flag in collector["command"])


def test_prometheus_loads_its_configuration_and_the_rules(tmp_path):
    with prometheus(tmp_path) as url:
        (group,) = get_json(f"{url}/api/v1/rules")["data"]["groups"]
    assert len(group["rules"]) == 7
    promtool("check", "config", "--lint-fatal", tmp_path / "prometheus.yml")


def test_each_alert_fires_and_stays_quiet():
    promtool("test", "rules", ROOT / "dashboards/alerts.test.yml")
