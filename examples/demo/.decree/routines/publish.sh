#!/usr/bin/env bash
# Publish
#
# Copies build/ to public/. On a retry, it repairs the links that the check found dead.
set -euo pipefail
if [ "${DECREE_PRE_CHECK:-}" = true ]; then exit 0; fi

mkdir -p public
cp build/*.html public/
echo "copied build/ to public/"

# A retry is given the log of the attempt that failed, with the check's output in it.
[ -n "${DECREE_PREVIOUS_LOG:-}" ] || exit 0
sed -n 's/^dead link: \(.*\) -> /\1 /p' "$DECREE_PREVIOUS_LOG" | while read -r page old; do
  new=$(awk -v old="$old" '$1 == old { print $2 }' moved.txt)
  [ -n "$new" ] || continue
  repaired=$(sed "s|href=\"$old\"|href=\"$new\"|g" "public/$page")
  echo "$repaired" >"public/$page"
  echo "repaired $page: $old has moved to $new"
done
