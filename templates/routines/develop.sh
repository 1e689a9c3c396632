#!/usr/bin/env bash
# Develop
#
# The default routine: the AI implements the message, then verifies its work.
# For features, fixes, refactoring, tests and documentation in any language.
set -euo pipefail

if [ "${DECREE_PRE_CHECK:-}" = true ]; then
  exec decree ai --ready
fi

# A message's front matter can set these. Empty means the ai block of
# config.yml, which started out with {tool}.
tool="${tool:-}"
model="${model:-}"

# To give the AI instructions of your own, write .decree/instructions/develop.md.
exec decree develop --tool "$tool" --model "$model"
