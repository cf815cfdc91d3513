# The entry points. Everything builds as the calling user; only the cluster asks for root.
CARGO ?= cargo
TARGET := $(abspath $(or $(CARGO_TARGET_DIR),target))
E2E := $(TARGET)/debug/podpath-e2e

.PHONY: demo test bench release lint build can-run-cluster
.NOTPARALLEL:

# KEEP=1 leaves the cluster up.
demo: can-run-cluster build
	@'$(E2E)' demo $(if $(filter-out 0,$(KEEP)),--keep)

# Unit tests run as the user. Those under tests/ make namespaces, and run as root, two at a time.
test: can-run-cluster build
	@'$(E2E)' tools >/dev/null
	$(CARGO) test --locked --workspace --lib --bins
	$(CARGO) test --locked --workspace --doc
	$(CARGO) --config 'target."cfg(unix)".runner = ["$(E2E)", "as-root"]' \
		test --locked --workspace --no-fail-fast --test '*' -- --test-threads=2

# NAME=scheduler runs one part, and RUNS=1 each side once.
bench: can-run-cluster release
	@'$(TARGET)/release/podpath-e2e' bench $(NAME) $(if $(RUNS),--runs=$(RUNS))

# The CNI plugin is linked again, statically, so that it runs on any node and starts sooner.
release:
	$(CARGO) build --locked --workspace --release
	$(CARGO) rustc --locked --release -p podpath-cni --no-default-features --bin podpath-cni -- -C target-feature=+crt-static

lint:
	$(CARGO) fmt --all --check
	$(CARGO) clippy --locked --workspace --all-targets -- -D warnings
	$(CARGO) check --locked -p podpath-kit --no-default-features
	$(CARGO) clippy --locked -p podpath-cni --no-default-features -- -D warnings
	shellcheck .ci/run scripts/*

build:
	$(CARGO) build --locked --workspace

can-run-cluster:
	@scripts/can-run-cluster
