PYTHON ?= python3
BIN := .venv/bin
PEERS_PYTHON ?= python3.13
DATA ?= ../shared/data
CONFIG ?= config.toml

.PHONY: demo run install test test-slow lint starter-models benchmarks calibration constraints

demo: .venv/base
	$(BIN)/tickpaper demo $(ARGS)

run: .venv/base
	$(BIN)/tickpaper run -c $(CONFIG)

install: .venv/everything

# Tests start hundreds of processes, and each would compile the source again where bytecode is not kept.
test: lint
	$(BIN)/python -m compileall -q daemon strategies
	$(BIN)/pytest -n 2 --dist worksteal

test-slow: .venv/everything
	$(BIN)/pytest -m slow

lint: .venv/everything
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

starter-models: .venv/everything
	$(BIN)/tickpaper starter-models $(DATA) $(KIND)

benchmarks: .venv/everything .venv-peers/ready .venv-candle-peers/ready
	$(BIN)/python benchmarks/speed $(DATA) .venv-peers/bin/python .venv-candle-peers/bin/python $(ARGS)

calibration: .venv/base
	$(BIN)/python benchmarks/verdict_calibration $(ARGS)

constraints: .venv/everything
	$(BIN)/pip freeze --exclude-editable | sed 's/+cpu$$//' > constraints.txt

.venv/base: pyproject.toml constraints.txt
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet -c constraints.txt -e .
	touch $@

.venv/everything: pyproject.toml constraints.txt
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet -c constraints.txt -e '.[train,notify,cluster,dev]'
	touch .venv/base $@

.venv-peers/ready: benchmarks/peers/requirements.txt
	$(PEERS_PYTHON) -m venv .venv-peers
	.venv-peers/bin/pip install --quiet -r $<
	touch $@

.venv-candle-peers/ready: benchmarks/peers/candle-requirements.txt
	$(PYTHON) -m venv .venv-candle-peers
	.venv-candle-peers/bin/pip install --quiet -r $<
	touch $@
