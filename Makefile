PYTHON ?= python3
NEXT_PYTHON ?= python3.12
INSTALL = -m pip install --quiet torch==2.13.0 --editable '.[dask,dgl,muon,scib,test,doc,bench]'
# One thread for each pytest worker, or they fight over the cores.
PYTEST = OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 NUMBA_NUM_THREADS=1 $(1)/bin/python -m pytest -n auto --maxprocesses 8 --dist worksteal

.PHONY: demo benchmark test lint test-next test-install docs gpu-wheels gpu

demo: .venv/installed
	.venv/bin/python examples/demo.py $(if $(DATA),"$(DATA)" $(if $(RESPONSE),"$(RESPONSE)"))

test: lint
	$(call PYTEST,.venv)

lint: .venv/installed
	.venv/bin/ruff check
	.venv/bin/ruff format --check
	.venv/bin/mypy
	.venv/bin/lint-imports

# Python 3.12 resolves to the newest anndata, scanpy, mudata and pandas.
test-next: .venv-next/installed
	$(call PYTEST,.venv-next)

# Needs Rscript with glmnet on PATH.
benchmark: .venv/installed
	.venv/bin/python benchmarks/gev_speed.py
	.venv/bin/python benchmarks/multiome_speed.py

test-install:
	PYTHON=$(PYTHON) bash .ci/install

docs: .venv/installed
	.venv/bin/sphinx-build -W docs docs/_build

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	.venv/bin/python $(INSTALL)
	touch $@

# The interpreter's own packages are visible, so that a CPU build of torch there saves the CUDA download.
.venv-next/installed: pyproject.toml
	$(NEXT_PYTHON) -m venv --system-site-packages .venv-next
	.venv-next/bin/python $(INSTALL)
	touch $@

# For a GPU machine without network: run `make gpu-wheels` elsewhere, copy .wheels/ along, then `make gpu` there.
gpu-wheels:
	$(PYTHON) -m pip download --quiet --no-deps --only-binary=:all: --python-version 3.12 --dest .wheels \
		$(foreach glibc,2_28 2_27 2_17,--platform manylinux_$(glibc)_x86_64) --platform manylinux2014_x86_64 \
		--requirement .ci/gpu-requirements.txt

gpu: export PYTHONPATH := src:.wheels/site
gpu:
	$(if $(wildcard .wheels/*.whl),$(PYTHON) -m pip install --quiet --no-index --no-deps --upgrade --target .wheels/site .wheels/*.whl)
	$(PYTHON) -c "import torch; assert torch.cuda.is_available(), 'torch sees no CUDA device'"
	$(PYTHON) -m pytest -m gpu tests/test_devices.py tests/gev/test_solver.py tests/jegnn/test_scjegnn.py
	$(PYTHON) benchmarks/gpu_speed.py
