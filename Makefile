PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin

.PHONY: demo test lint wheel river kafka bench accuracy

demo: $(VENV)/.base
	$(BIN)/ocostream demo $(ARGS)

# The Kafka tests mostly wait, so it takes four workers to keep two cores busy.
test: $(VENV)/.dev $(VENV)/.quix
	$(BIN)/pytest -n 4 --dist loadfile --no-loadscope-reorder $(ARGS)

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict
	$(BIN)/lint-imports

wheel:
	PYTHON=$(PYTHON) .ci/wheel

# constraints.txt pins the newest river, so this runs its estimator checks under the oldest.
river: $(VENV)/.dev $(VENV)/.river
	PYTHONPATH=$(VENV)/river $(BIN)/pytest -n 2 tests/estimators -k test_rivers_

kafka: $(VENV)/.base
	$(BIN)/python -m tests.kafka.broker

bench: $(VENV)/.bench
	$(BIN)/python -m benchmarks.speed $(ARGS)

accuracy: $(VENV)/.bench
	$(BIN)/python -m benchmarks.accuracy $(ARGS)
	$(BIN)/python -m benchmarks.accuracy.trees $(ARGS)
	$(if $(ARGS),,$(BIN)/python -m benchmarks.accuracy.pipeline)

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.base: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check -c constraints.txt -e .
	touch $@

$(VENV)/.dev $(VENV)/.bench: $(VENV)/.%: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check -c constraints.txt -e ".[$*]"
	touch $@

$(VENV)/.quix: tests/docs/quix.txt | $(BIN)/pip
	rm -rf $(VENV)/quix
	$(BIN)/pip install --quiet --disable-pip-version-check --no-compile --target $(VENV)/quix -r $<
	touch $@

$(VENV)/.river: pyproject.toml | $(BIN)/pip
	rm -rf $(VENV)/river
	$(BIN)/pip install --quiet --disable-pip-version-check --no-compile --no-deps \
		--target $(VENV)/river $$(.ci/lowest | grep ^river==)
	touch $@
