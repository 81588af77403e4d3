name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  package:
    strategy:
      matrix:
        # A binary needs at least the C library of the system that built it, so Linux is an older one.
        os: [ubuntu-22.04, ubuntu-22.04-arm, macos-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: rustup update stable && rustup default stable
      - run: contrib/package
      - name: Check that the tag names this version, and that the binary works
        run: |
          test "$(target/release/braid --version)" = "braid ${GITHUB_REF_NAME#v}"
          target/release/braid demo --tour
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.os }}
          path: target/dist/

  publish:
    needs: package
    runs-on: ubuntu-latest
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v5
        with:
          merge-multiple: true
      - run: sha256sum braid* >SHA256SUMS
      - run: gh release create "$GITHUB_REF_NAME" --verify-tag --draft --title "Braid ${GITHUB_REF_NAME#v}" braid* SHA256SUMS
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
