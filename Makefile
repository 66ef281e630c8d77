# Each target does its own set-up. All that it needs is make, and Python 3.11 or later.
PYTHON ?= python3
BIN := .venv/bin
# The demo does not wait for the test tools, which are most of the download.
RUNS := .venv/.runs
READY := .venv/.ready

.PHONY: help setup servers up test lint schemas bench chaos

help:
	@echo "make up       run the demo on this machine; ARGS='--port 8080' passes options"
	@echo "make test     run the tests; ARGS='tests/pricing' picks some"
	@echo "make setup    only install costmeter and its test tools into .venv"
	@echo "make lint     check style, types and layers"
	@echo "make schemas  write schemas/ from the models"
	@echo "make bench    run the benchmarks"
	@echo "make chaos    run the long fault tests"

define install
@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("costmeter needs Python 3.11 or later: make PYTHON=python3.11 ...")'
@test -x $(BIN)/pip || $(PYTHON) -m venv --clear .venv
$(BIN)/python -m pip install --quiet --disable-pip-version-check -c constraints.txt -e '.[local]' $(1)
@echo done > $(RUNS)
endef

$(RUNS): pyproject.toml constraints.txt
	@echo "Installing costmeter into .venv (first use only)"
	$(call install)

$(READY): pyproject.toml constraints.txt requirements-dev.txt
	@echo "Installing costmeter and its test tools into .venv (first use only; it takes a few minutes)"
	$(call install,-r requirements-dev.txt)
	@echo done > $@

setup: $(READY)

# Fetched ahead, so that the progress shows and no test's time limit covers a download.
servers: $(READY)
	@$(BIN)/python -c 'from costmeter.local.servers import fetch; fetch()'

up: $(RUNS)
	@exec $(BIN)/costmeter up --demo $(ARGS)

test: servers
	$(BIN)/pytest -q --numprocesses auto --maxprocesses 4 --dist loadfile $(ARGS)

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

schemas: $(READY)
	$(BIN)/python scripts/schemas.py

bench: servers
	$(BIN)/python -m benchmarks $(ARGS)

chaos: servers
	$(BIN)/python -m tests.chaos $(ARGS)
