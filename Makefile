# Needs only make and Python 3.11 or later.
# Variables: PYTHON, PORT (demo), CASES (bench), CHAOS (chaos), PROGRAMS (programs),
# SEED (fuzz), UV (lock).

NEW_ENOUGH := -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null
PYTHON ?= $(shell for name in python3 python3.14 python3.13 python3.12 python3.11; do \
	$$name $(NEW_ENOUGH) && echo $$name && exit; done; echo python3)
UV ?= uv
BIN := .venv/bin
# Compiled ahead, or where Python may not keep bytecode, each process would do it again.
PACKAGES := approvals console ledger sdk workers

.PHONY: demo test test-slow check bench chaos programs fuzz lock node-packages runtime-environment dev-environment
.NOTPARALLEL:

demo: runtime-environment
	@$(BIN)/python -m compileall -q $(PACKAGES)
	@exec $(BIN)/counterfoil demo $(if $(PORT),--port $(PORT))

test: check
	@$(BIN)/python -m compileall -q $(PACKAGES)
	$(BIN)/pytest -n 3 -m "not slow"

test-slow: dev-environment
	@$(BIN)/python -m compileall -q $(PACKAGES)
	$(BIN)/pytest -n 3 -m slow --timeout 900

# For the tests of the MCP gateway. It needs Node 22 or later.
node-packages:
	npm install --prefix tests/console/mcp/node --no-package-lock --ignore-scripts --no-audit --no-fund

bench: dev-environment .venv/peers
	@$(BIN)/python -m compileall -q $(PACKAGES)
	$(BIN)/python -m benchmarks.speed $(CASES)

.venv/peers: requirements/peers.txt
	$(BIN)/pip install --quiet --no-deps --require-hashes --upgrade --target $@ --requirement $<
	@touch $@

fuzz: dev-environment
	FUZZ_SCALE=10 FUZZ_SEED=$(or $(SEED),1) $(BIN)/pytest tests/system/fuzz --timeout 3600

chaos: dev-environment
	@exec $(BIN)/python -m benchmarks.chaos $(CHAOS)

programs: dev-environment
	@$(BIN)/python -m compileall -q $(PACKAGES)
	@exec $(BIN)/python -m benchmarks.programs $(PROGRAMS)

check: dev-environment
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/python manage.py makemigrations --check --dry-run

runtime-environment dev-environment:
	@"$(PYTHON)" $(NEW_ENOUGH) || { \
		echo "Counterfoil needs Python 3.11 or later, and $(PYTHON) is older or missing." \
			"Install a newer one and name it, as in: make demo PYTHON=python3.12" >&2; exit 1; }
	@"$(PYTHON)" scripts/bootstrap.py $(@:-environment=)

# The locks share one environment, so each is held to the versions in dev.txt. Existing pins
# stay as they are: delete the locks first to move to the newest versions.
COMPILE = $(UV) pip compile --quiet --universal --python-version 3.11 --generate-hashes \
	--no-header --no-annotate
FRAMEWORKS := --extra autogen --extra langchain --extra openai-agents --extra pydantic-ai
POSTGRES_EXTRA := import tomllib; project = tomllib.load(open("pyproject.toml", "rb"))["project"]; \
	print(*project["optional-dependencies"]["postgres"], sep="\n")

lock:
	$(COMPILE) pyproject.toml requirements/build.in --group dev $(FRAMEWORKS) -o requirements/dev.txt
	$(COMPILE) pyproject.toml -c requirements/dev.txt -o requirements/runtime.txt
	$(COMPILE) requirements/peers.in -c requirements/dev.txt -o requirements/peers.txt
	$(COMPILE) requirements/build.in -c requirements/dev.txt -o requirements/build.txt
	"$(PYTHON)" -c '$(POSTGRES_EXTRA)' | \
		$(COMPILE) - -c requirements/dev.txt -o requirements/postgres.txt
