name: CI
on:
  push:
    branches: [main]
  pull_request:
permissions:
  contents: read
jobs:
  check:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
      - run: rustup toolchain install 1.95 --profile default && rustup default 1.95
      # Without a mirror, the local cluster takes some of its tools from the runner's own apt sources, whose lists are old.
      - run: sudo apt-get update -qq
      - if: vars.PODPATH_DEBIAN_MIRROR != ''
        run: echo "PODPATH_DEBIAN_MIRROR=$MIRROR" >>"$GITHUB_ENV"
        env:
          MIRROR: ${{ vars.PODPATH_DEBIAN_MIRROR }}
      # Docker no longer loads it, and some tests turn it on and off.
      - run: sudo modprobe br_netfilter
      - run: .ci/run
      # The runner has Docker and kind.
      - run: make test-kind
