name: CI

on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read

env:
  AWS_EC2_METADATA_DISABLED: "true"

jobs:
  linux:
    runs-on: ubuntu-latest
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - run: .ci/run

  # What a laptop uses: the store, the readers, the gate, and runs from start to end.
  laptop:
    strategy:
      fail-fast: false
      matrix:
        os: [windows-latest, macos-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.13"
      - run: python -m pip install --requirement requirements.lock
      - run: python -m pip install --no-deps --editable .
      - run: opengrade run examples/support.jsonl --metrics examples/metrics.yaml --policy examples/policy.yaml --html report.html
      - run: python -m pytest --numprocesses auto tests/contract tests/unit/core tests/unit/datasets tests/unit/evaluators tests/unit/gate tests/unit/runs
        env:
          PYTHONUTF8: "1" # The tests' own files are written without naming an encoding.
