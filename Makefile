PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test lint

demo: $(VENV)/.demo
	$(BIN)/cachemeter demo --html demo.html

test: $(VENV)/.dev
	$(BIN)/pytest -q --numprocesses auto --maxprocesses 4

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache --no-logo

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

# One stamp for each extra.
$(VENV)/.%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[$*]'
	@touch $@

.PRECIOUS: $(VENV)/.%

# Slow checks with real servers, other versions or other packages.
include benchmarks/targets.mk $(wildcard checks/*/targets.mk)
