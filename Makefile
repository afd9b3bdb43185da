PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --no-compile
PYTEST := OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -q
BENCHMARKS := sweep figures lab site network optimizer muon fit monitor restart tuning

# Modules are compiled when first imported, since the tests use a small part of what is installed.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: run site test test-lab test-library lint bench

run: .venv/installed bundle
	$(BIN)/ravine lab

site: .venv/installed bundle
	$(BIN)/ravine lab --export site/

# Side by side, since the lab's tests spend much of their time waiting for a browser.
test: bundle browser
	$(MAKE) -j3 --old-file=bundle test-lab test-library lint

test-lab: bundle browser
	$(PYTEST) tests/lab -n 3 --dist loadfile --no-loadscope-reorder

test-library: .venv/installed-test bundle
	$(PYTEST) --ignore tests/lab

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
