# Without this file, Jaeger keeps traces in memory and a restart loses them.
extensions:
  jaeger_storage:
    backends:
      disk:
        badger:
          ephemeral: false
          directories:
            keys: /tmp/jaeger/keys
            values: /tmp/jaeger/values
          ttl:
            spans: 336h
  jaeger_query:
    storage:
      traces: disk
    http:
      endpoint: 0.0.0.0:16686

receivers:
  otlp:
    protocols:
      grpc:
        endpoint: 0.0.0.0:4317

exporters:
  jaeger_storage_exporter:
    trace_storage: disk

service:
  extensions: [jaeger_storage, jaeger_query]
  pipelines:
    traces:
      receivers: [otlp]
      exporters: [jaeger_storage_exporter]
