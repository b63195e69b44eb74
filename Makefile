PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-bounds test-lowest lint docs replicate

demo: .venv/.core
	$(BIN)/rareboost demo

test: .venv/.dev
	$(BIN)/pytest -q -n auto --dist worksteal

# Numba adds bounds checks only as it compiles, so this needs an empty cache.
test-bounds: .venv/.dev
	cache=$$(mktemp -d) && trap 'rm -rf "$$cache"' EXIT && \
	NUMBA_BOUNDSCHECK=1 NUMBA_CACHE_DIR="$$cache" $(BIN)/pytest -q -m kernels \
		$$(grep -rl --include='*.py' mark.kernels tests)

# The oldest versions that pyproject.toml allows. Needs uv.
test-lowest:
	uv venv -q --clear --python 3.11 .venv-lowest
	uv pip install -q --python .venv-lowest --resolution lowest-direct -e '.[dask,duckdb]'
	uv pip install -q --python .venv-lowest -e '.[test]'
	.venv-lowest/bin/pytest -q -n auto --dist worksteal

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/.dev
	$(BIN)/mkdocs build --strict

# PAPER_DATA holds the three public files that docs/papers.md lists.
PAPER_DATA ?= ../shared/data/paper
replicate: .venv/.bench
	$(BIN)/python benchmarks/replicate.py $(PAPER_DATA)

.venv/.core: pyproject.toml
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install -q -e .
	touch $@

.venv/.%: pyproject.toml
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install -q --no-compile -e '.[$*]'
	touch $@

# Peers that need an older scikit-learn.
.venv-peers:
	$(PYTHON) -m venv $@
	$@/bin/pip install -q imodels imbalanced-ensemble mlrl-boomer iguanas six pyarrow
	$@/bin/pip install -q scikit-learn==1.6.1
