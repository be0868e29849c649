BIN := .venv/bin
# The system tests mostly wait, so more workers than cores pays.
WORKERS ?= 6
# `churn` takes an hour, and `one_replay` is a part of `simulate`.
BENCHMARKS ?= $(filter-out churn one_replay,$(basename $(notdir $(shell grep -l '__main__' benchmarks/*.py))))
COMPILE := $(BIN)/uv pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate
# The tests start hundreds of processes. With this set, each would compile all that it imports.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: help demo test test-slurm unit lint outages bench churn chaos fuzz check-install pins

help:
	@sed -n 's/^\([a-z-]*\):.*## /make \1\t/p' Makefile

demo: ## run nodeops around a private Slurm; ARGS=--once runs one wave
	@scripts/install demo
	@exec $(BIN)/nodeops demo $(ARGS)

test: ## run every test; ARGS goes to pytest
	@scripts/install test
	$(BIN)/pytest -n $(WORKERS) --dist loadfile $(ARGS)

test-slurm: ## run the tests that use Slurm; SUITE=forky runs them on that Debian suite's Slurm
	@scripts/install test
	$(if $(SUITE),prefix=$$(scripts/debian-slurm $(SUITE)) && NODEOPS_TEST_SLURM=$$prefix) \
		$(BIN)/pytest -n $(WORKERS) --dist loadfile -m slurm $(ARGS)

unit: ## run the quick tests, which need no Slurm or browser
	@scripts/install unit
	$(BIN)/pytest -n $(WORKERS) --dist loadfile -m 'not slow' $(ARGS)

lint: ## check style, types and the direction of imports
	@scripts/install lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: ## run the benchmarks; BENCHMARKS=NAME picks one
	@scripts/install bench
	@failed=; for name in $(BENCHMARKS); do echo "== $$name"; $(BIN)/python -m benchmarks.$$name || failed="$$failed $$name"; done; \
		[ -z "$$failed" ] || { echo "Failed, or missed a target:$$failed"; exit 1; }

churn: ## run the service under an hour of jobs, and check that nothing keeps growing; ARGS takes --minutes
	@scripts/install bench
	$(BIN)/python -m benchmarks.churn $(ARGS)

chaos: ## run 1,000 faults on real processes; ARGS takes --seeds, --faults, --only and --mutation
	@scripts/install bench
	$(BIN)/python -m tests.chaos $(ARGS)

fuzz: ## play 2,000 random stories on a simulated clock; ARGS takes --seed, --examples, --only and --mutation
	@scripts/install unit
	$(BIN)/python -m tests.fuzz $(ARGS)

outages: ## run the longer tests: Redis fail-overs, and frozen or failing processes; ARGS goes to pytest
	@scripts/install test
	$(BIN)/pytest -n $(WORKERS) tests/system/long_*.py $(ARGS)

check-install: ## install a wheel, and from git, and run the demo; ARGS takes wheel, git and Pythons
	@scripts/install demo
	scripts/check-install $(ARGS)

pins: ## rewrite the requirements files from pyproject.toml; ARGS=--upgrade takes newer releases
	@test -x $(BIN)/uv || scripts/install lint
	$(COMPILE) $(ARGS) pyproject.toml -o requirements.txt
	$(COMPILE) $(ARGS) pyproject.toml --all-extras -c requirements.txt -o requirements-dev.txt
