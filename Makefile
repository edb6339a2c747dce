PYTHON ?= python3
BIN := .venv/bin
EXTRAS := mpi,nvtx,peers,dev
export PATH := $(CURDIR)/$(BIN):$(PATH)

.PHONY: setup run test lint bench pins

setup: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit("perflab needs Python 3.11 or later: make PYTHON=python3.12" if sys.version_info < (3, 11) else 0)'
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --upgrade pip
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[$(EXTRAS)]'
	$(BIN)/python -m compileall -q src
	touch $@

run: setup
	$(BIN)/snakemake --cores all

test: setup
	$(BIN)/pytest

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/snakefmt --check Snakefile workflow

bench: setup
	$(BIN)/snakemake --cores all --configfile config/peers.yaml
	$(BIN)/python benchmarks/peers.py
	$(BIN)/python benchmarks/preparation.py
	$(BIN)/python benchmarks/lab.py
	$(BIN)/python benchmarks/timers.py
	$(BIN)/python benchmarks/bind.py $(BINDER)

# Moves every pin to its latest release. Needs uv.
pins:
	uv pip compile --quiet --upgrade --all-extras --python-version 3.11 --no-header --no-annotate pyproject.toml -o constraints.txt
