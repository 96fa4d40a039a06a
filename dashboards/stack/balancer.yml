# Given after collector.yml, this sends each service's spans and records to one of several shards.
exporters:
  load_balancing:
    # Not `routing_key: service`, which hashes a name one way for spans and another for logs. A call would then reach
    # two shards, and both would count it.
    routing_key: attributes
    routing_attributes: [service.name]
    resolver:
      static:
        hostnames: ${env:CACHEMETER_SHARDS}
    protocol:
      otlp:
        tls:
          insecure: true
        retry_on_failure:
          initial_interval: 1s
          max_interval: 2s

service:
  pipelines:
    traces:
      exporters: [otlp_grpc/jaeger, load_balancing]
    logs:
      exporters: [load_balancing]
