name: CI

on:
  push:
    branches: [main]
  pull_request:
  schedule:
    - cron: "17 5 * * 1"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  ci:
    strategy:
      fail-fast: false
      matrix:
        # A change is tested on the pinned versions. Each week tries both ends of what we allow.
        versions: >-
          ${{ fromJSON(contains(fromJSON('["push", "pull_request"]'), github.event_name)
          && '["pinned"]' || '["newest", "lowest"]') }}
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
          cache: pip
          cache-dependency-path: constraints.txt
      - uses: actions/setup-java@v4
        with:
          distribution: temurin
          java-version: "17"
      - if: matrix.versions == 'newest'
        run: truncate --size 0 constraints.txt
      - if: matrix.versions == 'lowest'
        run: .ci/lowest > constraints.txt
      # Linters and type stubs differ from one version to the next, so only the pinned ones judge.
      - run: .ci/run ${{ matrix.versions != 'pinned' && '--no-lint' || '' }}
