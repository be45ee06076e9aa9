PYTHON ?= python3
BIN := .venv/bin
DEMO := outputs/demo_$(shell date +%Y-%m-%d_%H-%M-%S)

.PHONY: install demo test test-docs test-newest test-oldest lint bench

install: .venv/.installed

.venv/.installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install -e '.[dev]'
	touch $@

demo: install
	$(BIN)/mlplab train experiment=demo hydra.sweep.dir=$(DEMO)
	$(BIN)/mlplab report $(DEMO)

# Compiled first, in case PYTHONDONTWRITEBYTECODE makes each new process do it again.
test: install
	$(BIN)/python -m compileall -q src
	$(BIN)/pytest -n auto

# The docs' examples with nothing cut short.
test-docs: install
	MLPLAB_FULL_DOCS=1 $(BIN)/pytest -n auto tests/test_docs.py

# The identity tests in an environment of their own, with the newest or the oldest libraries.
# The metrics meet scikit-learn's here, since it would slow every process of `make test`.
VERSIONS_newest := --upgrade
VERSIONS_oldest := torch==2.9.0 numba==0.62.0 numpy==1.26.0
test-newest test-oldest: test-%: install
	test -d .venv-$* || $(BIN)/uv venv --python $(BIN)/python .venv-$*
	$(BIN)/uv pip install --python .venv-$* -e . pytest hypothesis scikit-learn $(VERSIONS_$*)
	.venv-$*/bin/pytest tests/training/test_identity.py tests/training/test_scores.py \
		-k 'every_machine or neighbours or scikit_learn'

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: install
	$(BIN)/python -m pip install -e '.[bench]'
	$(BIN)/python benchmarks/speed.py
