# make run ARGS="--workspace ~/project --port 8001"    flags for `agentui serve`
# make test ARGS="tests/engine -x"                     flags for pytest
# make crash ARGS="--seed 7"                           repeat a crash test's plans and faults
# make local-model URL=http://127.0.0.1:8080 MODEL=x   try a local model's server
# make run PYTHON=/path/to/python3.12                  the Python that .venv is built from

VENV := .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check -c requirements-indirect.txt
CANDIDATES := $(or $(PYTHON),python3 python3.14 python3.13 python3.12 python3.11)

# Each server is five processes, and with this set each would compile every module again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: run test test-long test-fast test-postgres crash local-model claude-code bench lint screenshots

run: $(VENV)/.installed
	@exec $(BIN)/python manage.py serve $(ARGS)

# Tests in one file share their servers, so a file stays on one worker. Sorted by their number of tests, the slowest
# files would come last, and leave one worker idle.
SPREAD := --numprocesses 2 --dist loadfile --no-loadscope-reorder

# These start many servers, or restore many backups. Run them before a release, and after a change to what they cover.
LONG := $(patsubst %,tests/acceptance/test_%.py,after_backup alternatives_crash announcing audit_search \
	forgotten_after_backup full_disk loop_crashes many_runs migrations proxied random_faults restored_store \
	scaled_out search_crash shared_limits stopping system_proxies upgraded_workspace) \
	$(patsubst %,tests/browser/test_%.py,alternatives asking busy_model_pages journeys other_workspace \
	running_commands schedule_tables searches streaming tree_view)

test: $(VENV)/.installed-dev $(VENV)/node/package.json
	$(BIN)/python -m pytest $(SPREAD) $(addprefix --ignore ,$(LONG)) $(ARGS)

test-long: $(VENV)/.installed-dev $(VENV)/node/package.json
	$(BIN)/python -m pytest $(SPREAD) $(LONG) $(ARGS)

# For everyday work: no real server, no browser, and nothing that is marked `slow`.
test-fast: $(VENV)/.installed-dev
	$(BIN)/python -m pytest $(SPREAD) -m "not slow" --ignore tests/acceptance --ignore tests/browser $(ARGS)

# The whole suite, with every database in a throwaway PostgreSQL.
test-postgres: $(VENV)/.installed-dev $(VENV)/node/package.json
	$(BIN)/python -m tests.support.on_postgres $(SPREAD) $(ARGS)

# The long form of the crash test: over 200 faults, about ten minutes.
crash: $(VENV)/.installed-dev
	$(BIN)/python -m tests.acceptance.crash $(ARGS)

# One run against a real server that speaks Messages, such as llama.cpp. docs/models.md says more.
local-model: $(VENV)/.installed-dev
	$(BIN)/python -m tests.acceptance.local_model $(URL) $(or $(MODEL),local)

# The real Claude Code against a scripted model, with no network. docs/claude-code.md says more.
claude-code: $(VENV)/.installed-dev $(VENV)/claude-code/.installed
	$(BIN)/python -m tests.claude_code $(VENV)/claude-code/claude_agent_sdk/_bundled/claude $(ARGS)

bench: $(VENV)/.installed-bench
	$(BIN)/python -m benchmarks $(ARGS)

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/djlint templates --check
	$(BIN)/mypy
	$(BIN)/lint-imports
	data=$$(mktemp -d) && trap 'rm -rf "$$data"' EXIT && \
	AGENTUI_DATA="$$data" DATABASE_URL= $(BIN)/python manage.py makemigrations --check --dry-run

screenshots: $(VENV)/.installed-dev
	$(BIN)/python -m tests.browser.screenshots

# pip comes last in a new environment, so one that was left half made is made again.
$(BIN)/pip:
	@for python in $(CANDIDATES) ""; do \
		"$$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null && break; \
	done; \
	if [ -z "$$python" ]; then \
		found=$$($(firstword $(CANDIDATES)) --version 2>&1) || found="none"; \
		echo "agentui needs Python 3.11 or newer (found: $$found)." >&2; \
		echo "Install one, or name it: make $(MAKECMDGOALS) PYTHON=/path/to/python3.11" >&2; \
		exit 1; \
	fi; \
	if ! "$$python" -c 'import ensurepip, venv' 2>/dev/null; then \
		echo "$$python has no venv module. On Debian or Ubuntu: sudo apt install python3-venv" >&2; \
		exit 1; \
	fi; \
	echo "Making $(VENV) with $$("$$python" --version)"; \
	"$$python" -m venv $(VENV)

$(VENV)/.installed: requirements.txt requirements-indirect.txt | $(BIN)/pip
	@echo "Installing requirements.txt"
	@$(INSTALL) -r requirements.txt
	@touch $@

# Most of these modules are never imported, so each is compiled when it is first used.
$(VENV)/.installed-dev: $(wildcard requirements*.txt) | $(BIN)/pip
	@echo "Installing requirements-dev.txt"
	@$(INSTALL) --no-compile -r requirements-dev.txt
	@touch $@ $(VENV)/.installed

$(VENV)/.installed-bench: $(VENV)/.installed-dev
	@echo "Installing requirements-bench.txt"
	@$(INSTALL) -r requirements-bench.txt
	@touch $@

$(VENV)/claude-code/.installed: requirements-claude-code.txt | $(BIN)/pip
	@echo "Installing requirements-claude-code.txt"
	@$(INSTALL) --no-deps --upgrade --target $(@D) -r $<
	@touch $@

# Without npm, the tests that need these skip.
$(VENV)/node/package.json: tests/package.json | $(BIN)/pip
	@if command -v npm >/dev/null; then \
		mkdir -p $(@D) && cp $< $@ && npm install --prefix $(@D) --silent --ignore-scripts || { rm -f $@; exit 1; }; \
	fi
