# The entry points. Everything builds as the calling user; only the cluster asks for root.
CARGO ?= cargo
TARGET := $(abspath $(or $(CARGO_TARGET_DIR),target))
E2E := $(TARGET)/debug/podpath-e2e
# The cluster tests make namespaces, and so run as root. They mostly wait, so several share a core.
THREADS ?= $(shell echo $$(( 3 * $$(getconf _NPROCESSORS_ONLN) )))
CLUSTER_TESTS = $(CARGO) --config 'target."cfg(unix)".runner = ["$(E2E)", "as-root"]' test --locked --workspace --test cluster -- --test-threads=$(THREADS)

.PHONY: demo check test unit-tests test-versions bench soak fuzz image dist kind test-kind test-upgrade released release release-e2e lint build can-run-cluster
.NOTPARALLEL:

# KEEP=1 leaves the cluster up.
demo: can-run-cluster build
	@'$(E2E)' demo $(if $(filter-out 0,$(KEEP)),--keep)

# All that needs no root.
check: lint unit-tests

# ONLY=scheduler:: runs the cluster tests whose names contain that, and no unit test.
test: can-run-cluster build $(if $(ONLY),,unit-tests)
	@'$(E2E)' tools >/dev/null
	$(CLUSTER_TESTS) $(ONLY)

unit-tests:
	$(CARGO) test --locked --workspace --no-fail-fast --lib --bins --test check
	$(CARGO) test --locked --workspace --doc

# The tests that need no node, on older control planes. Those that compare with 1.34's own behaviour are left
# out, and that of resource claims, which an older apiserver drops. Then the demo and the tests of nodes, on containerd 2.
NEED_1_34 := differential nodes:: volumes:: trace:: doctor:: why:: pod_security:: policies:: cel:: check_cluster:: authorizer:: \
	conditions_and_events_read_as_stocks resource_claims
test-versions: can-run-cluster build
	for version in 1.31 1.33; do \
		export PODPATH_KUBERNETES=$$version && '$(E2E)' tools >/dev/null && \
		$(CLUSTER_TESTS) chart:: controllers:: libs:: plugin:: scheduler:: webhook:: $(addprefix --skip ,$(NEED_1_34)) || exit; \
	done
	PODPATH_CONTAINERD=2 '$(E2E)' demo
	PODPATH_CONTAINERD=2 $(CLUSTER_TESTS) cni:: path:: shim::

# NAME=scheduler runs one part, and RUNS=1 each side once. Three runs, the default, also update docs/contributing/benchmarks.md.
bench: can-run-cluster release-e2e
	@'$(TARGET)/release/podpath-e2e' bench $(NAME) $(if $(RUNS),--runs=$(RUNS))

# SEED=n and MINUTES=m choose the run. KILLS=0 leaves our processes alive. SHADOWS=1 runs stock's stages, and the shadows.
soak: can-run-cluster release-e2e
	@'$(TARGET)/release/podpath-e2e' soak $(if $(SEED),--seed=$(SEED)) $(if $(MINUTES),--minutes=$(MINUTES)) \
		$(if $(filter 0,$(KILLS)),--no-kills) $(if $(filter 1,$(SHADOWS)),--shadows)

# MINUTES=m, or 10. The flags are those that cargo-fuzz passes, and need no nightly compiler.
COVERAGE := -Cpasses=sancov-module $(addprefix -Cllvm-args=-sanitizer-coverage-,level=4 inline-8bit-counters pc-table trace-compares)
fuzz:
	mkdir -p '$(TARGET)/fuzz/corpus' && split -l1 libs/cel/src/cases.txt '$(TARGET)/fuzz/corpus/case-'
	cd '$(TARGET)/fuzz' && RUSTFLAGS='$(COVERAGE)' $(CARGO) run --manifest-path '$(CURDIR)/libs/cel/fuzz/Cargo.toml' --target-dir . \
		--target $(shell rustc --print host-tuple) -- corpus -timeout=10 -max_total_time=$$(( $(or $(MINUTES),10) * 60 ))

# Linked statically, so that the image needs nothing else, and the shim and the plugin run on any node.
# The explicit target keeps that flag from build scripts and macros. PROGRAMS="..." builds only those.
# PROFILE=quick builds sooner, and gives slower programs.
PROFILE ?= release
HOST = $(shell rustc --print host-tuple)
BUILD_STATIC = RUSTFLAGS='$(RUSTFLAGS) -C target-feature=+crt-static' $(CARGO) build --locked --profile $(PROFILE) --target $(HOST)
LINK_PROGRAMS = find '$(TARGET)/$(HOST)/$(PROFILE)' -maxdepth 1 -type f -perm -u+x -exec ln -ft '$(TARGET)/$(PROFILE)' {} +
# Cargo gives a library every feature that any chosen package asks of it. The CNI plugin alone is spared that.
PACKAGES = $(if $(filter-out podpath-cni,$(or $(PROGRAMS),all)),--workspace --exclude podpath-e2e,--package podpath-cni)
release:
	$(BUILD_STATIC) $(PACKAGES) $(addprefix --bin ,$(PROGRAMS))
	@$(LINK_PROGRAMS)

# The harness, beside the very programs that users get.
release-e2e: release
	$(BUILD_STATIC) --package podpath-e2e
	@$(LINK_PROGRAMS)

# PLATFORM=linux/amd64 builds for other nodes than this machine.
image:
	@deploy/scripts/image

# What a release publishes, into target/dist. RELEASE_URL is where the archives will be, and IMAGE_REPOSITORY the image.
dist:
	@deploy/scripts/dist-plugin '$(TARGET)/dist'
	@deploy/scripts/dist '$(TARGET)/dist'

# KIND_NAME names the cluster, and KIND_IMAGE its node image.
kind:
	@deploy/scripts/kind

# Takes KIND_IMAGE and DOCKER_HOST from the environment. PART=whole, alone or ways runs a third of it.
test-kind: build
	@'$(E2E)' test-kind $(PART)

# From a release to this checkout and back, on kind. FROM=40d564c is 0.1.0, and the default is 0.2.0.
FROM ?= 68c5fcc
RELEASED = $(TARGET)/released/$(FROM)
test-upgrade: build released
	@RELEASED='$(RELEASED)' '$(E2E)' test-kind upgrade

# That release's source, and its image's files. Its speed is not tested, so it is not optimised.
released:
	mkdir -p '$(RELEASED)' && git archive $(FROM) | tar -x -C '$(RELEASED)'
	cd '$(RELEASED)' && env -u CARGO_TARGET_DIR PROFILE=release CARGO_PROFILE_RELEASE_OPT_LEVEL=0 scripts/image-root root

# The third line keeps the scheduler's core and the CNI plugin free of a client and a runtime.
lint: build
	$(CARGO) fmt --all --check
	$(CARGO) clippy --locked --workspace --all-targets -- -D warnings
	! $(CARGO) tree --locked --edges normal --prefix none -p podpath-scheduler-core -p podpath-cni | grep -E '^(kube|tokio|hyper)'
	shellcheck .ci/run deploy/scripts/*
	"$$('$(E2E)' tools)/actionlint"
	"$$('$(E2E)' tools)/cargo-deny" --locked check licenses
	tools=$$('$(E2E)' tools) && for helm in helm helm3; do for values in values values-kind; do \
		"$$tools/$$helm" lint --quiet --strict --kube-version 1.34.3 charts/podpath -f charts/podpath/$$values.yaml || exit; \
	done; done

build:
	$(CARGO) build --locked --workspace

can-run-cluster:
	@deploy/scripts/can-run-cluster
