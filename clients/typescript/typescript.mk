TS_CLIENT := clients/typescript
TS_MODULES := $(TS_CLIENT)/node_modules/.package-lock.json
# The provider SDKs need Node 22.
NODE := $(TOOLS)/node/bin/node
WITH_NODE := PATH="$(TOOLS)/node/bin:$(CURDIR)/$(TS_CLIENT)/node_modules/.bin:$$PATH"

toolchain: $(TS_CLIENT)/dist/index.js

lint:: $(TS_CLIENT)/dist/index.js
	cd $(TS_CLIENT) && $(WITH_NODE) npm run --silent lint

generate:: $(VENV) $(TS_MODULES)
	$(WITH_NODE) $(BIN)/python -m grpc_tools.protoc -Iproto -I$(TS_CLIENT)/proto \
		--es_out=$(TS_CLIENT)/src/gen --es_opt=target=ts \
		$(PROTO) $(TS_CLIENT)/proto/google/rpc/error_details.proto

$(NODE):
	micromamba create --quiet --yes --prefix $(TOOLS)/node --channel conda-forge nodejs=22.22.3

$(TS_MODULES): $(TS_CLIENT)/package-lock.json | $(NODE)
	cd $(TS_CLIENT) && $(WITH_NODE) npm ci --ignore-scripts --loglevel=error

$(TS_CLIENT)/dist/index.js: $(TS_MODULES) $(shell find $(TS_CLIENT)/src -name '*.ts')
	cd $(TS_CLIENT) && $(WITH_NODE) npm run --silent build
