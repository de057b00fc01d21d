name: test

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  linux:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        # pip picks the newest JAX for each, which on 3.11 is the oldest that is supported.
        python: ["3.11", "3.12", "3.13"]
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
          cache: pip
          cache-dependency-path: pyproject.toml
      # With CI=true a test fails, and is not skipped, if its tool is missing. The runner's image
      # has a C++ compiler, CMake, Node and Chromium.
      - run: |
          sudo apt-get update
          sudo apt-get install -y --no-install-recommends qemu-user qemu-system-arm qemu-system-misc valgrind
      - run: make demo
      - run: make test

  # The runtime is written for these too, but they are not yet known to pass.
  other-platforms:
    continue-on-error: true
    runs-on: ${{ matrix.os }}
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-24.04-arm, macos-15]
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.13"
      - run: python -m pip install -e '.[test]'
      - run: python -m pytest -q -n auto tests/runtime tests/capture tests/pipeline
