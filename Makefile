# Every target sets up what it needs. `demo`, `run` and `test` need only Python and make.
PYTHON ?= python3
TOOLS := $(CURDIR)/.tools
UV := $(TOOLS)/uv/bin/uv
BIN := $(CURDIR)/.venv/bin
export UV_CACHE_DIR ?= $(TOOLS)/cache
VENV := .venv/.installed
PROTO := proto/replaystate/v1/replaystate.proto

.DEFAULT_GOAL := demo
.PHONY: demo run test test-all test-toolchain toolchain lint generate check-generated constraints

demo: $(VENV)
	$(BIN)/replaystate demo

run: $(VENV)
	$(BIN)/replaystate serve --log-format text

test: $(VENV)
	$(BIN)/pytest -q -m "not toolchain"

test-all: test test-toolchain

# The included files add their own tools to `toolchain`, and their own steps to `lint` and
# `generate`.
test-toolchain: $(VENV) toolchain
	$(BIN)/pytest -q -m toolchain

lint:: $(VENV)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
	$(BIN)/buf lint proto

generate:: $(VENV)
	PATH="$(BIN):$$PATH" python -m grpc_tools.protoc -Iproto --python_out=service \
		--grpc_python_out=service --mypy_out=quiet:service --mypy_grpc_out=quiet:service $(PROTO)

check-generated: generate
	git diff --exit-code -- '*_pb2*' '*_pb.ts' '*.pb.go'

constraints: $(UV)
	$(UV) pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate \
		--all-extras --group dev pyproject.toml -o constraints.txt

$(UV):
	$(PYTHON) -m venv $(TOOLS)/uv
	$(TOOLS)/uv/bin/pip install --quiet uv==0.14.0

$(VENV): pyproject.toml constraints.txt | $(UV)
	$(UV) venv --quiet --allow-existing --python $(PYTHON) .venv
	$(UV) pip install --quiet --python .venv -c constraints.txt --group dev -e '.[embedded]' \
		-e clients/python
	touch $@

include $(wildcard clients/*/*.mk deploy/*.mk bench/*.mk tests/*.mk)
