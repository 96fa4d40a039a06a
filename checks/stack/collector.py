"""A Collector built from Debian's source, on the stack's configuration, and stand-ins for the parts that it lacks."""

import itertools
import json
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial

import grpc
import yaml
from opentelemetry.proto.collector.logs.v1 import logs_service_pb2, logs_service_pb2_grpc
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2, trace_service_pb2_grpc

from .servers import CONFIGURATION, TOOLS, environment, eventually, free_address, running

COLLECTOR = TOOLS / "otelcol"
BALANCER = yaml.safe_load((CONFIGURATION / "balancer.yml").read_text())


def settings(folder):
    """Writes collector.yml, without the one processor whose source Debian lacks."""
    found = yaml.safe_load((CONFIGURATION / "collector.yml").read_text())
    del found["processors"]["deltatocumulative"]
    found["service"]["pipelines"]["metrics"]["processors"].remove("deltatocumulative")
    (folder / "collector.yml").write_text(yaml.safe_dump(found))
    return folder / "collector.yml"


@contextmanager
def collector(folder, endpoints, *overlays):
    """Yields its addresses, by protocol. `endpoints` has one for each exporter that a pipeline uses."""
    addresses = {"grpc": free_address(), "http": free_address()}
    on_loopback = {
        "receivers": {"otlp": {"protocols": {name: {"endpoint": at} for name, at in addresses.items()}}},
        "exporters": {name: {"endpoint": at} for name, at in endpoints.items()},
        "service": {"telemetry": {"metrics": {"level": "none"}, "logs": {"level": "warn"}}},
    }
    (folder / "loopback.yml").write_text(json.dumps(on_loopback))
    files = settings(folder), *overlays, folder / "loopback.yml"
    with running(COLLECTOR, *(f"--config={file}" for file in files), env=environment()):
        eventually(lambda: socket.create_connection(addresses["http"].split(":"))).close()
        yield addresses


@contextmanager
def _grpc_receiver(on_traces, on_logs=None):
    class Traces(trace_service_pb2_grpc.TraceServiceServicer):
        def Export(self, request, context):
            on_traces(request)
            return trace_service_pb2.ExportTraceServiceResponse()

    class Logs(logs_service_pb2_grpc.LogsServiceServicer):
        def Export(self, request, context):
            on_logs(request)
            return logs_service_pb2.ExportLogsServiceResponse()

    server = grpc.server(ThreadPoolExecutor(1), options=[("grpc.max_receive_message_length", -1)])
    trace_service_pb2_grpc.add_TraceServiceServicer_to_server(Traces(), server)
    logs_service_pb2_grpc.add_LogsServiceServicer_to_server(Logs(), server)
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    try:
        yield f"127.0.0.1:{port}"
    finally:
        server.stop(None)


@contextmanager
def trace_sink():
    """In the place of Jaeger. Yields its address, and the names of the spans that it gets."""
    names = []

    def keep(request):
        scopes = [scope for batch in request.resource_spans for scope in batch.scope_spans]
        names.extend(span.name for scope in scopes for span in scope.spans)

    with _grpc_receiver(keep) as address:
        yield address, names


@contextmanager
def router(shards):
    """In the place of the load-balancing exporter's choice of a shard. It deals them out in turn, where that hashes."""
    attributes, chosen = BALANCER["exporters"]["load_balancing"]["routing_attributes"], {}
    channels = itertools.cycle([grpc.insecure_channel(shard, [("grpc.enable_http_proxy", 0)]) for shard in shards])

    def route(stub, field, request):
        for batch in getattr(request, field):
            key = tuple(each.value.string_value for each in batch.resource.attributes if each.key in attributes)
            if key not in chosen:
                chosen[key] = next(channels)
            stub(chosen[key]).Export(type(request)(**{field: [batch]}))

    traces = partial(route, trace_service_pb2_grpc.TraceServiceStub, "resource_spans")
    with _grpc_receiver(traces, partial(route, logs_service_pb2_grpc.LogsServiceStub, "resource_logs")) as address:
        yield address
