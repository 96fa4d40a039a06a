.PHONY: check-serve

check-serve: $(VENV)/.dev .cache/serve-node/.installed .cache/oldest-otel/.installed
	$(BIN)/pytest -q checks/serve

.cache/serve-node/.installed: checks/serve/package.json
	mkdir -p $(@D)
	cp $< $(@D)
	npm install --prefix $(@D) --silent
	@touch $@

# The oldest OpenTelemetry that is supported, whose logs have only private names.
.cache/oldest-otel/.installed: pyproject.toml
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet --editable '.[serve,demo]' opentelemetry-sdk==1.39.0 opentelemetry-exporter-otlp==1.39.0
	@touch $@
