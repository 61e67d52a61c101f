PYTHON ?= python3.11
# Add `generate` for Pythia and FastJet, `cluster` for dask-jobqueue.
EXTRAS ?= dev
MODEL ?= depthvit_q8
# For `make audit`: your own project, and its events.
FOLDER ?=
DATA ?=
EXAMPLE := build/audit-example
MINUTES ?= 10
# Further options for the command that a target runs.
ARGS ?=

BIN := .venv/bin
PIP := $(BIN)/python -m pip install --disable-pip-version-check --constraint constraints.txt
LIGHT ?= .venv-light
LIGHT_PIP := $(LIGHT)/bin/python -m pip install --disable-pip-version-check --no-compile --constraint constraints.txt
INSTALLED := .venv/installed-$(EXTRAS)

.PHONY: help setup light hls audit synth dqm battery test fuzz lint formal records docs bench

help: ## List these targets
	@sed -n 's/^\([a-z]*\):.*## /\1 /p' Makefile | while read -r name text; do printf '  make %-8s %s\n' "$$name" "$$text"; done

setup: $(INSTALLED) ## Create .venv, and fetch Verilator and Yosys
	@$(BIN)/blindmap doctor --fetch > .venv/doctor.txt || { cat .venv/doctor.txt; exit 1; }

# torch goes first and alone, so that pip keeps a CPU build where it has one.
$(INSTALLED): pyproject.toml setup.py constraints.txt
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(PIP) torch
	$(PIP) --editable '.[$(EXTRAS)]'
	touch $@

# Libraries' tests, and Arrow's headers and network server, go to leave room for the bytecode of first use.
light: ## Create LIGHT, a small environment with no TensorFlow or torch: audits, scores and the plain monitor
	$(PYTHON) -m venv $(LIGHT)
	$(LIGHT_PIP) --requirement requirements-light.txt
	$(LIGHT_PIP) --no-deps .
	$(LIGHT)/bin/python -m pip uninstall --yes setuptools pip
	find $(addprefix $(LIGHT)/lib/python*/site-packages/,matplotlib pyarrow scipy sklearn) -name tests -prune -exec rm -r {} +
	rm -rf $(addprefix $(LIGHT)/lib/python*/site-packages/pyarrow/,include *flight*)

hls: setup ## Take MODEL (a name in models/, or a file) through every stage
	$(BIN)/blindmap deploy "$(MODEL)" $(ARGS)

audit: setup ## Audit the written project in FOLDER on DATA; by default, a generated example
ifeq ($(FOLDER),)
	$(BIN)/blindmap example $(EXAMPLE)
	$(BIN)/blindmap audit $(EXAMPLE)/v1 $(EXAMPLE)/v2 --data $(or $(DATA),$(EXAMPLE)/*.npy --reference simulated_qcd) $(ARGS)
else
	$(BIN)/blindmap audit $(FOLDER) $(if $(DATA),--data $(DATA)) $(ARGS)
endif

synth: setup ## Estimate what MODEL costs in silicon; with Vitis or Vivado, synthesize it
	$(BIN)/blindmap synth "$(MODEL)" $(ARGS)

dqm: setup ## Run the continual-learning study on a simulated campaign
	$(BIN)/blindmap dqm study $(ARGS)

battery: setup ## Run the retention battery on the shipped jets
	$(BIN)/blindmap battery quick $(ARGS)

test: setup ## Run the tests
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile $(ARGS)

lint: setup ## Run ruff, mypy, the import rules and Verilator's lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
	$(BIN)/python .ci/lint_rtl.py

formal: setup ## Prove the handshakes and the requantiser of the hand-written RTL
	$(BIN)/python -m blindmap.firmware.proofs

records: setup ## Write firmware/folded.sv again from the engine's records
	$(BIN)/python -m blindmap.firmware.folded.package

docs: setup ## Generate the reference pages, and build the manual into build/docs
	$(BIN)/python .ci/reference.py
	$(BIN)/mkdocs build

fuzz: setup ## Compare random networks with their frameworks for MINUTES, and shrink a failure
	PYTHONPATH=tests PYTHONUNBUFFERED=1 $(BIN)/python -m fuzz.run --minutes $(MINUTES) $(ARGS)

bench: setup ## Measure speed, as ratios within one run
	@for script in bench/[!_]*.py; do printf '\n== %s\n' "$$script"; $(BIN)/python "$$script" || exit 1; done
