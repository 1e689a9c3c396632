#!/usr/bin/env bash
# Git Stash Changes
#
# An afterEach hook: saves the working tree after each attempt and writes the
# run's changes.diff. If the last attempt fails, it restores the baseline.
set -euo pipefail

if [ "${DECREE_PRE_CHECK:-}" = true ]; then
  exec git rev-parse --show-toplevel >/dev/null
fi

if [ "${DECREE_ROUTINE_EXIT_CODE:?this script is an afterEach hook}" != 0 ]; then
  exec decree snapshot rollback
fi
