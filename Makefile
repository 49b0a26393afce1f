PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed
# Tests run side by side, so each keeps to one thread.
PYTEST := OMP_NUM_THREADS=1 $(BIN)/pytest -q -n 2
OUT ?= runs/mine
# Through the environment and unexpanded, so that any path stays text.
override DATA := $(value DATA)
override OUT := $(value OUT)
export DATA OUT

.PHONY: run test lint slow soak real

run: $(INSTALLED)  ## train on the generated demo, or with DATA=path on your own data
ifeq ($(DATA),)
	test -f data/tags.csv || $(BIN)/python -m boxless.data.demo data --count 100
	$(BIN)/boxless run .
else
	$(BIN)/boxless train "$$DATA" --out "$$OUT"
endif

test: $(INSTALLED)  ## needs no datasets and no model downloads
	$(PYTEST) -m "not slow and not soak and not real"

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	$(BIN)/mypy

slow: $(INSTALLED)  ## real servers, workers and a browser
	$(PYTEST) -m "slow and not soak and not real"

soak: $(INSTALLED)  ## the longest checks: installs, the Prefect UI, S3, killed workers
	$(BIN)/pip install --quiet -e ".[soak]"
	$(PYTEST) -m soak

real: $(INSTALLED)  ## real imagery from $BOXLESS_DATA, with pretrained weights
	$(BIN)/pytest -q -m "real and not soak"

$(INSTALLED): pyproject.toml
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet -e ".[dev]"
	touch $@
