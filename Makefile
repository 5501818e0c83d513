# Each command makes the virtual environment if it is missing, and installs what it needs.
# Extra arguments go in ARGS: make bench ARGS="--only Lloyd"

PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
DPEX_VENV := .venv-dpex
LOWEST := .venv-lowest
AARCH64 := .venv-aarch64
CUDA_IF_GPU := $(shell nvidia-smi -L 2>/dev/null | grep -q '^GPU' && echo $(VENV)/installed-cuda)

# Arguments that choose tests replace a target's own choice.
unless_chosen = $(if $(filter tests% ./% /% -k% -m,$(ARGS)),,$(1))
IN_PARALLEL := --numprocesses auto --maxprocesses 4 --dist loadfile --no-loadscope-reorder
# numba-dpex's old libraries don't find each other without the loader's path.
DPEX_LIB := $(abspath $(DPEX_VENV))/lib
DPEX_PYTEST := LD_LIBRARY_PATH="$(DPEX_LIB):$(DPEX_LIB)/python3.11/site-packages/dpctl" \
    $(DPEX_VENV)/bin/python -m pytest

.PHONY: demo docs test test-all test-lowest test-aarch64 test-pocl test-oclgrind test-dpex test-gpu bench bench-real bench-kmeans bench-dask bench-gpu bench-gpu-real bench-gpu-kmeans bench-toolkit bench-streaming bench-spatial plots lint
# Two pips must not write to one environment at once.
.NOTPARALLEL:

demo: $(VENV)/installed-demo $(CUDA_IF_GPU)
	$(BIN)/python examples/demo.py

test: $(VENV)/installed-test
	SKLEARN_GPU_DEVICE=cpu $(BIN)/python -m pytest $(call unless_chosen,--part quick $(IN_PARALLEL)) $(ARGS)

test-all: $(VENV)/installed-test
	SKLEARN_GPU_DEVICE=cpu $(BIN)/python -m pytest $(call unless_chosen,$(IN_PARALLEL)) $(ARGS)

# These two need Debian's pocl-opencl-icd and oclgrind.
test-pocl: $(VENV)/installed-test $(VENV)/installed-opencl
	PYTHON=$(BIN)/python .ci/test-pocl $(ARGS)

test-oclgrind: $(VENV)/installed-test $(VENV)/installed-opencl
	PYTHON=$(BIN)/python .ci/test-oclgrind $(ARGS)

test-dpex: $(DPEX_VENV)/installed
	SKLEARN_GPU_DEVICE=dpctl SKLEARN_GPU_TEST_DPEX=1 $(DPEX_PYTEST) tests/dpex $(ARGS)

# This needs PoCL too. numba-dpex's environment has the lowest dpctl, and the lowest Intel driver.
test-lowest: $(VENV)/installed-test $(LOWEST)/installed $(DPEX_VENV)/installed
	PYTHONPATH=$(abspath $(LOWEST)) SKLEARN_GPU_DEVICE=cpu $(BIN)/python -m pytest \
	    $(call unless_chosen,--part quick tests/estimators tests/engine) $(ARGS)
	PYTHONPATH=$(abspath $(LOWEST)) PYTHON=$(BIN)/python .ci/test-pocl --part quick --ignore-glob '*/kernels/*'
	SKLEARN_GPU_DEVICE=dpctl $(DPEX_PYTEST) tests/runtime/test_tensor.py tests/runtime/test_program.py

# This needs Debian's qemu-user-static. Emulated compilers are slow, so CI leaves it out.
test-aarch64: $(AARCH64)/installed
	SKLEARN_GPU_DEVICE=cpu $(AARCH64)/bin/python -m pytest $(call unless_chosen,--part quick \
	    tests/pickles tests/kernels/test_bound.py tests/kernels/test_distances.py \
	    tests/estimators/test_neighbors.py tests/estimators/test_kmeans.py \
	    tests/estimators/test_batched.py) $(ARGS)

# These two use the GPU. PyTorch and CuPy, if installed, add the tests of device arrays.
test-gpu: $(VENV)/installed-test
	SKLEARN_GPU_DEVICE=cuda $(BIN)/python -m pytest $(ARGS)

bench-gpu: $(VENV)/installed-peers $(VENV)/installed-cuda
	$(BIN)/python -m benchmark.gpu $(ARGS)

bench-gpu-real: $(VENV)/installed-peers $(VENV)/installed-cuda
	$(BIN)/python -m benchmark.gpu.real $(ARGS)

bench-gpu-kmeans: $(VENV)/installed-peers $(VENV)/installed-cuda
	$(BIN)/python -m benchmark.gpu.kmeans $(ARGS)

bench-toolkit: $(VENV)/installed-bench $(CUDA_IF_GPU)
	$(BIN)/python -m benchmark.toolkit $(ARGS)

bench-streaming: $(VENV)/installed-bench $(CUDA_IF_GPU)
	$(BIN)/python -m benchmark.streaming $(ARGS)

bench-spatial: $(VENV)/installed-bench $(CUDA_IF_GPU)
	$(BIN)/python -m benchmark.spatial $(ARGS)

bench-dask: $(VENV)/installed-bench-dask
	$(BIN)/python -m benchmark.distributed $(ARGS)

bench-real: $(VENV)/installed-bench-real
	$(BIN)/python -m benchmark.real $(ARGS)

bench-kmeans: $(VENV)/installed-bench-real
	$(BIN)/python -m benchmark.kmeans $(ARGS)

bench: $(VENV)/installed-bench
	$(BIN)/python -m benchmark.cpu $(ARGS)

docs: $(VENV)/installed-docs
	NO_MKDOCS_2_WARNING=1 $(BIN)/python -m mkdocs build --strict $(ARGS)

plots: $(VENV)/installed-plots
	$(BIN)/python -m benchmark.plots $(ARGS)

lint: $(VENV)/installed-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/clang-format --dry-run --Werror $$(find sklearn_gpu -name '*.cl' -o -name '*.cuh')
	$(BIN)/mypy

# One stamp file per extra of setup.cfg.
$(VENV)/installed-%: setup.cfg | $(BIN)/pip
	$(BIN)/python -m pip install --quiet --editable '.[$*]'
	@touch $@

$(DPEX_VENV)/installed: setup.cfg
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info[:2] != (3, 11))' || { \
	    echo "numba-dpex needs Python 3.11: make test-dpex PYTHON=python3.11" >&2; exit 1; }
	$(PYTHON) -m venv $(DPEX_VENV)
	$(DPEX_VENV)/bin/python -m pip install --quiet --editable '.[dpex]' pytest
	@touch $@

# Not an environment, but packages that hide those of one. Their wheels are for Python 3.11.
$(LOWEST)/installed: setup.cfg | $(BIN)/pip
	rm -rf $(LOWEST)
	$(BIN)/python -m pip install --quiet --no-warn-conflicts --only-binary :all: --target $(LOWEST) \
	    ml_dtypes pandas $$(sed -nE '/dpctl|intel/d; s/^ +([a-z-]+)>=([0-9.]+).*/\1==\2/p' setup.cfg)
	@touch $@

$(AARCH64)/installed: .ci/make-aarch64
	PYTHON=$(PYTHON) .ci/make-aarch64 $(AARCH64)
	@touch $@

# pip arrives last, so a half-made environment is made again.
$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || { \
	    echo "sklearn_gpu needs Python 3.11 or later, and '$(PYTHON)' is older or missing." >&2; \
	    echo "Name another one: make $(MAKECMDGOALS) PYTHON=python3.11" >&2; exit 1; }
	$(PYTHON) -m venv $(VENV)
