# Each command makes the virtual environment if it is missing, and installs what it needs.
# Extra arguments go in ARGS: make bench ARGS="--only Lloyd"

PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
CUDA_IF_GPU := $(shell nvidia-smi -L 2>/dev/null | grep -q '^GPU' && echo $(VENV)/installed-cuda)

.PHONY: demo test bench lint
# Two pips must not write to one environment at once.
.NOTPARALLEL:

demo: $(VENV)/installed-demo $(CUDA_IF_GPU)
	$(BIN)/python examples/demo.py

test: $(VENV)/installed-test
	SKLEARN_GPU_DEVICE=cpu $(BIN)/python -m pytest $(ARGS)

bench: $(VENV)/installed-bench
	$(BIN)/python -m benchmark.cpu $(ARGS)

lint: $(VENV)/installed-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# One stamp file per extra of setup.cfg.
$(VENV)/installed-%: setup.cfg | $(BIN)/pip
	$(BIN)/python -m pip install --quiet --editable '.[$*]'
	@touch $@

# pip arrives last, so a half-made environment is made again.
$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || { \
	    echo "sklearn_gpu needs Python 3.11 or later, and '$(PYTHON)' is older or missing." >&2; \
	    echo "Name another one: make $(MAKECMDGOALS) PYTHON=python3.11" >&2; exit 1; }
	$(PYTHON) -m venv $(VENV)
