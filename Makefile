PYTHON ?= python3
VENV ?= .venv
BIN := $(abspath $(VENV))/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check -c constraints.txt

.PHONY: demo test lint pytest outside bench schemas clean

demo: $(VENV)/.installed
	@PATH="$(BIN):$$PATH" $(MAKE) --no-print-directory -C examples
	@echo
	@echo "Open the reports, examples/out/*.html, in a browser."

test: $(VENV)/.installed-dev
	@$(MAKE) --no-print-directory -j 2 lint pytest

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

# The two workers fill two cores, where more threads would only spin.
pytest: $(VENV)/.installed-dev
	POLARS_MAX_THREADS=1 OPENBLAS_NUM_THREADS=1 OMP_WAIT_POLICY=passive \
		$(BIN)/pytest -q -n 2 --dist worksteal

# Long simulations, and checks against other tools and the releases. Needs Chromium,
# PostgreSQL and Java.
outside: $(VENV)/.installed-dev
	$(INSTALL) -e '.[outside]'
	$(BIN)/pytest -q -n 2 --dist worksteal -m outside

bench: $(VENV)/.installed-dev
	$(INSTALL) cvxpy
	$(BIN)/python -m benchmarks.run $(BENCH)

schemas: $(VENV)/.installed
	$(BIN)/python -m cpcli.jobs.schemas docs/schemas

clean:
	rm -rf $(VENV) build examples/out

$(VENV)/pyvenv.cfg:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: $(VENV)/pyvenv.cfg pyproject.toml constraints.txt scripts/cp
	$(INSTALL) --no-compile -e .
	@touch $@

$(VENV)/.installed-dev: $(VENV)/pyvenv.cfg pyproject.toml constraints.txt scripts/cp
	$(INSTALL) --no-compile -e '.[dev]'
	@touch $@ $(VENV)/.installed
