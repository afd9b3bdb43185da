PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet
BENCHMARKS := sweep figures lab site network optimizer muon fit monitor restart tuning

.PHONY: run site test lint bench

run: .venv/installed bundle
	$(BIN)/ravine lab

site: .venv/installed bundle
	$(BIN)/ravine lab --export site/

test: lint bundle browser
	$(BIN)/pytest -q -n 2 --dist loadfile

lint: .venv/installed-test lint-frontend
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

bench: .venv/installed-bench bundle browser
	@for name in $(BENCHMARKS); do echo "== $$name"; $(BIN)/python -m benchmarks.$$name || exit; done

$(BIN)/python:
	$(PYTHON) -m venv .venv

# Dependency groups need pip 25.1.
.venv/installed: pyproject.toml | $(BIN)/python
	$(PIP) "pip>=25.1"
	$(PIP) --editable . --group bundle
	touch $@

.venv/installed-%: .venv/installed
	$(PIP) --group $*
	touch $@

include frontend/frontend.mk
bundle lint-frontend: .venv/installed
browser: .venv/installed-test
