BIN ?= bin
PREFIX ?= /usr/local
VERSION ?=
PYTHON ?= python3

# What the binary and every package say.
version = $(shell tools/version '$(VERSION)')

BUILD = CGO_ENABLED=0 go build -trimpath
TOOL = GOARCH= CGO_ENABLED=0 go run -trimpath
LDFLAGS = -s -w -X main.version=$(version)

.PHONY: build install test test-python test-node test-microvm test-vm test-vm-all test-walls lint soak bench wheel npm dist clean

# Two builds of one program, in one file. The lean one starts fast, and carries the full one, which is linked
# at other addresses (-T, -R). The entry points (-E) are described in internal/sandbox/pid1/entry.go.
build:
	$(BUILD) -ldflags '$(LDFLAGS) -E=_rt0_gojail_lean' -tags lean -o $(BIN)/.lean ./cmd/gojail
	$(BUILD) -ldflags '$(LDFLAGS) -E=_rt0_gojail_full -T=0x10001000 -R=0x10000' -o $(BIN)/.full ./cmd/gojail
	$(TOOL) ./tools/carry $(BIN)/.lean $(BIN)/.full $(BIN)/gojail
	@rm $(BIN)/.lean $(BIN)/.full
	$(call link,$(BIN))

link = ln -sf gojail $(1)/gojail-mcp && ln -sf gojail $(1)/gojail-image

# Does not build, since sudo often has no Go on its PATH.
install:
	@test -x $(BIN)/gojail || $(MAKE) build
	install -D -m 755 -t $(DESTDIR)$(PREFIX)/bin $(BIN)/gojail
	$(call link,$(DESTDIR)$(PREFIX)/bin)
	$(call generate,man,man/man1/gojail.1)
	$(call generate,bash,bash-completion/completions/gojail)
	$(call generate,zsh,zsh/site-functions/_gojail)
	$(call generate,fish,fish/vendor_completions.d/gojail.fish)

generate = $(BIN)/gojail completion $(1) | install -D -m 644 /dev/stdin $(DESTDIR)$(PREFIX)/share/$(2)

# The longest package goes first, so that the others run beside it.
test:
	CGO_ENABLED=0 go test -timeout 30m ./jail ./...

test-python: build
	GOJAIL=$(abspath $(BIN))/gojail $(PYTHON) -m pytest python

test-node: npm
	node/test/run dist/gojail-$(version).tgz

# The tests that take each route, on that one alone.
TESTS ?= Test(Wall|Limit|Verdict)
OTHER_ROUTES = ^(cold|warm|session|step|gvisor|shipped)$$
test-microvm:
	GOJAIL_TEST_MICROVM=1 CGO_ENABLED=0 go test -timeout 60m ./jail -run '$(TESTS)' -skip '/$(OTHER_ROUTES)|//$(OTHER_ROUTES)'

test-vm:
	test/vm/run

test-vm-all:
	test/vm/run all

test-walls:
	go run ./test/mutate

lint: node/node_modules
	go vet -tags libseccomp,install ./...
	go vet -tags lean ./cmd/gojail
	GOARCH=arm64 go vet ./...
	golangci-lint run
	ruff check .
	ruff format --check .
	mypy
	eslint .
	node/node_modules/.bin/tsc -p node --noEmit

soak:
	go test ./test/soak -v -timeout 0 -jobs 100000 -kills 1000 -huge

wheel: build
	$(PYTHON) python/build_wheel.py --bin $(BIN) --out dist --version $(version)

node/node_modules: node/package.json
	cd node && npm install --no-audit --no-fund --loglevel error && touch node_modules

# `npm pack` in node/ makes the package alone; this adds the binary and its licences.
npm: build node/node_modules
	rm -rf dist/npm && node/node_modules/.bin/tsc -p node --outDir dist/npm/dist
	install -D -t dist/npm/bin $(BIN)/gojail && cp node/package.json dist/npm
	$(TOOL) ./tools/dist licenses dist/npm/licenses
	cd dist/npm && npm pkg delete scripts devDependencies && npm pkg set version=$(version) bin.gojail=bin/gojail \
		cpu[0]=$(subst amd64,x64,$(shell go env GOARCH)) && npm pack --loglevel error --pack-destination ..
	rm -r dist/npm

bench: build
	$(BIN)/gojail bench --python /usr/bin/python3 --json | go run ./tools/chart docs/startup.svg

dist:
	go run ./tools/dist $(version)

clean:
	rm -rf $(BIN) dist node/dist node/node_modules
