PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check -c requirements.txt

.PHONY: demo test test-thorough lint benchmark pins

demo: .venv/.product
	$(BIN)/pushsa run pushsum

test: .venv/.dev
	$(BIN)/pytest -q -n auto --dist worksteal

test-thorough: .venv/.dev
	$(BIN)/pytest -q -s -m thorough

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmark: .venv/.dev .venv/.peers .venv/flower
	$(BIN)/python -m benchmarks

pins:
	$(PYTHON) -m venv --clear .venv
	$(BIN)/python -m pip install --quiet -e '.[dev]'
	{ head -n 1 requirements.txt; $(BIN)/python -m pip freeze --exclude-editable; } > .venv/pins
	mv .venv/pins requirements.txt

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.version_info < (3, 11) and sys.exit("pushsa needs Python 3.11 or later: try make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv

.venv/.product: pyproject.toml requirements.txt | $(BIN)/python
	$(INSTALL) -e .
	@touch $@

.venv/.dev .venv/.peers: .venv/.%: pyproject.toml requirements.txt | $(BIN)/python
	$(INSTALL) -e '.[$*]'
	@touch $@ .venv/.product

# Flower needs other versions of our packages.
.venv/flower: benchmarks/rivals/flower.txt | $(BIN)/python
	$(PYTHON) -m venv --clear $@
	$@/bin/python -m pip install --quiet -r $<
