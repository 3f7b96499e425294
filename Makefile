PYTHON ?= python3
WORKERS ?= 3
BIN := .venv/bin
# The tests start hundreds of processes. Without bytecode, each would compile its libraries anew.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint chaos

demo: .venv/installed
	@$(BIN)/allot sandbox --demo

test: lint
	$(BIN)/pytest -q -n $(WORKERS) --dist loadfile --no-loadscope-reorder

chaos: .venv/installed-dev
	$(BIN)/python -m tests.chaos --faults 500

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

.venv/installed: pyproject.toml constraints.txt
	@echo "Installing Allot into .venv"
	@$(PYTHON) -m venv .venv
	@$(BIN)/pip install -q --no-compile -c constraints.txt -e .
	@touch $@

.venv/installed-dev: .venv/installed
	$(BIN)/pip install -q --no-compile -c constraints.txt -e '.[dev]'
	@touch $@
