# Fails a change that makes the rewind dearer, or changes its verdicts. See docs/gate.md.
name: Rewind gate

on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read

env:
  # The compiler that the baseline was saved with: instruction counts hold for no other.
  RUSTUP_TOOLCHAIN: 1.95.0
  BASELINE: .ci/rewind-baseline.json

jobs:
  gate:
    runs-on: ubuntu-latest
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v7
      - name: Install Rust and valgrind
        run: |
          rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
          sudo apt-get update
          sudo apt-get install --yes valgrind
      - name: Build
        run: cargo build --release --locked
      - name: Gate
        run: >-
          target/release/lagswarm bench --require-valgrind --against "$BASELINE"
          --markdown "$GITHUB_STEP_SUMMARY" --github-json benchmark.json --save new-baseline.json
      - name: Keep the results
        if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v7
        with:
          name: rewind-gate
          path: |
            benchmark.json
            new-baseline.json
