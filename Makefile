PYTHON ?= python3
MODEL ?= offline
BIN = .venv/bin

.PHONY: install demo test test-slow check bench schema

install: .venv/installed

$(BIN)/pip:
	$(PYTHON) -m venv .venv

# The product alone, which is all that the demo needs.
.venv/installed-product: pyproject.toml | $(BIN)/pip
	$(BIN)/python -m pip install --quiet --editable .
	$(BIN)/python -m compileall -q smythe_temporal
	touch $@

# The product with every extra and the development tools.
.venv/installed: pyproject.toml | $(BIN)/pip
	$(BIN)/python -m pip install --quiet --editable ".[dev]"
	$(BIN)/python -m compileall -q smythe_temporal
	touch $@ .venv/installed-product

demo: .venv/installed-product
	$(eval ID := demo-$(shell date +%Y%m%d-%H%M%S))
	$(BIN)/smythe-temporal run diligence --id $(ID) --docs workflows/data-room \
		--input company="Quillfen Robotics" --model $(MODEL) --budget 5 --yes
	$(BIN)/smythe-temporal report $(ID) -o demo-report.html

test: install
	$(BIN)/pytest -q -n auto -m "not slow"

test-slow: install
	$(BIN)/pytest -q -n 2 -m slow

check: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

build/peers/installed: benchmarks/peers/requirements.txt
	$(PYTHON) -m venv build/peers
	build/peers/bin/python -m pip install --quiet --requirement $<
	touch $@

bench: install build/peers/installed
	$(BIN)/python -m compileall -q smythe_temporal
	$(BIN)/python -m benchmarks.speed --peers $(CURDIR)/build/peers/bin/python
	$(BIN)/python -m benchmarks.tool_loop

schema: install
	$(BIN)/python -c "import json, smythe_temporal.spec.graph_file as f; \
		print(json.dumps(f.file_schema(), indent=1))" > workflows/graph.schema.json
	$(BIN)/python docs/write_nodes.py
