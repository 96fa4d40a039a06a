import argparse
import json
import re
import tomllib
from pathlib import PurePosixPath

import pytest
import yaml

from cachemeter.cli import serve
from tests.support import ROOT

COMPOSE = yaml.safe_load((ROOT / "docker-compose.yml").read_text())
SERVICES = COMPOSE["services"]


def mounts(service):
    return [mount.split(":")[:2] for mount in SERVICES[service].get("volumes", ())]


def on_host(service, path):
    """The file of ours that a service sees at `path`."""
    inside = PurePosixPath(path)
    (found,) = (ROOT / ours / inside.relative_to(at) for ours, at in mounts(service) if inside.is_relative_to(at))
    assert found.exists()
    return found


def settings(service):
    (path,) = (flag.partition("=")[2] for flag in SERVICES[service]["command"] if flag.startswith("--config"))
    return PurePosixPath(path), yaml.safe_load(on_host(service, path).read_text())


@pytest.mark.parametrize("service", SERVICES)
def test_every_mount_exists(service):
    for source, _ in mounts(service):
        assert (ROOT / source).exists() if source.startswith("./") else source in COMPOSE["volumes"]


@pytest.mark.parametrize("service", SERVICES.values(), ids=SERVICES)
def test_images_are_pinned_and_ports_are_on_loopback(service):
    image = service.get("image") or (ROOT / service["build"]["dockerfile"]).read_text().split()[1]
    assert re.search(r":v?\d+\.\d+\.\d+", image)
    assert all(port.startswith("127.0.0.1:") for port in service.get("ports", ()))


def test_prometheus_finds_the_rules():
    path, prometheus = settings("prometheus")
    (rules,) = prometheus["rule_files"]
    assert yaml.safe_load(on_host("prometheus", path.parent / rules).read_text())["groups"]


def test_grafana_finds_the_dashboards():
    provisioning = on_host("grafana", "/etc/grafana/provisioning/dashboards/cachemeter.yml")
    (provider,) = yaml.safe_load(provisioning.read_text())["providers"]
    dashboards = set(on_host("grafana", provider["options"]["path"]).glob("*.json"))
    home = SERVICES["grafana"]["environment"]["GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH"]
    assert len(dashboards) == 3
    assert on_host("grafana", home) in dashboards


def test_jaeger_listens_where_the_collector_sends_and_stores_in_its_volume():
    jaeger, collector = settings("jaeger")[1], settings("collector")[1]
    listening = jaeger["receivers"]["otlp"]["protocols"]["grpc"]["endpoint"]
    assert collector["exporters"]["otlp_grpc/jaeger"]["endpoint"] == listening.replace("0.0.0.0", "jaeger")
    (backend,) = jaeger["extensions"]["jaeger_storage"]["backends"].values()
    for folder in backend["badger"]["directories"].values():
        assert PurePosixPath(folder).is_relative_to(dict(mounts("jaeger"))["jaeger"])


def test_records_and_spans_reach_serve_which_stores_in_its_volume():
    collector = settings("collector")[1]
    for signal in "traces", "logs":
        assert "otlp_http/serve" in collector["service"]["pipelines"][signal]["exporters"]
    entry = json.loads((ROOT / SERVICES["serve"]["build"]["dockerfile"]).read_text().partition("ENTRYPOINT")[2])
    parser = argparse.ArgumentParser()
    serve.add_arguments(parser)
    options = parser.parse_args(entry[2:])
    assert collector["exporters"]["otlp_http/serve"]["endpoint"] == f"http://serve:{options.port}"
    assert (options.host, options.record) == ("0.0.0.0", dict(mounts("serve"))["serve"])


def test_the_demo_image_gets_every_package_of_the_wheel():
    packages = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["hatch"]["build"]["targets"]["wheel"]
    copied = re.findall(r"^!(.+)", (ROOT / ".dockerignore").read_text(), re.MULTILINE)
    assert all((ROOT / path).exists() for path in copied)
    for package in packages["packages"]:
        assert any(PurePosixPath(package).is_relative_to(path) for path in copied)
