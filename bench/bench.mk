# `make bench SECTIONS="goals hooks" RECORDINGS=DIR PLOT=docs/performance.svg`; all are optional.
PEERS := $(TOOLS)/peers
BENCH_TOOLS := $(PEERS)/.installed $(TOOLS)/go-bin/bench-hook clients/typescript/dist/index.js

.PHONY: bench bench-constraints

toolchain: $(BENCH_TOOLS)

bench: $(VENV) $(BENCH_TOOLS)
	@$(BIN)/python -m bench $(SECTIONS) $(if $(RECORDINGS),--recordings "$(RECORDINGS)") \
		$(if $(PLOT),--plot "$(PLOT)")

bench-constraints: $(UV)
	$(UV) pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate \
		bench/peers.in -o bench/peers-constraints.txt

$(PEERS)/.installed: bench/peers.in bench/peers-constraints.txt | $(UV)
	$(UV) venv --quiet --allow-existing --python $(PYTHON) $(PEERS)
	$(UV) pip install --quiet --python $(PEERS) -c bench/peers-constraints.txt -r bench/peers.in
	touch $@

$(TOOLS)/go-bin/bench-hook: $(GO_DEBIAN)/.installed $(GO_SOURCES) bench/workers/go/main.go
	$(GO_TOOL) build -o $@ ./bench/workers/go
