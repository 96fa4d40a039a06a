"""What real emitters export of calls to the simulator, against the simulator's own ledger."""

import json
import os
import subprocess
import sys

import pytest

import cachemeter
from cachemeter.simulator import SimulatedProvider, serve
from checks.logs import workloads
from tests.support import ROOT

IN_PYTHON = ["own", "official", "openllmetry", "openinference", "logfire", "litellm", "litellm-messages"]
IN_NODE = ["vercel", "vercel-metadata", "vercel-legacy", "vercel-5", "vercel-4"]
WITH_WHOLE_REQUESTS = ("openinference", "litellm", "litellm-messages")


@pytest.fixture(scope="module", params=IN_PYTHON + IN_NODE)
def emitted(request):
    emitter, provider = request.param, SimulatedProvider()
    folder = ROOT / ".cache" / "logs" / emitter
    folder.mkdir(parents=True, exist_ok=True)
    program = ["node", "checks/logs/emit.cjs"] if emitter in IN_NODE else [sys.executable, "-m", "checks.logs.emit"]
    variables = os.environ | {"NODE_PATH": str(ROOT / ".cache" / "node" / "node_modules")}
    with serve(provider) as url:
        plan = json.dumps(workloads.plan())
        subprocess.run([*program, emitter, url, folder], input=plan, text=True, cwd=ROOT, env=variables, check=True)
    assert len(provider.ledger) == workloads.CALLS * len(workloads.RUNS)
    return emitter, folder, provider.ledger


@pytest.mark.parametrize(("api", "kind"), workloads.RUNS)
def test_the_report_is_true_to_the_ledger(emitted, api, kind):
    emitter, folder, ledger = emitted
    billed = ledger[workloads.RUNS.index((api, kind)) * workloads.CALLS :][: workloads.CALLS]
    report = cachemeter.read_report(folder / f"{api}-{kind}.jsonl")
    assert (report.total_calls, report.skipped) == (workloads.CALLS, ())
    has_no_read_count = (emitter, api) == ("vercel-5", "openai") and kind != "streamed"
    for row, truth in zip(report.rows, billed, strict=True):
        assert row.input_tokens.value == truth.input
        # Several emitters leave a 0 out, or may have invented it.
        assert row.read_tokens.value == truth.read if row.read_tokens.is_known else truth.read == 0 or has_no_read_count
        assert not row.write_tokens.is_known or row.write_tokens.value == truth.write
    if api == "anthropic" and kind != "unmarked":  # By default, version 7 does not say how long a write is for.
        assert report.priced_calls == (0 if emitter == "vercel" else workloads.CALLS)
    expected = set()
    if kind == "clock" and (emitter, api) != ("own", "openai"):  # Our own spans hold no prompt.
        expected = {"system-changed"}
    elif (api, kind) == ("anthropic", "unmarked") and emitter in WITH_WHOLE_REQUESTS:
        expected = {"not-marked"}
    assert {miss.cause for miss in report.misses} - {"cold-start"} == expected
