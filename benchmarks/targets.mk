.PHONY: bench-placement bench-misses bench-overhead bench-scale bench-serve bench-fleet bench-records bench-forecasts bench-logs bench-traces bench-search

bench-placement: $(VENV)/.dev
	$(BIN)/python -m benchmarks.placement --report

# TRACES is a folder of real traces.
bench-traces: $(VENV)/.dev
	$(BIN)/python -m benchmarks.real $(TRACES) $(ARGS)

bench-search: $(VENV)/.dev
	$(BIN)/python -m benchmarks.placement.search $(ARGS)

bench-misses: $(VENV)/.dev
	$(BIN)/python -m benchmarks.pairs --report

bench-serve: $(VENV)/.dev
	$(BIN)/python -m benchmarks.serve $(ARGS)

bench-scale: $(VENV)/.dev
	$(BIN)/python -m benchmarks.scale

bench-fleet: $(VENV)/.dev
	$(BIN)/python -m benchmarks.fleet --seeds 201

bench-records: $(VENV)/.dev
	$(BIN)/python -m benchmarks.records $(ARGS)

# TRACES is a folder of real traces and recordings. Without it, only the seeded workloads run.
bench-forecasts: $(VENV)/.dev
	$(BIN)/python -m benchmarks.forecasts --report $(if $(TRACES),--traces $(TRACES)) $(ARGS)

# In an environment of its own, with the peers that it is measured against.
bench-overhead: .cache/overhead/.installed
	.cache/overhead/bin/python -m benchmarks.sdk_overhead $(ARGS)

.cache/overhead/.installed: pyproject.toml benchmarks/sdk_overhead/peers.txt
	$(PYTHON) -m venv .cache/overhead
	.cache/overhead/bin/pip install --quiet --editable '.[dev]' --requirement benchmarks/sdk_overhead/peers.txt
	@touch $@

bench-logs: $(VENV)/.dev .cache/log-peers/.installed
	$(BIN)/python -m benchmarks.logs --peers .cache/log-peers/bin $(ARGS)

.cache/log-peers/.installed: benchmarks/logs/peers.txt
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet --requirement $<
	@touch $@
