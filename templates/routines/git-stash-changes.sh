#!/usr/bin/env bash
# Git Stash Changes
#
# An afterEach hook: saves the working tree after each attempt and writes the
# run's changes.diff. If the last attempt fails, it restores the baseline.
set -euo pipefail

functions="$(dirname "${BASH_SOURCE[0]}")/git-baseline.sh"
grep -qs '^restore_baseline()' "$functions" || {
  echo "git-stash-changes needs the git-baseline.sh that came with it. Move yours away, then run: decree init" >&2
  exit 1
}

if [ "${DECREE_PRE_CHECK:-}" = true ]; then exec bash "$functions"; fi

# shellcheck source-path=SCRIPTDIR source=git-baseline.sh
. "$functions"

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
