STACK := $(CURDIR)/.cache/stack
STACK_SERVERS := $(STACK)/prometheus/root/usr/bin/prometheus $(STACK)/conda/bin/jaeger-all-in-one
STACK_PYTEST := $(STACK)/venv/bin/pytest -q
WITH_A_COLLECTOR := checks/stack/test_collector.py checks/stack/test_fleet.py

.PHONY: dashboards check-stack check-collector jaeger-screenshot

dashboards: $(VENV)/.dev
	$(BIN)/python -m dashboards.generator

# These three need Debian, micromamba and chromium.
check-stack: $(STACK)/venv/.installed $(STACK_SERVERS)
	$(STACK_PYTEST) checks/stack $(addprefix --ignore=,$(WITH_A_COLLECTOR))

check-collector: $(STACK)/venv/.installed $(STACK_SERVERS) $(STACK)/otelcol
	$(STACK_PYTEST) $(WITH_A_COLLECTOR)

jaeger-screenshot: $(STACK)/venv/.installed $(STACK_SERVERS)
	$(STACK)/venv/bin/python -m checks.stack.screenshot docs/images/jaeger-trace.png

$(STACK)/venv/.installed: pyproject.toml
	$(PYTHON) -m venv $(STACK)/venv
	$(STACK)/venv/bin/pip install --quiet --editable '.[demo,serve]' playwright pytest PyYAML \
		opentelemetry-exporter-prometheus opentelemetry-exporter-zipkin-json
	@touch $@

$(STACK)/prometheus/root/usr/bin/prometheus:
	checks/stack/debian.sh $(STACK)/prometheus prometheus promtool

$(STACK)/conda/bin/jaeger-all-in-one:
	micromamba create --quiet --yes --prefix $(STACK)/conda --channel conda-forge jaeger-all-in-one docker-compose

$(STACK)/go/root:
	checks/stack/debian.sh $(STACK)/go golang-opentelemetry-collector-dev golang-go

$(STACK)/otelcol: checks/stack/collector.go | $(STACK)/go/root
	GOPATH=$(STACK)/go/root/usr/share/gocode GOCACHE=$(STACK)/go/build GO111MODULE=off GOPROXY=off CGO_ENABLED=0 \
		$(STACK)/go/root/usr/lib/go-1.*/bin/go build -o $@ $<
