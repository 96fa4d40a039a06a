"""Runs the committed dashboards' queries as Grafana would: variables filled in, at an instant or over steps."""

import json
import re
import time

from .servers import EXPORTED, get_json

DASHBOARDS = {path.stem: json.loads(path.read_text()) for path in sorted(EXPORTED.glob("*.json"))}
TARGETS = [
    (panel, target) for dashboard in DASHBOARDS.values() for panel in dashboard["panels"] for target in panel["targets"]
]
_STEPS = {"1m": 60, "1d": 86_400}


def find(title, name=None):
    (found,) = {
        target["expr"]: (panel, target)
        for panel, target in TARGETS
        if panel["title"] == title and name in (None, target["legendFormat"])
    }.values()
    return found


def unit_of(panel, target):
    for override in panel["fieldConfig"]["overrides"]:
        if override["matcher"]["options"] in (target["refId"], f"Value #{target['refId']}"):
            return next(setting["value"] for setting in override["properties"] if setting["id"] == "unit")
    return panel["fieldConfig"]["defaults"]["unit"]


def filled(expression, seconds, step=60, **chosen):
    values = dict.fromkeys(("service", "provider", "model", "site"), ".*")
    values |= {name: json.dumps(re.escape(value))[1:-1] for name, value in chosen.items()}
    values |= {"__range": f"{seconds}s", "__range_s": str(seconds), "__interval": f"{step}s"}
    return re.sub(r"\$([a-z_]+)", lambda match: values[match[1]], expression)


class View:
    """The dashboards, with a time range and filters chosen, now or some seconds `ahead`."""

    def __init__(self, url, seconds=3600, ahead=0, **chosen):
        self._url, self._seconds, self._ahead, self._chosen = url, seconds, ahead, chosen

    def series(self, panel, target):
        """Pairs of labels and values. A chart's last step is the one that holds the present."""
        now, step = time.time() + self._ahead, _STEPS[panel.get("interval", "1m")]
        query = filled(target["expr"], self._seconds, step, **self._chosen)
        if target["instant"]:
            found = get_json(f"{self._url}/api/v1/query", query=query, time=now)["data"]["result"]
            return [(each["metric"], [float(each["value"][1])]) for each in found]
        end = now // step * step + (0 if "timeFrom" in panel else step)
        steps = {"start": end - max(self._seconds // step, 1) * step, "end": end, "step": step}
        found = get_json(f"{self._url}/api/v1/query_range", query=query, **steps)["data"]["result"]
        return [(each["metric"], [float(value) for _, value in each["values"]]) for each in found]

    def by(self, labels, title, name=None):
        """Each series summed over its steps, by the values of `labels`."""
        found = self.series(*find(title, name))
        totals = {" ".join(metric[label] for label in labels.split()): sum(values) for metric, values in found}
        assert len(totals) == len(found)
        return totals

    def value(self, title, name=None):
        return self.by("", title, name).get("")
