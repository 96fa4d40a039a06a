receivers:
  otlp:
    protocols:
      # Inside the container. Compose publishes these on the host's loopback only.
      grpc:
        endpoint: 0.0.0.0:4317
      http:
        endpoint: 0.0.0.0:4318

processors:
  memory_limiter:
    check_interval: 1s
    limit_mib: 512
  # Prometheus rejects deltas. Cumulative metrics pass through unchanged.
  deltatocumulative:
    # As long as the dashboards look back. After the default 5 minutes, a frozen function's totals would restart.
    max_stale: 72h
  batch:

exporters:
  otlp_grpc/jaeger:
    endpoint: jaeger:4317
    tls:
      insecure: true
  otlp_http/prometheus:
    endpoint: http://prometheus:9090/api/v1/otlp
  otlp_http/serve:
    endpoint: http://serve:4318
    # cachemeter serve waits only seconds for a call's record and for earlier calls, so these keep their order and pace.
    retry_on_failure:
      initial_interval: 1s
      max_interval: 2s
      max_elapsed_time: 0s
    sending_queue:
      num_consumers: 1
      sizer: bytes
      queue_size: 50_000_000
      # Spans can carry whole prompts, and a request that is too large is refused for good.
      batch: {flush_timeout: 200ms, min_size: 1_000_000, max_size: 16_000_000}

service:
  pipelines:
    traces:
      receivers: [otlp]
      processors: [memory_limiter, batch]
      exporters: [otlp_grpc/jaeger, otlp_http/serve]
    # Workers that have CACHEMETER_KEY send their records as log events.
    logs:
      receivers: [otlp]
      processors: [memory_limiter, batch]
      exporters: [otlp_http/serve]
    metrics:
      receivers: [otlp]
      processors: [memory_limiter, deltatocumulative, batch]
      exporters: [otlp_http/prometheus]
