#!/usr/bin/env bash
# Fails if a page in public/ links to a file that is not there.
set -euo pipefail
cd public

status=0
for page in *.html; do
  while read -r target; do
    [ -f "$target" ] || { echo "dead link: $page -> $target"; status=1; }
  done < <(grep -o 'href="[^"]*"' "$page" | cut -d '"' -f 2)
done
[ "$status" != 0 ] || echo "every link works"
exit "$status"
