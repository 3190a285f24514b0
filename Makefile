PYTHON ?= python3
BIN := .venv/bin
LOWEST ?= runs/lowest

.PHONY: install demo test lint benchmarks lowest

install: .venv/installed

demo: .venv/installed
	@$(BIN)/pcinterp demo

test: lint
	$(BIN)/pytest -n 2 --dist worksteal

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

benchmarks: .venv/installed-dev
	$(BIN)/python -m benchmarks

# The tests on the lowest versions that pyproject.toml allows. It downloads that torch, which takes some gigabytes.
lowest:
	$(PYTHON) -m venv --clear $(LOWEST)
	$(LOWEST)/bin/pip install --quiet uv
	$(LOWEST)/bin/uv pip install --quiet --python $(LOWEST) --resolution lowest-direct -e '.[dashboard]'
	$(LOWEST)/bin/uv pip install --quiet --python $(LOWEST) -e '.[dev]'
	$(LOWEST)/bin/pytest -n 2 --dist worksteal

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet -c constraints.txt -e .
	@touch $@

.venv/installed-dev: .venv/installed
	$(BIN)/pip install --quiet -c constraints.txt -e '.[dev]'
	@touch $@
