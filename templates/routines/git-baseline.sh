#!/usr/bin/env bash
# Git Baseline
#
# A beforeEach hook: saves the working tree before a run, and puts it back
# before the last attempt. What failed is kept on the stash list.
set -euo pipefail

if [ "${DECREE_PRE_CHECK:-}" = true ]; then
  exec git rev-parse --show-toplevel >/dev/null
fi

: "${DECREE_ATTEMPT:?this script is a beforeEach hook}"
exec decree snapshot baseline
