#!/usr/bin/env bash
# Rust Develop
#
# For Rust code built with cargo, and nothing else: the AI implements the
# message, cargo builds and tests it, and the AI repairs what fails.
set -euo pipefail

if [ "${DECREE_PRE_CHECK:-}" = true ]; then
  command -v cargo >/dev/null || { echo "cargo not found" >&2; exit 1; }
  exec decree ai --ready
fi

# A message's front matter can set these. Empty means the ai block of
# config.yml, which started out with {tool}.
tool="${tool:-}"
model="${model:-}"

logs="${message_dir:?run this routine through decree}"
build_and_test() {
  : >"$logs/test-output.log"
  cargo build --all-targets 2>&1 | tee "$logs/build.log" &&
    cargo test --no-fail-fast 2>&1 | tee "$logs/test-output.log"
}

# A restart during the repair's wait for a usage limit goes straight back to the repair.
if [ -z "${DECREE_PREVIOUS_PROMPT_SUM:-}" ] || [ ! -f "$logs/repair-prompt.md" ]; then
  decree develop --rust --tool "$tool" --model "$model"
  if build_and_test; then exit 0; fi
fi
decree develop --repair --tool "$tool" --model "$model"
build_and_test
