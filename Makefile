PYTHON ?= python3
BIN := .venv/bin
DEMO := outputs/demo_$(shell date +%Y-%m-%d_%H-%M-%S)

.PHONY: install demo test lint bench

install: .venv/.installed

.venv/.installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install -e '.[dev]'
	touch $@

demo: install
	$(BIN)/mlplab train experiment=demo hydra.sweep.dir=$(DEMO)
	$(BIN)/mlplab report $(DEMO)

test: install
	$(BIN)/pytest -n auto

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: install
	$(BIN)/python -m pip install -e '.[bench]'
	$(BIN)/python benchmarks/speed.py
