PYTHON ?= python3
MODEL ?= local
UV := .tools/bin/uv
BIN := .venv/bin
READY := .venv/.ready
FULL := .venv/.full
TYPED := .mypy_cache/typed
INSTALL := $(UV) pip install -q --compile-bytecode --python $(BIN)/python

.PHONY: demo test lint test-real test-slow bench lock

demo: $(READY)  ## Run the example lab agent; MODEL names another model
	$(BIN)/callboard run "Fit raw/sample-a.csv" --from examples/lab --cwd examples/lab \
		--model "$(MODEL)" --setting temperature=0

test: $(READY)  ## The quick tests, on real processes and a scripted model
	$(BIN)/pytest -q -n auto --maxprocesses 8

test-real: $(FULL)  ## The embedded model and third-party servers; see CONTRIBUTING.md
	tests/mcp/install.sh
	$(BIN)/pytest -q -m real

test-slow: $(FULL)  ## The fault and scale suites
	$(BIN)/pytest -q -m "slow and not real"

lint: $(FULL)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	@# No package can be named ai.iowarp.clio, so mypy sees each built-in plugin through a link.
	@rm -rf $(TYPED) && mkdir -p $(TYPED)/builtin
	@for plugin in "$(CURDIR)"/runtime/callboard/builtin/plugins/*; do \
		ln -s "$$plugin/ai.iowarp.clio" "$(TYPED)/builtin/$${plugin##*/}"; done
	MYPYPATH=$(TYPED) $(BIN)/mypy --package builtin
	$(BIN)/lint-imports

bench: $(READY)  ## Callboard beside its peers
	$(BIN)/python -m bench

lock: $(UV)  ## Pin what pyproject.toml asks for
	$(UV) pip compile -q --universal --python-version 3.11 --all-extras --group dev \
		--group heavy --no-header --no-annotate pyproject.toml -o requirements.lock

$(UV):
	$(PYTHON) -m venv .tools
	.tools/bin/pip install -q uv

$(READY): pyproject.toml requirements.lock | $(UV)
	$(UV) venv -q --allow-existing --python .tools/bin/python .venv
	$(INSTALL) --constraint requirements.lock --group dev --editable ".[local,visuals]"
	@touch $@

$(FULL): $(READY)  # With every extra, and the large packages of the slower suites.
	$(INSTALL) --requirement requirements.lock
	@touch $@
