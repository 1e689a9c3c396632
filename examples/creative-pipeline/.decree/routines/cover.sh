#!/usr/bin/env bash
# Cover
#
# Follows draft: draws the story's cover as SVG, then queues its publication.
set -euo pipefail
if [ "${DECREE_PRE_CHECK:-}" = true ]; then exec decree ai --ready; fi

# The next step sees only this run's folder, so the story travels along.
cp "${DECREE_PARENT_DIR:?start with the routine outline}/story.md" "${message_dir:?}/"

decree ai --read-only >"$message_dir/answer.md" <<PROMPT
Draw a cover for this story.

$(cat "$message_dir/story.md")

Use one strong image from it, flat shapes, at most five colours, and the title
in a common font. Answer with one standalone SVG of 600 by 900, with its xmlns,
and with no scripts and no links to other files.
PROMPT

# Models like to put words or a code fence around it.
tr '\n' ' ' <"$message_dir/answer.md" | grep -o '<svg.*</svg>' >"$message_dir/cover.svg" || {
  echo "error: the answer holds no SVG" >&2
  exit 1
}
decree send --routine publish --set "name=${name:?}" "Publish the story with its cover."
