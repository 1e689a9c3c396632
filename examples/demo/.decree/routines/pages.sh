#!/usr/bin/env bash
# Pages
#
# Queues a follow-up to render each page that build/index.html links to.
set -euo pipefail
if [ "${DECREE_PRE_CHECK:-}" = true ]; then exit 0; fi

sed -n 's/.*href="\(.*\)\.html".*/\1/p' build/index.html | while read -r page; do
  decree send --routine render --set "page=$page" "Render the page $page."
done
