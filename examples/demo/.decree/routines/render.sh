#!/usr/bin/env bash
# Render
#
# Turns one file in pages/ into HTML: a heading, then a paragraph for each line.
set -euo pipefail
if [ "${DECREE_PRE_CHECK:-}" = true ]; then exit 0; fi

page="${page:-welcome}"

sed -E -e 's/&/\&amp;/g' -e 's/</\&lt;/g' \
  -e 's|\[([^]]*)\]\(([^)]*)\)|<a href="\2">\1</a>|g' \
  -e '1s|.*|<!doctype html><title>&</title><h1>&</h1>|' \
  -e '2,$s|.*|<p>&</p>|' "pages/$page.txt" >"build/$page.html"
echo "wrote build/$page.html"
