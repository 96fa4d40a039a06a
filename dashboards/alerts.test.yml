# promtool test rules dashboards/alerts.test.yml
# Samples are a minute apart. Where traffic changes, it does so after the first hour.
rule_files: [cachemeter_dashboards/alerts.yml]

tests:
  - name: a healthy site
    input_series:
      - series: &measured cachemeter_calls_total{job="shop",site="agent",model="a",state="known",cost="known"}
        values: 0+10x120
      - series: &read cachemeter_tokens_total{job="shop",site="agent",model="a",kind="read"}
        values: 0+900x120
      - series: &write cachemeter_tokens_total{job="shop",site="agent",model="a",kind="write"}
        values: 0+100x120
      - series: &spent cachemeter_spent_usd_total{job="shop",site="agent",model="a"}
        values: 0+20x120
      - series: &baseline cachemeter_baseline_usd_total{job="shop",site="agent",model="a"}
        values: 0+100x120
    promql_expr_test: &quiet
      - expr: count_over_time(ALERTS[1d])
        eval_time: 120m
        exp_samples: []

  - name: a release writes the cache and never reads it
    input_series:
      - {series: *measured, values: 0+10x120}
      - {series: *read, values: 0+900x60 54000x59}
      - {series: *write, values: 0+100x60 7000+1000x59}
      - {series: *spent, values: 0+20x60 1325+125x59}
      - {series: *baseline, values: 0+100x120}
    alert_rule_test:
      - {eval_time: 62m, alertname: CachemeterHitRateFell}
      - eval_time: 80m
        alertname: CachemeterHitRateFell
        exp_alerts: &hit_rate_fell
          - exp_labels: {severity: warning, job: shop, site: agent, model: a}
            exp_annotations:
              summary: The hit rate of agent in shop fell to 0% on a.
              description: The Misses dashboard has the cause and the release.
              counted_by: each worker
      - {eval_time: 80m, alertname: CachemeterCostsMoreThanItSaves}
      - eval_time: 120m
        alertname: CachemeterCostsMoreThanItSaves
        exp_alerts: &costs_more
          - exp_labels: {severity: warning, job: shop, site: agent}
            exp_annotations:
              summary: Input at agent in shop costs 125% of what it would with no cache.
              description: Cache writes are not being read. The Misses dashboard has the cause.
              counted_by: each worker
      - {eval_time: 80m, alertname: CachemeterCoverageFell}

  - name: the same in scripts that export once each
    input_series:
      - {series: 'cachemeter_calls_total{job="shop",site="agent",model="a",state="known",instance="1"}', values: _ 30}
      - {series: 'cachemeter_tokens_total{job="shop",site="agent",model="a",kind="read",instance="1"}', values: _ 900}
      - {series: *measured, values: _x60 30}
      - {series: *read, values: _x60 0}
      - {series: *write, values: _x60 1000}
      - {series: *spent, values: _x60 125}
      - {series: *baseline, values: _x60 100}
    alert_rule_test:
      - {eval_time: 70m, alertname: CachemeterHitRateFell, exp_alerts: *hit_rate_fell}
      - {eval_time: 70m, alertname: CachemeterCostsMoreThanItSaves, exp_alerts: *costs_more}

  - name: a gateway drops the cache counts, which is not a miss
    input_series:
      - {series: *measured, values: 0+10x60 600x59}
      - {series: *read, values: 0+900x60 54000x59}
      - {series: *write, values: 0+100x60 6000x59}
      - {series: *spent, values: 0+20x60 1200x59}
      - {series: *baseline, values: 0+100x60 6000x59}
      - series: &unmeasured cachemeter_calls_total{job="shop",site="agent",model="a",state="unknown",reason="no-cache-fields",cost="unknown"}
        values: _x61 10+10x59
      - series: &unmeasured_input cachemeter_tokens_total{job="shop",site="agent",model="a",kind="unmeasured"}
        values: _x61 1000+1000x59
    alert_rule_test:
      - {eval_time: 62m, alertname: CachemeterCoverageFell}
      - eval_time: 80m
        alertname: CachemeterCoverageFell
        exp_alerts:
          - exp_labels: {severity: warning, job: shop, site: agent}
            exp_annotations:
              summary: Only 0% of calls at agent in shop report cache usage.
              description: The others are unmeasured, which is not a miss. The Overview dashboard has their reasons.
              counted_by: each worker
    promql_expr_test: &quiet_but_for_coverage
      - expr: count_over_time(ALERTS{alertname!="CachemeterCoverageFell"}[1d])
        eval_time: 120m
        exp_samples: []

  - name: of a site's two models, the one that hits stops reporting
    input_series:
      - {series: *measured, values: 0+10x60 600x59}
      - {series: *read, values: 0+900x60 54000x59}
      - {series: *unmeasured, values: _x61 10+10x59}
      - {series: *unmeasured_input, values: _x61 1000+1000x59}
      - {series: 'cachemeter_calls_total{job="shop",site="agent",model="b",state="known"}', values: 0+10x120}
      - {series: 'cachemeter_tokens_total{job="shop",site="agent",model="b",kind="read"}', values: 0x120}
      - {series: 'cachemeter_tokens_total{job="shop",site="agent",model="b",kind="fresh"}', values: 0+1000x120}
    promql_expr_test: *quiet_but_for_coverage

  - name: traffic that was never measured
    input_series:
      - {series: *unmeasured, values: 0+10x120}
      - {series: *unmeasured_input, values: 0+1000x120}
    promql_expr_test: *quiet

  - name: the provider is down
    input_series:
      - {series: *measured, values: 0+10x60 600x59}
      - {series: *read, values: 0+900x60 54000x59}
      - series: cachemeter_calls_total{job="shop",site="agent",model="a",state="unknown",reason="call-failed"}
        values: _x61 10+10x59
    promql_expr_test: *quiet

  - name: a few cold calls after a quiet spell
    input_series:
      - {series: *measured, values: 0+10x10 100x79 105x29}
      - {series: *read, values: 0+900x10 9000x109}
      - {series: *write, values: 0+100x10 1000x79 1500x29}
      - {series: *spent, values: 0+20x10 200x79 262x29}
      - {series: *baseline, values: 0+100x10 1000x79 1050x29}
    promql_expr_test: *quiet

  - name: a site that never used the cache
    input_series:
      - {series: *measured, values: 0+10x120}
      - {series: *read, values: 0x120}
      - {series: 'cachemeter_tokens_total{job="shop",site="agent",model="a",kind="fresh"}', values: 0+1000x120}
      - {series: *spent, values: 0+0.30000001x120}
      - {series: *baseline, values: 0+0.3x120}
    promql_expr_test: *quiet

  - name: a restart resets the counters
    input_series:
      - {series: *measured, values: 0+10x60 10+10x59}
      - {series: *read, values: 0+900x60 900+900x59}
      - {series: *write, values: 0+100x60 100+100x59}
      - {series: *spent, values: 0+20x60 20+20x59}
      - {series: *baseline, values: 0+100x60 100+100x59}
    promql_expr_test: *quiet

  - name: spans are dropped once
    input_series:
      - series: cachemeter_dropped_spans_total{job="shop",reason="queue-full"}
        values: _x60 40x59
    alert_rule_test:
      - eval_time: 70m
        alertname: CachemeterSpansDropped
        exp_alerts:
          - exp_labels: {severity: warning, job: shop, reason: queue-full}
            exp_annotations:
              summary: "shop dropped 40 spans: queue-full."
              description: The collector is too slow or refuses them. Traces have gaps, and the metrics are still exact.
      - {eval_time: 90m, alertname: CachemeterSpansDropped}

  - name: the fleet's figures are used while it has the calls, for a job with a namespace
    input_series:
      - {series: 'cachemeter_calls_total{job="eu/shop",site="agent",cost="known"}', values: 0+10x120}
      - {series: 'cachemeter_spent_usd_total{job="eu/shop",site="agent"}', values: 0+150x120}
      - {series: 'cachemeter_baseline_usd_total{job="eu/shop",site="agent"}', values: 0+100x120}
      - {series: 'cachemeter_fleet_calls_total{service="eu/shop",site="agent",cost="known"}', values: 0+10x80}
      - {series: 'cachemeter_fleet_spent_usd_total{service="eu/shop",site="agent"}', values: 0+125x80}
      - {series: 'cachemeter_fleet_baseline_usd_total{service="eu/shop",site="agent"}', values: 0+100x80}
    alert_rule_test:
      - eval_time: 80m
        alertname: CachemeterCostsMoreThanItSaves
        exp_alerts:
          - exp_labels: {severity: warning, job: eu/shop, site: agent}
            exp_annotations:
              summary: Input at agent in eu/shop costs 125% of what it would with no cache.
              description: Cache writes are not being read. The Misses dashboard has the cause.
              counted_by: cachemeter serve
      - eval_time: 90m
        alertname: CachemeterCostsMoreThanItSaves
        exp_alerts:
          - exp_labels: {severity: warning, job: eu/shop, site: agent}
            exp_annotations:
              summary: Input at agent in eu/shop costs 150% of what it would with no cache.
              description: Cache writes are not being read. The Misses dashboard has the cause.
              counted_by: each worker

  - name: serve starts and stops beside a healthy site
    input_series:
      - {series: *measured, values: 0+10x120}
      - {series: *read, values: 0+900x120}
      - {series: *write, values: 0+100x120}
      - {series: 'cachemeter_fleet_calls_total{service="shop",site="agent",model="a",state="known"}', values: _x20 0+10x75}
      - {series: 'cachemeter_fleet_tokens_total{service="shop",site="agent",model="a",kind="read"}', values: _x20 0+900x75}
      - {series: 'cachemeter_fleet_tokens_total{service="shop",site="agent",model="a",kind="write"}', values: _x20 0+100x75}
      - {series: 'cachemeter_fleet_missing_records_total{service="shop"}', values: _x20 0x75}
    promql_expr_test: *quiet

  - name: records are dropped, and serve misses them
    input_series:
      - {series: 'cachemeter_dropped_records_total{job="shop",reason="export-failed"}', values: _x60 40x59}
      - {series: 'cachemeter_fleet_missing_records_total{job="cachemeter-serve",service="shop"}', values: 0x60 40x59}
    alert_rule_test:
      - eval_time: 70m
        alertname: CachemeterRecordsDropped
        exp_alerts:
          - exp_labels: {severity: warning, job: shop, reason: export-failed}
            exp_annotations:
              summary: "shop dropped 40 records: export-failed."
              description: The collector is too slow or refuses logs. cachemeter serve cannot diagnose those calls.
      - eval_time: 70m
        alertname: CachemeterRecordsMissing
        exp_alerts:
          - exp_labels: {severity: warning, job: shop}
            exp_annotations:
              summary: 40 records of shop did not reach cachemeter serve in time.
              description: Its figures may lack those calls. Unless the workers dropped them, see the collector's log.
      - {eval_time: 90m, alertname: CachemeterRecordsDropped}
      - {eval_time: 90m, alertname: CachemeterRecordsMissing}
