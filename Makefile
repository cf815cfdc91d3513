# The entry points. Everything builds as the calling user; only the cluster asks for root.
CARGO ?= cargo
TARGET := $(abspath $(or $(CARGO_TARGET_DIR),target))
E2E := $(TARGET)/debug/podpath-e2e
CLUSTER_TESTS := $(CARGO) --config 'target."cfg(unix)".runner = ["$(E2E)", "as-root"]' test --locked --workspace --no-fail-fast

.PHONY: demo test test-versions bench soak fuzz image dist kind test-kind test-upgrade released release lint record-surface build can-run-cluster
.NOTPARALLEL:

# KEEP=1 leaves the cluster up.
demo: can-run-cluster build
	@'$(E2E)' demo $(if $(filter-out 0,$(KEEP)),--keep)

# Unit tests run as the user. Those under tests/ make namespaces, and run as root, two at a time.
test: can-run-cluster build
	@'$(E2E)' tools >/dev/null
	$(CARGO) test --locked --workspace --lib --bins
	$(CARGO) test --locked --workspace --doc
	$(CLUSTER_TESTS) --test '*' -- --test-threads=2

# The tests that need no node, on older control planes. Those that compare with 1.34's own behaviour are left
# out, and that of resource claims, which an older apiserver drops. Then the demo and the tests of nodes, on containerd 2.
NEED_1_34 := differential nodes:: volumes:: trace:: doctor:: why:: pod_security:: policies:: cel:: check_cluster:: authorizer:: \
	conditions_and_events_read_as_stocks resource_claims
test-versions: can-run-cluster build
	for version in 1.31 1.33; do \
		export PODPATH_KUBERNETES=$$version && '$(E2E)' tools >/dev/null && \
		$(CLUSTER_TESTS) $(addprefix --test ,chart controllers kit plugin scheduler webhook) -- --test-threads=2 $(addprefix --skip ,$(NEED_1_34)) || exit; \
	done
	PODPATH_CONTAINERD=2 '$(E2E)' demo
	PODPATH_CONTAINERD=2 $(CLUSTER_TESTS) $(addprefix --test ,cni path shim) -- --test-threads=2

# NAME=scheduler runs one part, and RUNS=1 each side once. Three runs, the default, also update docs/performance.md.
bench: can-run-cluster release
	@'$(TARGET)/release/podpath-e2e' bench $(NAME) $(if $(RUNS),--runs=$(RUNS))

# SEED=n and MINUTES=m choose the run. KILLS=0 leaves our processes alive. SHADOWS=1 runs stock's stages, and the shadows.
soak: can-run-cluster release
	@'$(TARGET)/release/podpath-e2e' soak $(if $(SEED),--seed=$(SEED)) $(if $(MINUTES),--minutes=$(MINUTES)) \
		$(if $(filter 0,$(KILLS)),--no-kills) $(if $(filter 1,$(SHADOWS)),--shadows)

# MINUTES=m, or 10. The flags are those that cargo-fuzz passes, and need no nightly compiler.
COVERAGE := -Cpasses=sancov-module $(addprefix -Cllvm-args=-sanitizer-coverage-,level=4 inline-8bit-counters pc-table trace-compares)
fuzz:
	mkdir -p '$(TARGET)/fuzz/corpus' && split -l1 cel/src/cases.txt '$(TARGET)/fuzz/corpus/case-'
	cd '$(TARGET)/fuzz' && RUSTFLAGS='$(COVERAGE)' $(CARGO) run --manifest-path '$(CURDIR)/cel/fuzz/Cargo.toml' --target-dir . \
		--target $(shell rustc --print host-tuple) -- corpus -timeout=10 -max_total_time=$$(( $(or $(MINUTES),10) * 60 ))

# Linked statically, so that the image needs nothing else, and the shim and the plugin run on any node.
# The explicit target keeps that flag from build scripts and macros. PROGRAMS="..." builds only those.
# PROFILE=quick takes half the time, and gives slower programs.
PROFILE ?= release
release: HOST = $(shell rustc --print host-tuple)
release:
	RUSTFLAGS='$(RUSTFLAGS) -C target-feature=+crt-static' $(CARGO) build --locked --workspace --exclude podpath-surface \
		--profile $(PROFILE) --target $(HOST) $(addprefix --bin ,$(PROGRAMS))
	@find '$(TARGET)/$(HOST)/$(PROFILE)' -maxdepth 1 -type f -perm -u+x -exec ln -ft '$(TARGET)/$(PROFILE)' {} +

image:
	@scripts/image

# What a release publishes, into target/dist. RELEASE_URL is where the archives will be, and IMAGE_REPOSITORY the image.
dist:
	@scripts/dist-plugin '$(TARGET)/dist'
	@scripts/dist '$(TARGET)/dist'

# KIND_NAME names the cluster, and KIND_IMAGE its node image.
kind:
	@scripts/kind

# Takes KIND_IMAGE and DOCKER_HOST from the environment. PART=whole, alone or ways runs a third of it.
test-kind: build
	@'$(E2E)' test-kind $(PART)

# From the first release to this checkout and back, on kind.
test-upgrade: build released
	@RELEASED='$(TARGET)/released' '$(E2E)' test-kind upgrade

# That release's source, and its image's files. Its speed is not tested, so it is not optimised.
released:
	mkdir -p '$(TARGET)/released' && git archive 40d564c | tar -x -C '$(TARGET)/released'
	cd '$(TARGET)/released' && env -u CARGO_TARGET_DIR CARGO_PROFILE_RELEASE_OPT_LEVEL=0 scripts/image-root root

lint: build
	$(CARGO) fmt --all --check
	$(CARGO) clippy --locked --workspace --all-targets -- -D warnings
	$(CARGO) check --locked -p podpath-kit --no-default-features
	$(CARGO) clippy --locked -p podpath-cni --no-default-features -- -D warnings
	'$(TARGET)/debug/podpath-surface' --programs '$(TARGET)/debug'
	shellcheck .ci/run scripts/*
	"$$('$(E2E)' tools)/actionlint"
	"$$('$(E2E)' tools)/cargo-deny" --locked check licenses
	tools=$$('$(E2E)' tools) && for helm in helm helm3; do for values in values values-kind; do \
		"$$tools/$$helm" lint --quiet --strict --kube-version 1.34.3 charts/podpath -f charts/podpath/$$values.yaml || exit; \
	done; done

# A step of making a release: from then on, `make lint` holds later changes to all that is there now.
record-surface: build
	'$(TARGET)/debug/podpath-surface' --programs '$(TARGET)/debug' --record

build:
	$(CARGO) build --locked --workspace

can-run-cluster:
	@scripts/can-run-cluster
