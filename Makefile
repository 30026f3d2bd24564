PYTHON ?= python3
VENV ?= .venv
# Tests also wait, so three keep two cores busy.
WORKERS ?= 3
BIN := $(VENV)/bin
# Tests start hundreds of processes, and each would compile the source anew.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: up demo test test-hardware test-programs lint bench docs offline

up: $(VENV)/.run-ready
	$(BIN)/xpulse up $(ARGS)

demo: $(VENV)/.run-ready
	$(BIN)/xpulse demo $(ARGS)

test: $(VENV)/.dev-ready test-programs
	$(BIN)/pytest -n $(WORKERS) --dist loadfile --no-loadscope-reorder $(ARGS)

test-hardware: $(VENV)/.dev-ready
	$(BIN)/pytest -m hardware $(ARGS)

lint: $(VENV)/.dev-ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(VENV)/.dev-ready test-programs
	$(BIN)/python -m benchmarks $(ONLY)

docs: $(VENV)/.dev-ready
	$(BIN)/python scripts/write_reference.py

offline: | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check packaging
	$(BIN)/python scripts/build_offline.py $(if $(ARCH),--arch $(ARCH)) $(ARGS)

test-programs: | $(BIN)/python
	@sh scripts/install_test_programs.sh $(VENV)

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.run-ready: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check -e .
	@touch $@

$(VENV)/.dev-ready: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check -e '.[dev]'
	@touch $@ $(VENV)/.run-ready
