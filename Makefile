PYTHON ?= python3
MODEL ?= local
UV := .tools/bin/uv
BIN := .venv/bin
READY := .venv/.ready
FULL := .venv/.full
NODE := node_modules/.ready
MARKDOWN_IT := node_modules/markdown-it/dist/browser/markdown-it.esm.min.mjs
VENDOR := runtime/callboard/server/board/vendor/markdown-it
LOWEST := .tools/lowest
TYPED := .mypy_cache/typed
INSTALL := $(UV) pip install -q --compile-bytecode --python $(BIN)/python

.PHONY: demo test test-lowest lint lint-js vendor test-real test-slow bench lock

demo: $(READY)  ## Run the example lab agent; MODEL names another model
	$(BIN)/callboard run "Fit raw/sample-a.csv" --from examples/lab --cwd examples/lab \
		--model "$(MODEL)" --setting temperature=0

test: $(READY)  ## The quick tests, on real processes and a scripted model
	$(BIN)/pytest -q -n auto --maxprocesses 8

test-lowest: | $(UV)  ## The quick tests, on the minimum version of each dependency
	$(UV) venv -q --clear --python .tools/bin/python $(LOWEST)
	$(UV) pip install -q --compile-bytecode --python $(LOWEST) --resolution lowest-direct \
		--group test --all-extras --requirement pyproject.toml --editable .
	$(LOWEST)/bin/python -m tests.e2e.packaging.minimums
	$(LOWEST)/bin/pytest -q -n auto --maxprocesses 8

test-real: $(FULL)  ## The embedded model and third-party servers; see CONTRIBUTING.md
	tests/mcp/install.sh
	$(BIN)/pytest -q -m real

test-slow: $(FULL)  ## The fault and scale suites
	$(BIN)/pytest -q -m "slow and not real"

lint: $(FULL) lint-js
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	@# No package can be named ai.iowarp.clio, so mypy sees each built-in plugin through a link.
	@rm -rf $(TYPED) && mkdir -p $(TYPED)/builtin
	@for plugin in "$(CURDIR)"/runtime/callboard/builtin/plugins/*; do \
		ln -s "$$plugin/ai.iowarp.clio" "$(TYPED)/builtin/$${plugin##*/}"; done
	MYPYPATH=$(TYPED) $(BIN)/mypy --package builtin
	$(BIN)/lint-imports
	$(BIN)/deptry bus actors runtime

lint-js: $(NODE)  ## Biome and tsc on the JavaScript
	npm run --silent lint
	@cmp $(MARKDOWN_IT) $(VENDOR)/markdown-it.js || \
		{ echo "The board's markdown-it is not the pinned version. Run 'make vendor'."; exit 1; }

vendor: $(NODE)  ## Copy the pinned markdown-it, and the licences of all that it bundles, to the board
	cp $(MARKDOWN_IT) $(VENDOR)/markdown-it.js
	cp node_modules/markdown-it/LICENSE $(VENDOR)/LICENSE
	for name in entities linkify-it mdurl punycode.js uc.micro; do \
		cp node_modules/$$name/LICENSE* $(VENDOR)/LICENSE.$$name.txt; done

bench: $(READY)  ## Callboard beside its peers
	$(BIN)/python -m bench

lock: $(UV)  ## Pin what pyproject.toml asks for
	$(UV) pip compile -q --universal --python-version 3.11 --all-extras --group dev \
		--group heavy --no-header --no-annotate pyproject.toml -o requirements.lock

$(NODE): package.json package-lock.json
	npm ci --loglevel=error
	@touch $@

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
