#!/usr/bin/env bash
# Tries todo.js as a user would, from spec 1 up to the spec whose number is given.
set -euo pipefail
last_spec=${1:?usage: acceptance.sh SPEC_NUMBER}

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
export TODO_FILE="$scratch/todo.json"

# expect EXIT_CODE STDOUT ARGUMENT...
expect() {
  local code=0 output
  output=$(node todo.js "${@:3}" 2>"$scratch/stderr") || code=$?
  if [ "$code" = "$1" ] && [ "$output" = "$2" ] && { [ "$code" = 0 ] || [ -s "$scratch/stderr" ]; }; then return; fi
  printf 'FAILED: todo %s\nwanted exit code %s and:\n%s\ngot exit code %s and:\n%s\nstderr:\n' "${*:3}" "$1" "$2" "$code" "$output"
  cat "$scratch/stderr"
  exit 1
}

spec_1() {
  expect 0 "Nothing to do." list
  expect 0 "Added 1" add buy milk
  expect 0 "Added 2" add "walk the dog"
  expect 0 $'1 [ ] buy milk\n2 [ ] walk the dog' list
  expect 2 "" add
  expect 2 "" dance
}

spec_2() {
  expect 0 "Done 1" "done" 1
  expect 0 "Removed 2" remove 2
  expect 0 "Added 3" add call home
  expect 0 $'1 [x] buy milk\n3 [ ] call home' list
  expect 1 "" "done" 2
}

spec_3() {
  expect 0 "3 [ ] call home" list --open
  expect 0 '[{"id":3,"text":"call home","done":false}]' list --open --json
  echo "not json" >"$TODO_FILE"
  expect 1 "" add anything
  grep -qx "not json" "$TODO_FILE" || { echo "FAILED: todo add overwrote a damaged file"; exit 1; }
}

for spec in $(seq "$last_spec"); do
  "spec_$spec"
  echo "spec $spec passes"
done
