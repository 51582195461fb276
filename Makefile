# uv fetches the Python that .python-version names. Where it is not installed, any python3 installs it here.
UV := $(or $(shell command -v uv),.venv-uv/bin/uv)
INSTALL = $(UV) pip install --quiet --python .venv
# One thread for each pytest worker, or they fight over the cores.
ONE_THREAD = OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 NUMBA_NUM_THREADS=1

.PHONY: demo test lint benchmark test-install docs gpu

demo: .venv/installed
	.venv/bin/python examples/demo.py $(if $(DATA),"$(DATA)" $(if $(RESPONSE),"$(RESPONSE)"))

test: lint
	$(ONE_THREAD) .venv/bin/python -m pytest -n auto --maxprocesses 8 --dist worksteal

lint: .venv/installed
	.venv/bin/ruff check
	.venv/bin/ruff format --check
	.venv/bin/mypy
	.venv/bin/lint-imports

# Needs Rscript with glmnet on PATH.
benchmark: .venv/installed
	.venv/bin/python benchmarks/gev_speed.py
	.venv/bin/python benchmarks/multiome_speed.py

test-install: | $(UV)
	UV=$(abspath $(UV)) bash .ci/install

docs: .venv/installed
	.venv/bin/sphinx-build -W docs docs/_build

gpu: .venv/installed
	.venv/bin/python -c "import torch; assert torch.cuda.is_available(), 'torch sees no CUDA device'"
	.venv/bin/python -m pytest --noconftest -m gpu tests/gpu
	.venv/bin/python benchmarks/gpu_speed.py

# DGL's last working wheel is labelled for Python 3.11, but loads its library through ctypes and so runs on any.
.venv/installed: pyproject.toml .python-version | $(UV)
	$(UV) venv --quiet --clear .venv
	$(INSTALL) --editable '.[dask,muon,scib]' --group test --group doc --group bench
	$(INSTALL) --no-deps --python-version 3.11 dgl==1.1.3
	touch $@

.venv-uv/bin/uv:
	python3 -m venv .venv-uv
	.venv-uv/bin/python -m pip install --quiet uv
