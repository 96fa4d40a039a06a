# Given after collector.yml, this stands before one shard. The balancer speaks only gRPC, and cachemeter serve only HTTP.
receivers:
  otlp:
    protocols:
      grpc:
        # The balancer's batches can be far over the default of 4 MiB.
        max_recv_msg_size_mib: 64

service:
  pipelines:
    traces:
      exporters: [otlp_http/serve]
