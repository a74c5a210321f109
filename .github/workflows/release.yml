# Publishes a GitHub release for a tag vVERSION, where VERSION is the version in package.json.
name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  ci:
    uses: ./.github/workflows/ci.yml

  package:
    strategy:
      matrix:
        # Node does not support single executables on Intel Macs.
        runner: [ubuntu-24.04, ubuntu-24.04-arm, macos-15, windows-2025]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/setup-node@v7
        with:
          node-version: 26
          check-latest: true
          package-manager-cache: false
      - uses: actions/setup-go@v7
        with:
          go-version: "1.27"
          check-latest: true
          cache: false
      - name: Check that the tag names the package's version
        run: test "$GITHUB_REF_NAME" = "v$(node --print 'require("./package.json").version')"
      - run: npm run package -- --download-url "$GITHUB_SERVER_URL/$GITHUB_REPOSITORY/releases/download/$GITHUB_REF_NAME"
      - run: node scripts/package/smoke-test.ts
      - uses: actions/upload-artifact@v7
        with:
          name: archive-${{ matrix.runner }}
          path: release/*.tar.gz
          compression-level: 0
          if-no-files-found: error

  publish:
    needs: [ci, package]
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/download-artifact@v8
        with:
          pattern: archive-*
          merge-multiple: true
          path: release
      - name: Write the checksums of all platforms
        working-directory: release
        run: sha256sum -- *.tar.gz > "pulumi-resource-kubernetes-$GITHUB_REF_NAME-checksums.txt"
      - name: Test the Dockerfile
        run: |
          docker build --tag evenkeel .
          docker run --rm --entrypoint evenkeel evenkeel --version
      - name: Create the release
        env:
          GH_TOKEN: ${{ github.token }}
        run: gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes release/*
