PY_CLIENT := clients/python
PY_STUBS := $(PY_CLIENT)/replaystate_client/v1
# The provider SDKs and the frameworks, for the hooks' tests and examples.
PY_SDKS := $(TOOLS)/sdks
# The oldest grpcio and protobuf that the client supports. Stubs made here load on all later ones.
PY_OLDEST := $(TOOLS)/grpc-oldest
PY_PROTOS := -Iproto -Ireplaystate/v1=$(PY_CLIENT)/proto $(PROTO) $(PY_CLIENT)/proto/status.proto

.PHONY: python-constraints

toolchain: $(PY_SDKS)/.installed $(PY_OLDEST)/.installed

lint:: $(PY_SDKS)/.installed
	cd $(PY_CLIENT) && $(BIN)/mypy --python-executable $(PY_SDKS)/bin/python

# The proto path stays the service's, so that both sets of stubs can load in one process.
generate:: $(VENV) $(PY_OLDEST)/.installed
	out=$$(mktemp -d) && trap 'rm -r "$$out"' EXIT && \
	$(PY_OLDEST)/bin/python -m grpc_tools.protoc --python_out=$$out $(PY_PROTOS) && \
	PATH="$(BIN):$$PATH" python -m grpc_tools.protoc --mypy_out=quiet:$$out $(PY_PROTOS) && \
	for stub in $$out/replaystate/v1/*; do \
		sed "s/, 'replaystate\.v1\./, 'replaystate_client.v1./" $$stub \
			> $(PY_STUBS)/$${stub##*/}; \
	done

python-constraints: $(UV)
	$(UV) pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate \
		$(PY_CLIENT)/sdks.in -o $(PY_CLIENT)/sdks-constraints.txt

$(PY_SDKS)/.installed: $(PY_CLIENT)/sdks.in $(PY_CLIENT)/sdks-constraints.txt | $(UV)
	$(UV) venv --quiet --allow-existing --python $(PYTHON) $(PY_SDKS)
	$(UV) pip install --quiet --python $(PY_SDKS) -c $(PY_CLIENT)/sdks-constraints.txt \
		-r $(PY_CLIENT)/sdks.in -e $(PY_CLIENT)
	touch $@

$(PY_OLDEST)/.installed: | $(UV)
	$(UV) venv --quiet --allow-existing --python $(PYTHON) $(PY_OLDEST)
	$(UV) pip install --quiet --python $(PY_OLDEST) grpcio==1.60.0 grpcio-tools==1.60.0 \
		protobuf==4.25.0 'setuptools<80' -e $(PY_CLIENT)
	touch $@
