#!/bin/sh
# Runs the pinned Bun, first installing the packages if this clone lacks them or the lockfile has changed.
set -eu
cd "$(dirname "$0")/.."
if ! cmp -s package-lock.json node_modules/.installed-lock.json; then
  npm install --no-save --include=dev --no-audit --no-fund >&2
  cp package-lock.json node_modules/.installed-lock.json
fi
exec node_modules/.bin/bun "$@"
