PYTHON ?= python3
BIN := .venv/bin
EXTRAS := mpi,nvtx,peers,dev
# `make run` does without the half gigabyte of CUDA; the tests compile for it.
TEST_EXTRAS := cuda
export PATH := $(CURDIR)/$(BIN):$(PATH)

.PHONY: setup run quick test lint bench pins

setup: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit("perflab needs Python 3.11 or later: make PYTHON=python3.12" if sys.version_info < (3, 11) else 0)'
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --upgrade pip
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[$(EXTRAS)]'
	$(BIN)/python -m compileall -q src
	touch $@

.venv/installed-for-tests: .venv/installed
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[$(TEST_EXTRAS)]'
	touch $@

run: setup
	$(BIN)/snakemake --cores all

quick: .venv/installed-for-tests
	$(BIN)/pytest -m 'not slow'

test: .venv/installed-for-tests
	$(BIN)/pytest

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/snakefmt --check Snakefile workflow
	$(BIN)/snakemake --lint

bench: .venv/installed-for-tests
	$(BIN)/python examples/fashion-mnist/convert.py
	$(BIN)/python benchmarks/stencil.py
	$(BIN)/python benchmarks/histogram.py
	$(BIN)/python benchmarks/preparation.py
	$(BIN)/python benchmarks/interfaces.py
	NUMBA_ENABLE_CUDASIM=1 $(BIN)/python benchmarks/half.py
	$(BIN)/python benchmarks/lab.py
	$(BIN)/python benchmarks/profiles.py
	$(BIN)/python benchmarks/quick.py
	$(BIN)/python benchmarks/timers.py
	$(BIN)/python benchmarks/bind.py $(BINDER)

# Moves every pin to its latest release. Needs uv and conda.
pins: setup
	uv pip compile --quiet --upgrade --all-extras --python-version 3.11 --no-header --no-annotate pyproject.toml -o constraints.txt
	$(BIN)/python envs/pin.py
