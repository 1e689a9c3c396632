#!/usr/bin/env bash
# Render
#
# Follows image-prompt, and has an image tool draw the prompt.
set -euo pipefail

# The image tool is any program that is called as: TOOL PROMPT_FILE OUTPUT_STEM SIZE
tool="${IMAGE_TOOL:-}"
if [ "${DECREE_PRE_CHECK:-}" = true ]; then
  [ -z "$tool" ] || command -v "$tool" >/dev/null || { echo "IMAGE_TOOL is not a program: $tool" >&2; exit 1; }
  exit 0
fi

prompt="${DECREE_CHAIN_DIR:?}/answers/image-prompt.md"
[ -s "$prompt" ] || { echo "error: there is no prompt; start with the routine research" >&2; exit 1; }

# The picture goes beside the prompt, whose folder is named as {name} is filled in.
first=${DECREE_MIGRATION:-${chain#D*-*-}}
folder="art/${name:-${first%.md}}"
mkdir -p "$folder"

if [ -n "$tool" ]; then
  "$tool" "$prompt" "${message_dir:?}/image" "${size:-1024x1024}"
else
  bash tools/sketch.sh "$prompt" "${message_dir:?}/image" "${size:-1024x1024}"
fi

for image in "$message_dir"/image.*; do
  [ -s "$image" ] || { echo "error: the image tool wrote no picture" >&2; exit 1; }
  mv "$image" "$folder/"
  echo "wrote $folder/${image##*/}"
done
