#!/usr/bin/env bash
set -euo pipefail

text=$(mktemp)
trap 'rm -f "$text"' EXIT

# expect OUTPUT TEXT [OPTION...] runs words.sh on a file that holds TEXT.
expect() {
  local wanted=$1 got
  printf '%s' "$2" >"$text"
  shift 2
  got=$(bash words.sh "$@" "$text")
  if [ "$got" != "$wanted" ]; then
    echo "words.sh $* on '$(cat "$text")' printed '$got', not '$wanted'"
    exit 1
  fi
}

expect 3 "one two  three"
expect 0 ""

# Each task adds a file of its own, so that tasks built side by side do not conflict here.
shopt -s nullglob
for file in tests/*.sh; do
  # shellcheck disable=SC1090
  . "$file"
done
