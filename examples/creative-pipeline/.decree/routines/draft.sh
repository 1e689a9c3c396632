#!/usr/bin/env bash
# Draft
#
# Follows outline: writes the story, then queues its cover.
set -euo pipefail
if [ "${DECREE_PRE_CHECK:-}" = true ]; then exec decree ai --ready; fi

outline=$(cat "${DECREE_PARENT_DIR:?start with the routine outline}/outline.md")
story="${message_dir:?}/story.md"

decree ai --read-only >"$story" <<PROMPT
Write the short story that this outline plans, in about 1,000 words.

$outline

Show events rather than explaining them, prefer the exact word to the grand one,
and end without a moral. Answer with the story alone, in Markdown, under its title.
PROMPT

[ "$(wc -w <"$story")" -ge 300 ] || { echo "error: the answer is too short to be the story" >&2; exit 1; }
decree send --routine cover --set "name=${name:?}" "Draw the story's cover."
