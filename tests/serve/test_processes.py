"""The command, and workers that export their records themselves, each in a process of its own."""

import json
import os
import signal
import subprocess
import sys

import pytest
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest

from cachemeter import cli, read_report
from tests.collector import Receiver, exporting_to, grpc_receiver, http_receiver
from tests.serve.support import Server, command
from tests.support import ROOT

START = """
import os, signal, sys, cachemeter
from tests.agent import Agent, SYSTEM, conversation
from tests.records.support import ask
recorder, agent = cachemeter.instrument(), Agent()
def call(*turns):
    for turn in turns:
        ask(agent, conversation(turn), f"It is 10:0{turn}.\\n{SYSTEM}")
"""
FORK_AND_DIE = """
call(1, 2)
if not os.fork():
    call(3, 4)
    os._exit(0)
os.wait()
call(5)
os.kill(os.getpid(), signal.SIGTERM)
signal.pause()
"""
OWN_PROVIDER = """
from opentelemetry import logs
from opentelemetry.exporter.otlp.proto.http.log_exporter import OTLPLogExporter
from opentelemetry.sdk.logs import LoggerProvider, export
from opentelemetry.sdk.resources import Resource
provider = LoggerProvider(Resource({"whose": "the application's"}))
provider.add_log_record_processor(export.BatchLogRecordProcessor(OTLPLogExporter()))
logs.set_logger_provider(provider)
"""


def run(script, port, protocol="http/protobuf", **variables):
    slow = {"OTEL_LOGS_EXPORTER": "", "OTEL_BLRP_SCHEDULE_DELAY": "600000", "CACHEMETER_KEY": "secret"}
    environment = os.environ | exporting_to(port, protocol) | slow | variables
    command = [sys.executable, "-W", "error::DeprecationWarning:cachemeter", "-c", START + script]
    return subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True, timeout=120)


def records(receiver):
    return [
        (str(resource.resource), json.loads(event.body.string_value))
        for request in map(ExportLogsServiceRequest.FromString, receiver.logs)
        for resource in request.resource_logs
        for scope in resource.scope_logs
        for event in scope.log_records
    ]


def test_one_endpoint_takes_a_forking_worker_and_a_kill_loses_nothing(tmp_path, clock):
    with command(tmp_path) as (_, client):
        ended = run(FORK_AND_DIE, client.port)
    assert (ended.returncode, ended.stderr) == (-signal.SIGTERM, "")

    report = read_report(tmp_path)
    assert (report.total_calls, report.skipped) == (5, ())
    assert [row.miss_cause for row in report.rows[1:]] == ["system-changed"] * 4
    clock.now = 4e9
    with Server(tmp_path, clock) as server:
        assert server.report() == json.loads(report.to_json())


def test_the_command_says_why_it_cannot_start_and_stops_cleanly(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("gc.set_threshold", lambda *_: None)
    monkeypatch.setattr("sys.setswitchinterval", lambda _: None)
    (tmp_path / "file").touch()
    with command(tmp_path / "used") as (process, client):
        for port, folder, why in (
            (0, "used", "another cachemeter serve is using"),
            (client.port, "free", f"cannot listen on 127.0.0.1:{client.port}"),
            (0, "file", "cannot use"),
        ):
            assert cli.main(["serve", "--port", str(port), "--record", str(tmp_path / folder)]) == 2
            assert why in capsys.readouterr().err
        assert b"<html" in client.request("GET", "/").body
        process.terminate()
        assert (process.wait(60), process.stderr.read()) == (0, "")

    monkeypatch.setitem(sys.modules, "aiohttp", None)
    assert cli.main(["serve", "--port", "0", "--record", str(tmp_path)]) == 2
    assert "pip install '.[serve]'" in capsys.readouterr().err


def test_records_go_through_the_applications_provider_whatever_the_sampler_keeps():
    with http_receiver(receiver := Receiver()) as port:
        ended = run(OWN_PROVIDER + FORK_AND_DIE, port, OTEL_TRACES_SAMPLER="always_off")
    assert (ended.stderr, receiver.call_spans()) == ("", 0)
    assert sorted(record["number"] for _, record in records(receiver)) == [1, 1, 2, 2, 3]
    assert all("whose" in resource for resource, _ in records(receiver))


def test_records_leave_by_grpc_too_and_those_past_the_queue_are_counted():
    script = """
import cachemeter.otel.background
cachemeter.otel.background.Repeater.nudge = lambda _: None
call(1, 2, 3)
"""
    with grpc_receiver(receiver := Receiver()) as port:
        run(script, port, "grpc", OTEL_BLRP_MAX_QUEUE_SIZE="2")
    assert [record["number"] for _, record in records(receiver)] == [1, 2]
    assert receiver.total("dropped.records", reason="queue-full") == 1


@pytest.mark.parametrize("variable", ["CACHEMETER_KEY=", "OTEL_LOGS_EXPORTER=none"])
def test_no_record_leaves_without_a_key_or_with_logs_off(variable):
    with http_receiver(receiver := Receiver()) as port:
        run("call(1)", port, **dict([variable.split("=")]))
    assert (receiver.calls(), receiver.logs) == (1, [])
