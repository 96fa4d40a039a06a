# Given after docker-compose.yml, this makes its Collector send to the shards that CACHEMETER_SHARDS lists.
services:
  collector:
    command: [--config=/etc/cachemeter/collector.yml, --config=/etc/cachemeter/balancer.yml]
    environment:
      CACHEMETER_SHARDS: "[${CACHEMETER_SHARDS:?list each shard as host:port, with commas between}]"
    ports:
      - ${CACHEMETER_ADDRESS:?give this machine's address on the private network}:4317:4317
      - ${CACHEMETER_ADDRESS}:4318:4318
    volumes:
      - ./dashboards/stack/balancer.yml:/etc/cachemeter/balancer.yml:ro
    depends_on: !override [jaeger, prometheus]

  serve: !reset null

  prometheus:
    # The shards send their metrics here.
    ports:
      - ${CACHEMETER_ADDRESS}:9091:9090
