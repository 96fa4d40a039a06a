# One shard: cachemeter serve, behind a Collector that takes the balancer's gRPC.
name: cachemeter-shard

services:
  collector:
    extends: {file: ../../docker-compose.yml, service: collector}
    command: [--config=/etc/cachemeter/collector.yml, --config=/etc/cachemeter/shard.yml]
    ports: !override
      - ${CACHEMETER_ADDRESS:?give this machine's address on the private network}:4317:4317
    volumes:
      - ./shard.yml:/etc/cachemeter/shard.yml:ro
    depends_on: !override [serve]

  serve:
    extends: {file: ../../docker-compose.yml, service: serve}
    environment:
      OTEL_EXPORTER_OTLP_METRICS_ENDPOINT: http://${CACHEMETER_BALANCER:?give the balancer's address}:9091/api/v1/otlp/v1/metrics
    depends_on: !reset []

volumes:
  serve:
