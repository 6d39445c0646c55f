PYTHON ?= python3
CXX ?= c++
BIN := .venv/bin
PYTEST := $(BIN)/pytest -n 2 --dist loadfile --no-loadscope-reorder $(PYTEST_FLAGS)

.PHONY: demo quick test test-big fuzz bench docs lint bytecode tools

demo: tools .venv/.ready
	@PATH="$(CURDIR)/$(BIN):$$PATH" VIRTUAL_ENV="$(CURDIR)/.venv" sh examples/pybind11-tensor/demo.sh

quick: lint bytecode
	$(PYTEST) --quick -q -rfE

test: tools .venv/.ready lint bytecode
	$(PYTEST)

test-big: tools .venv/.ready bytecode
	$(PYTEST) -m big

fuzz: tools .venv/.ready
	TORCHLINK_FUZZ_INPUTS=$${TORCHLINK_FUZZ_INPUTS:-5000} $(PYTEST) -k test_fuzz

bench: tools .venv/.ready
	for name in check platforms scale explain resolve fix which build ops ship slim blas static shrink; do \
		$(BIN)/python -m benchmarks.$$name || exit; \
	done

# The generated pages: options, causes and packages.
docs: .venv/.quick
	$(BIN)/python -m tools.docs

lint: .venv/.quick
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The tests start the command thousands of times, and some machines set PYTHONDONTWRITEBYTECODE.
bytecode: .venv/.quick
	$(BIN)/python -m compileall -q src

# The linters and pytest. Unlike the rest, they need no compiler and no torch.
.venv/.quick: pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --upgrade pip
	$(BIN)/python -m pip install --quiet --editable '.[quick]'
	touch $@

.venv/.ready: .venv/.quick | tools
	$(BIN)/python -m pip install --quiet --editable '.[test]'
	touch $@

tools:
	@PYTHON="$(PYTHON)" CXX="$(CXX)" sh tools/prerequisites.sh
