rule_files: [alerts.yml]

otlp:
  # Makes the service_version label, by which the Misses dashboard compares releases.
  promote_resource_attributes: [service.version]

storage:
  tsdb:
    # The Collector's retries can arrive after newer exports.
    out_of_order_time_window: 30m
