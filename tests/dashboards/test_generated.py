import json
import re

import pytest

from cachemeter.otel import metrics
from cachemeter.serve import metrics as fleet
from dashboards.generator import OUTPUT, files
from dashboards.generator.sources import gauge_name, series_name

DASHBOARDS = [json.loads(path.read_text()) for path in sorted(OUTPUT.glob("*.json"))]
PANELS = [pytest.param(board, panel, id=panel["title"]) for board in DASHBOARDS for panel in board["panels"]]


def units(panel):
    settings = [setting for override in panel["fieldConfig"]["overrides"] for setting in override["properties"]]
    return {panel["fieldConfig"]["defaults"].get("unit"), *(each["value"] for each in settings if each["id"] == "unit")}


def test_the_committed_files_are_not_stale():
    committed = {path.name: path.read_text() for path in OUTPUT.iterdir() if path.suffix in (".json", ".yml")}
    assert committed == files(), "run `make dashboards`"


def test_every_metric_is_shown_and_no_other():
    queried = set(re.findall(r"cachemeter_\w+", "".join(files().values())))
    assert queried == {*map(series_name, metrics.COUNTERS | fleet.COUNTERS), *map(gauge_name, fleet.GAUGES)}


@pytest.mark.parametrize(("board", "panel"), PANELS)
def test_a_panel_follows_the_variables(board, panel):
    declared = {variable["name"] for variable in board["templating"]["list"]}
    assert set(re.findall(r"\$\{?([a-z]\w*)", json.dumps(panel))) <= declared
    for target in panel["targets"]:
        assert panel["datasource"]["uid"] == target["datasource"]["uid"] == "${datasource}"
        for matchers in re.findall(r"_total\{(.*?)}", target["expr"]):
            assert re.findall(r'=~"\$(\w+)"', matchers) == ["service", "provider", "model", "site"]


@pytest.mark.parametrize(("board", "panel"), PANELS)
def test_a_panel_invents_no_zero_and_counts_what_its_dollars_leave_out(board, panel):
    assert not any(re.search(r"vector\(0|\bor (on ?\(\) )?vector", target["expr"]) for target in panel["targets"])
    if units(panel) & {"percentunit", "currencyUSD"}:
        assert "unmeasured" in panel["fieldConfig"]["defaults"]["noValue"]
    if "currencyUSD" in units(panel) and "_total" in panel["targets"][0]["expr"]:  # A forecast is whole, or unknown.
        row = [other for other in board["panels"] if other["gridPos"]["y"] == panel["gridPos"]["y"]]
        beside = row if panel["type"] == "stat" else [panel]
        assert any("unpriced" in target["legendFormat"].lower() for each in beside for target in each["targets"])


@pytest.mark.parametrize("board", DASHBOARDS, ids=lambda board: board["uid"])
def test_the_panels_fill_the_grid_without_overlap(board):
    boxes = [panel["gridPos"] for panel in board["panels"]]
    cells = [(box["y"] + y, box["x"] + x) for box in boxes for y in range(box["h"]) for x in range(box["w"])]
    assert sorted(cells) == [(y, x) for y in range(max(cells)[0] + 1) for x in range(24)]
