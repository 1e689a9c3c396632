#!/usr/bin/env bash
# Analyse
#
# Evaluates a business idea: writes one document of method/ into reports/,
# then queues the next step.
set -euo pipefail
if [ "${DECREE_PRE_CHECK:-}" = true ]; then exec decree ai --ready; fi

# A follow-up sets both. An idea starts with the first brief, under its file's name.
idea="${idea:-}"
step="${step:-}"

steps=$(cd method && printf '%s\n' *.md)
[ -n "$step" ] || step=$(head -n 1 <<<"$steps")
[ -n "$idea" ] || idea=$(basename "${DECREE_MIGRATION:-${chain:?}}" .md | sed 's/^[0-9]*-//')
description=$(awk 'dashes == 2; dashes < 2 && /^---$/ { dashes++ }' "${message_file:?}")
answer="${message_dir:?}/$step"

earlier_documents() {
  for name in $steps; do
    [ "$name" != "$step" ] || break
    printf '\n<document name="%s">\n%s\n</document>\n' "$name" "$(cat "reports/$idea/$name")"
  done
}

decree ai --read-only >"$answer" <<PROMPT
You are a sceptical business analyst. Write one document about the idea below.
Nobody will answer a question: make an assumption, and state it. Label every
figure as given, sourced or estimated, and never invent a source.

<idea>
$description
</idea>
$(earlier_documents)

<brief>
$(cat "method/$step")
</brief>

Answer with the document alone, in Markdown and under 900 words. Start with a
title, and give it each "##" heading of the brief, exactly as written there.
PROMPT

while read -r heading; do
  grep -qiF "$heading" "$answer" || { echo "error: the answer lacks the section \"$heading\"" >&2; exit 1; }
done < <(grep '^## ' "method/$step")

mkdir -p "reports/$idea"
cp "$answer" "reports/$idea/$step"
echo "wrote reports/$idea/$step"

next=$(grep -A 1 -xF "$step" <<<"$steps" | sed 1d)
[ -z "$next" ] || decree send --routine analyse --set "idea=$idea" --set "step=$next" <<<"$description"
