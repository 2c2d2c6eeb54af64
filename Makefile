PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt --editable
# Tests differ in length a thousandfold, so an idle process takes over from a busy one.
PYTEST := $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist worksteal

.PHONY: demo quick test lint device

demo: device
	$(BIN)/aclrun workloads/dense.yaml

quick: $(VENV)/.installed-dev
	$(PYTEST) --quick

test: lint quick device
	$(PYTEST) -m 'device or slow'
	$(BIN)/aclrun workloads/ --exclude-tag hub --timeout 300

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy

device: $(VENV)/.installed
	@bash scripts/ensure-device.sh $(BIN)/aclrun

$(VENV)/.installed-dev: $(VENV)/.installed
	$(INSTALL) '.[dev,cluster,onnx]'
	@touch $@

$(VENV)/.installed: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) .
	@touch $@

# pip is made last, so a half-made environment is made again.
$(BIN)/pip:
	@bash scripts/make-venv.sh $(PYTHON) $(VENV)
