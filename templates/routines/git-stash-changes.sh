#!/usr/bin/env bash
# Git Stash Changes
#
# An afterEach hook: saves the working tree after each attempt and writes the
# run's changes.diff. If the last attempt fails, it restores the baseline.
#
# shellcheck disable=SC2154 # the functions of git-baseline.sh set these variables
set -euo pipefail

# Read as text, since a checkout may have given the file CRLF line ends.
functions=$(tail -n +2 "$(dirname "$0")/git-baseline.sh" | LC_ALL=C tr -d '\r')
[[ $functions = *DECREE_FUNCTIONS_ONLY* ]] || {
  echo "git-stash-changes needs the git-baseline.sh that came with it. Move yours away, then run: decree init" >&2
  exit 1
}
if [ "${DECREE_PRE_CHECK:-}" = true ]; then exec bash -c "$functions"; fi
DECREE_FUNCTIONS_ONLY=true eval "$functions"

open_repository
load_baseline || take_baseline
snapshot
keep "attempt-$DECREE_ATTEMPT" "$tree" "decree: $run attempt $DECREE_ATTEMPT" -p "$baseline"
note_progress "$tree"
git -c core.quotePath=false diff-tree -p -M ${folder:+"--relative=$folder"} "$origin" "$tree" >"$run_dir/.changes.tmp"
mv -f "$run_dir/.changes.tmp" "$run_dir/changes.diff"

if [ "$DECREE_ROUTINE_EXIT_CODE" != 0 ] && [ "$DECREE_ATTEMPT" = "$DECREE_MAX_RETRIES" ]; then
  restore_baseline "decree-exhausted: $run"
  note_progress "$baseline_tree"
fi
