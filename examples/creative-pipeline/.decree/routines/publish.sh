#!/usr/bin/env bash
# Publish
#
# Follows cover: puts the story and its cover into stories/.
set -euo pipefail
if [ "${DECREE_PRE_CHECK:-}" = true ]; then exit 0; fi

from="${DECREE_PARENT_DIR:?start with the routine outline}"
to="stories/${name:?}"

mkdir -p "$to"
cp "$from/cover.svg" "$to/"
{ printf '![Cover](cover.svg)\n\n'; cat "$from/story.md"; } >"$to/story.md"
echo "wrote $to/story.md and $to/cover.svg"
