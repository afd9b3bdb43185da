PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --no-compile
BENCHMARKS := sweep sweep_inputs single_runs figures lab site mark network landscape \
	optimizer muon muon_choices fit monitor restart tuning

# Modules are compiled when first imported, since the tests use a small part of what is installed.
unexport PYTHONDONTWRITEBYTECODE

QUICK_TESTS := rules program objectives theory engine published cli test_contract.py

.PHONY: run site check test quick-tests pytest lint bench

run: .venv/installed bundle
	$(BIN)/ravine lab

site: .venv/installed bundle
	$(BIN)/ravine lab --export site/

# The quick tests need neither a browser nor PyTorch.
check: .venv/installed-test bundle
	$(MAKE) -j2 --old-file=bundle lint quick-tests

quick-tests:
	OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -q -n 2 $(addprefix tests/,$(QUICK_TESTS))

# The lab's tests are the longest, so they go first. A third worker fills their waits for a browser.
test: bundle browser
	$(MAKE) -j2 --old-file=bundle lint pytest

pytest: bundle browser
	OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -q -n 3 --dist loadfile --no-loadscope-reorder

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
