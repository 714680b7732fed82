# Every target sets up what it needs: a virtual environment, and RabbitMQ if the machine has none.
PYTHON ?= python3
BIN := .venv/bin
export PATH := $(CURDIR)/$(BIN):$(PATH):$(CURDIR)/.rabbitmq/bin:$(CURDIR)/.tools/bin
PYTEST := $(BIN)/pytest --numprocesses 4 --dist loadgroup --no-loadscope-reorder
# The tests start rmbus many times, and each start would compile it again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-all test-browser test-day test-slurm test-deploy test-package test-access test-rabbitmq4 test-upgrade test-vm lint manual setup rabbitmq schemas bench bench-scale chaos faults fuzz

demo: setup
	$(BIN)/rmbus demo

test: setup lint
	$(PYTEST) -m "not long"
	@echo "The tests marked long were left out; make test-all runs them too."

test-all: setup lint
	$(PYTEST)

test-browser: setup
	@sh deploy/install-test-tools.sh .tools chromium
	$(BIN)/pip install --quiet --disable-pip-version-check --constraint constraints.txt playwright
	$(BIN)/pytest tests/browser

test-deploy: setup
	@sh deploy/install-test-tools.sh .tools prometheus promtool systemd-analyze docker-compose
	$(BIN)/pytest tests/deploy

test-day: setup .torch/installed
	$(BIN)/pytest tests/day/test_*.py tests/day/long_*.py

# PyTorch is several times the size of all else, so it has an environment of its own.
.torch/installed: constraints.txt
	$(PYTHON) -m venv .torch
	.torch/bin/pip install --quiet --disable-pip-version-check --constraint constraints.txt torch
	@touch $@

test-slurm: setup .slurm-tools/installed
	@sh deploy/install-test-tools.sh .tools mpicc.openmpi mpicc.mpich
	$(BIN)/pytest tests/slurm/test_*.py tests/slurm/long_*.py

# The tools that speak Slurm must work with nothing of rmbus but its commands, so they have an environment of their own.
.slurm-tools/installed: constraints.txt
	$(PYTHON) -m venv .slurm-tools
	.slurm-tools/bin/pip install --quiet --disable-pip-version-check --constraint constraints.txt \
		snakemake snakemake-executor-plugin-slurm submitit hydra-submitit-launcher dask-jobqueue parsl
	@touch $@

test-package: setup
	$(BIN)/pytest tests/package

test-access: setup
	$(BIN)/pytest tests/access/test_*.py tests/access/long_*.py

test-upgrade: setup
	$(BIN)/pytest tests/upgrade

test-vm: setup
	@sh tests/vm/install-tools.sh
	$(BIN)/pytest tests/vm

test-rabbitmq4: .venv/installed .rabbitmq4/bin/rabbitmq-server
	PATH="$(CURDIR)/.rabbitmq4/bin:$$PATH" $(BIN)/pytest tests/access/test_*.py tests/access/long_*.py tests/service

.rabbitmq4/bin/rabbitmq-server:
	micromamba create --quiet --yes --prefix "$(CURDIR)/.rabbitmq4" --override-channels --channel conda-forge 'rabbitmq-server=4'

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

setup:
	@$(MAKE) --no-print-directory --jobs 2 .venv/installed rabbitmq

rabbitmq:
	@sh deploy/install-rabbitmq.sh .rabbitmq

.venv/installed: pyproject.toml constraints.txt
	@echo "Installing rmbus and its Python dependencies into .venv"
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check --no-compile --constraint constraints.txt \
		--config-settings editable_mode=compat --editable '.[dev]'
	@touch $@

manual: setup
	$(BIN)/python -m tests.manual $(PAGES)

schemas: .venv/installed
	$(BIN)/python -m rmbus.cli.schemas schemas
	$(BIN)/python -m tests.client.stubs

bench: setup
	@sh deploy/install-test-tools.sh .tools chromium
	$(BIN)/pip install --quiet --disable-pip-version-check --constraint constraints.txt hyperqueue
	$(BIN)/python -m tests.bench $(BENCH)

bench-scale: setup
	$(BIN)/python -m tests.soak $(SOAK)

chaos: setup
	$(BIN)/python -m tests.chaos $(CHAOS)

faults: .venv/installed
	$(BIN)/python -m tests.faults 10000

fuzz: setup
	$(BIN)/python -m tests.fuzz.extremes
	$(BIN)/python -m tests.fuzz.live
	$(BIN)/python -m tests.fuzz $(FUZZ)
