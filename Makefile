PYTHON ?= python3
BIN := .venv/bin
# Apache's packages that the integration tests run for real.
PROVIDERS := postgres mysql sqlite common-sql http smtp redis ssh sftp 'amazon[s3fs]'

.PHONY: run test coverage lint benchmark

run: .venv/installed ## Start the scheduler and the web server on SQLite
	FLOWCTL_HOME="$${FLOWCTL_HOME:-$(CURDIR)/.home}" exec $(BIN)/flowctl standalone

test: .venv/installed-dev ## Run every test, and report the lines that the test processes never ran
	.ci/install-servers
	$(BIN)/pytest -q -n 3 --dist loadfile --cov $(ARGS)

coverage: ## The same, following services and tasks too. It takes about three times as long
	$(MAKE) test ARGS='--cov-config=.ci/coverage.toml $(ARGS)'

lint: .venv/installed-dev ## Check style, types and the layers
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmark: .venv/installed-dev ## Time each interface at a usual size and at ten times that
	$(BIN)/python -m benchmarks

$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet uv

.venv/installed: pyproject.toml | $(BIN)/uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python --compile-bytecode --editable .
	$(BIN)/python -m compileall -q flowctl
	touch $@

.venv/installed-dev: .venv/installed
	$(BIN)/uv pip install --quiet --python $(BIN)/python --compile-bytecode --editable '.[dev]'
	$(BIN)/flowctl providers install $(PROVIDERS)
	touch $@
