GO_CLIENT := clients/go
GO := $(TOOLS)/go/bin/go
# The libraries and generators are Debian 13's, unpacked here, so that no module proxy is needed.
GO_DEBIAN := $(TOOLS)/go-debian
GO_PATH := $(GO_DEBIAN)/usr/share/gocode
GO_DEBS := golang-google-grpc-dev golang-google-protobuf-dev golang-google-genproto-dev \
	golang-github-golang-protobuf-1-5-dev golang-github-hashicorp-golang-lru-v2-dev \
	golang-github-aws-aws-sdk-go-v2-dev golang-github-aws-smithy-go-dev golang-golang-x-net-dev \
	golang-golang-x-sys-dev golang-golang-x-text-dev protoc-gen-go protoc-gen-go-grpc
GO_APT := apt-get -qq -o Dir::Etc::SourceList=$(GO_DEBIAN)/sources.list \
	-o Dir::Etc::SourceParts=/dev/null -o Dir::State::Lists=$(GO_DEBIAN)/apt \
	-o Dir::Cache=$(GO_DEBIAN)/apt
# The mirror from which this machine gets its own Debian release.
GO_MIRROR = . /etc/os-release && apt-get indextargets --no-release-info --format '$$(REPO_URI)' \
	"Release: $$VERSION_CODENAME" | grep -m1 '/debian/$$'
GO_KEYRING := /usr/share/keyrings/debian-archive-keyring.gpg
GO_STUBS := module=replaystate,Mreplaystate/v1/replaystate.proto=replaystate/pb
GO_TOOL := GO111MODULE=off GOPATH=$(GO_PATH) $(GO)
GO_SOURCES := $(wildcard $(GO_CLIENT)/*.go $(GO_CLIENT)/*/*.go tests/clients/drivers/go/*.go \
	bench/workers/go/*.go)

toolchain: $(TOOLS)/go-bin/driver $(TOOLS)/go-bin/example

lint:: $(GO_DEBIAN)/.installed
	! $(TOOLS)/go/bin/gofmt -d $(GO_SOURCES) 2>&1 | grep .
	$(GO_TOOL) vet replaystate replaystate/example
	$(GO_TOOL) vet ./tests/clients/drivers/go ./bench/workers/go

generate:: $(VENV) $(GO_DEBIAN)/.installed
	PATH="$(GO_DEBIAN)/usr/bin:$$PATH" $(BIN)/python -m grpc_tools.protoc -Iproto \
		--go_out=$(GO_STUBS):$(GO_CLIENT) --go-grpc_out=$(GO_STUBS):$(GO_CLIENT) $(PROTO)

$(GO):
	micromamba create --quiet --yes --prefix $(TOOLS)/go --channel conda-forge go-nocgo=1.26.3

$(GO_DEBIAN)/.installed: $(GO_CLIENT)/go.mod | $(GO)
	rm -rf $(GO_DEBIAN)
	mkdir -p $(GO_DEBIAN)/apt/partial
	mirror=$$($(GO_MIRROR)) || { echo "The Go tools need Debian's apt sources." >&2; exit 1; }; \
		echo "deb [signed-by=$(GO_KEYRING)] $$mirror trixie main" > $(GO_DEBIAN)/sources.list
	$(GO_APT) update
	cd $(GO_DEBIAN)/apt && $(GO_APT) download $(GO_DEBS) && \
		for deb in *.deb; do dpkg-deb --extract $$deb .. || exit; done
	rm -r $(GO_DEBIAN)/apt
	ln -s $(CURDIR)/$(GO_CLIENT) $(GO_PATH)/src/replaystate
	touch $@

$(TOOLS)/go-bin/driver: $(GO_DEBIAN)/.installed $(GO_SOURCES)
	CGO_ENABLED=1 CC=gcc $(GO_TOOL) build -race -o $@ ./tests/clients/drivers/go

$(TOOLS)/go-bin/example: $(GO_DEBIAN)/.installed $(GO_SOURCES)
	$(GO_TOOL) build -o $@ replaystate/example
