name: CI

on: [push, pull_request]

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-latest
    container: debian:bookworm # ./dev installs Debian's packages
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@v4
      - run: .ci/run
