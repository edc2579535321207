PYTHON ?= python3
BIN := .venv/bin

# Or every process that a test starts compiles the package again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint bench docs

demo: .venv/.core
	$(BIN)/soda-state demo

# Tests that ARGS names all run, slow or not. .ci/run names every one, and makes the matrices longer.
test: .venv/.dev
	$(BIN)/pytest -n auto --dist worksteal $(or $(ARGS),-m "not slow")

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

bench: .venv/.dev
	$(BIN)/python -m benchmarks $(ARGS)

docs: .venv/.dev
	$(BIN)/python -m tools.reference

.venv/.core: pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.venv/.dev: .venv/.core
	$(BIN)/python -m pip install --quiet 'pip>=25.1'
	$(BIN)/python -m pip install --quiet --editable '.[all]' --group dev
	touch $@
