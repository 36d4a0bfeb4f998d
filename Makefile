PYTHON ?= python3
BIN := $(CURDIR)/.venv/bin

.PHONY: demo quick test bench soak pictures reference

# The examples, in a scratch project that is removed afterwards.
demo: .venv/.pc-installed
	@set -e; PATH="$(BIN):$$PATH"; unset PC_PROJECT; project=$$(mktemp -d); cd "$$project"; \
	trap 'pc daemon stop >/dev/null; cd /; rm -rf "$$project"' EXIT; trap 'exit 1' INT TERM; \
	show() { printf '\n$$ %s\n' "$$*"; "$$@"; }; \
	show pc init --demo; \
	show pc check; \
	show pc test; \
	show pc activate; \
	show pc schedule; \
	show pc run DEMO_WAREHOUSE; \
	if show pc run DEMO_REPAIR; then exit 1; fi; \
	show cp chains/warehouse/data/returns.csv inbox/; \
	show pc repair DEMO_REPAIR; \
	show pc log --today

# The unit tests, with SQLite as the only warehouse and without the random histories.
quick: .venv/.tests-installed
	$(BIN)/pytest -q -n 2 --dist worksteal tests/unit -m "not slow"

test: .venv/.tests-installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/pytest -n 4 --dist worksteal

# ONLY names parts, as in `make bench ONLY="steps loads"`.
bench: .venv/.tests-installed
	$(BIN)/python -m tests.bench $(ONLY)

soak: .venv/.tests-installed
	$(BIN)/python -m tests.crash.soak

pictures: .venv/.tests-installed
	$(BIN)/python -m tests.pictures

reference: .venv/.tests-installed
	$(BIN)/python -m tests.reference

.venv/bin/pip:
	$(PYTHON) -m venv .venv

.venv/.pc-installed: pyproject.toml | .venv/bin/pip
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/.tests-installed: pyproject.toml | .venv/bin/pip
	$(BIN)/pip install --quiet --editable '.[test]'
	touch $@
