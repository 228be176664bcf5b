PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALLED := $(VENV)/.installed
TORCH_VERSION := $(shell sed -n 's/^torch==//p' constraints.txt)
# `===` rules out a `+cpu` build, which pip would otherwise prefer wherever it finds one.
TORCH ?= $(if $(shell nvidia-smi -L 2>/dev/null | grep GPU),torch===$(TORCH_VERSION),torch==$(TORCH_VERSION))

.PHONY: run test install lint bench

run: $(INSTALLED)
	$(BIN)/tandemrl experiment=demo $(ARGS)

test: $(INSTALLED)
	$(BIN)/pytest -n auto --maxprocesses 8 $(ARGS)

install: $(INSTALLED)

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: $(INSTALLED)
	$(BIN)/python -m benchmarks $(ARGS)

$(INSTALLED): pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --constraint constraints.txt '$(TORCH)'
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@
