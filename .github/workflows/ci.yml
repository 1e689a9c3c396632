name: CI

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-24.04, macos-15]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-node@v4
        with:
          node-version: 24
          cache: npm
      - name: Run every check
        if: runner.os == 'Linux'
        run: |
          # The tests of the real AI CLIs run in a network namespace, which Ubuntu keeps from ordinary users.
          sudo env "PATH=$PATH" CI=true bash -c 'git config --global --add safe.directory "*" && bash .ci/run'
      - name: Run the quick tests, and the shipped shell under bash 3.2
        if: runner.os == 'macOS'
        run: |
          npm test
          sh scripts/with-bun.sh test ./test/slow/old-bash.test.ts

  publish:
    if: github.ref_type == 'tag'
    needs: test
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-node@v4
        with:
          node-version: 24
      - name: Check that the tag names this version
        run: |
          version=$(node -p 'require("./package.json").version')
          if [ "$GITHUB_REF_NAME" != "v$version" ]; then
            echo "The tag is $GITHUB_REF_NAME, but package.json says $version." >&2
            exit 1
          fi
      - name: Build
        run: |
          home=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY
          npm run release -- --url "$home/releases/download" --homepage "$home"
      - name: Publish
        env:
          GH_TOKEN: ${{ github.token }}
        run: gh release create "$GITHUB_REF_NAME" dist/release/* --repo "$GITHUB_REPOSITORY" --verify-tag --generate-notes
