# docker compose up -d                   Grafana on localhost:3000, Jaeger on :16686, the live report on :4319
# docker compose --profile demo up -d    the same, with simulated traffic
name: cachemeter

services:
  collector:
    image: otel/opentelemetry-collector-contrib:0.159.0
    command: [--config=/etc/cachemeter/collector.yml]
    ports:
      - 127.0.0.1:${CACHEMETER_OTLP_GRPC_PORT:-4317}:4317
      - 127.0.0.1:${CACHEMETER_OTLP_HTTP_PORT:-4318}:4318
    volumes:
      - ./dashboards/stack/collector.yml:/etc/cachemeter/collector.yml:ro
    # This also stops the Collector first, so that it can hand on what it holds.
    depends_on: [jaeger, prometheus, serve]
    restart: unless-stopped

  serve:
    build:
      context: .
      dockerfile: dashboards/stack/serve.Dockerfile
    environment:
      # Not through the Collector, which has stopped by the time of the last export.
      OTEL_EXPORTER_OTLP_METRICS_ENDPOINT: http://prometheus:9090/api/v1/otlp/v1/metrics
      OTEL_METRIC_EXPORT_INTERVAL: "15000"
      CACHEMETER_KEY: ${CACHEMETER_KEY:-}
    ports:
      - 127.0.0.1:${CACHEMETER_REPORT_PORT:-4319}:4318
    volumes:
      - serve:/records
    depends_on: [prometheus]
    restart: unless-stopped

  jaeger:
    # Later versions drop the search API that Grafana's data source calls.
    image: jaegertracing/jaeger:2.19.0
    command: [--config=/etc/cachemeter/jaeger.yml]
    ports:
      - 127.0.0.1:${CACHEMETER_JAEGER_PORT:-16686}:16686
    volumes:
      - ./dashboards/stack/jaeger.yml:/etc/cachemeter/jaeger.yml:ro
      # The image's user is not root, and could not write to a volume mounted elsewhere.
      - jaeger:/tmp
    restart: unless-stopped

  prometheus:
    image: prom/prometheus:v3.13.1
    command:
      - --config.file=/etc/cachemeter/prometheus.yml
      - --storage.tsdb.path=/prometheus
      - --storage.tsdb.retention.time=90d
      - --web.enable-otlp-receiver
    ports:
      - 127.0.0.1:${CACHEMETER_PROMETHEUS_PORT:-9090}:9090
    volumes:
      - ./dashboards/stack/prometheus.yml:/etc/cachemeter/prometheus.yml:ro
      - ./dashboards/cachemeter_dashboards/alerts.yml:/etc/cachemeter/alerts.yml:ro
      - prometheus:/prometheus
    restart: unless-stopped

  grafana:
    image: grafana/grafana:13.1.0
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/cachemeter/dashboards/overview.json
    ports:
      - 127.0.0.1:${CACHEMETER_GRAFANA_PORT:-3000}:3000
    volumes:
      - ./dashboards/stack/grafana-datasources.yml:/etc/grafana/provisioning/datasources/cachemeter.yml:ro
      - ./dashboards/stack/grafana-dashboards.yml:/etc/grafana/provisioning/dashboards/cachemeter.yml:ro
      - ./dashboards/cachemeter_dashboards:/etc/cachemeter/dashboards:ro
      - grafana:/var/lib/grafana
    depends_on: [jaeger, prometheus]
    restart: unless-stopped

  demo:
    profiles: [demo]
    build:
      context: .
      dockerfile: dashboards/demo/Dockerfile
    environment:
      OTEL_EXPORTER_OTLP_ENDPOINT: http://collector:4318
      OTEL_METRIC_EXPORT_INTERVAL: "10000"
      CACHEMETER_KEY: ${CACHEMETER_KEY:-only-for-simulated-traffic}
    stop_signal: SIGINT
    stop_grace_period: 30s
    depends_on: [collector]

volumes:
  grafana:
  jaeger:
  prometheus:
  serve:
