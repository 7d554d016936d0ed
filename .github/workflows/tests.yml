name: Tests

on:
  push:
    branches: [main]
  pull_request:
  workflow_call:

permissions:
  contents: read

jobs:
  tests:
    strategy:
      fail-fast: false
      matrix:
        python: ["3.11", "3.13"]
    runs-on: ubuntu-latest
    env:
      CHROMIUM: google-chrome
    steps:
      - uses: actions/checkout@v6
        with:
          fetch-depth: 0 # the tests of saved models and released guides read the history
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}
      - uses: quarto-dev/quarto-actions/setup@v2
      - run: .ci/run

  packaging:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v6
        with:
          fetch-depth: 0
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - run: tools/check_packaging.sh
