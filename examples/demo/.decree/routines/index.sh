#!/usr/bin/env bash
# Index
#
# Writes build/index.html, with a link to each file in pages/.
set -euo pipefail
if [ "${DECREE_PRE_CHECK:-}" = true ]; then exit 0; fi

title="${title:-Contents}"

mkdir -p build
{
  echo "<!doctype html><title>$title</title><h1>$title</h1>"
  for source in pages/*.txt; do
    echo "<p><a href=\"$(basename "$source" .txt).html\">$(head -n 1 "$source")</a></p>"
  done
} >build/index.html
echo "wrote build/index.html, with $(grep -c href build/index.html) links"
