#!/usr/bin/env bash
# Outline
#
# Starts a short story: plans it from the premise in the message, then queues the draft.
set -euo pipefail
if [ "${DECREE_PRE_CHECK:-}" = true ]; then exec decree ai --ready; fi

# The story's folder in stories/.
name="${name:-}"

decree ai --read-only >"${message_dir:?}/outline.md" <<PROMPT
Plan a short story of about 1,000 words from the premise in this message.

$(cat "${message_file:?}")

Give the title, the tone, what the main character wants and what it costs, and
five scenes, each with one concrete image and what changes in it. The writer
will see only your outline, so keep every wish of the premise in it. Nobody will
answer a question. Answer with the outline alone.
PROMPT

decree send --routine draft --set "name=${name:-${chain:?}}" "Write the story from its outline."
