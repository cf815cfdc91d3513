name: CI
on:
  push:
    branches: [main]
  pull_request:
permissions:
  contents: read
env:
  # Without it, the local cluster takes some of its tools from the runner's own apt sources; see docs/contributing/local-cluster.md.
  PODPATH_DEBIAN_MIRROR: ${{ vars.PODPATH_DEBIAN_MIRROR }}
jobs:
  check:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
      - run: rustup toolchain install 1.95 --profile default && rustup default 1.95
      - run: .ci/run
      # The runner has Docker and kind.
      - run: make test-kind
