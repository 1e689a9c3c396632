#!/usr/bin/env bash
# The offline image tool: draws a colour study of the prompt's palette, as SVG.
# Usage: sketch.sh PROMPT_FILE OUTPUT_STEM SIZE
set -euo pipefail

[[ $3 =~ ^([1-9][0-9]*)x([1-9][0-9]*)$ ]] || { echo "error: size must look like 768x1152, not $3" >&2; exit 1; }
width=${BASH_REMATCH[1]} height=${BASH_REMATCH[2]}
colours=$(grep -oE '#[0-9a-fA-F]{6}' "$1" || printf '%s\n' '#1b2a41' '#52788c' '#f2e8cf')
bands=$(wc -l <<<"$colours")
# The prompt's length shapes the waves, so that each prompt gives its own picture.
seed=$(wc -c <"$1")

{
  echo "<svg xmlns=\"http://www.w3.org/2000/svg\" viewBox=\"0 0 $width $height\">"
  echo "<desc>$(tr -d '\000-\010\013-\037' <"$1" | sed 's/&/\&amp;/g; s/</\&lt;/g; s/>/\&gt;/g')</desc>"
  band=0
  for colour in $colours; do
    top=$((band * height / bands))
    swell=$((band == 0 ? 0 : (seed * band * 37 % 21 - 10) * height / 100))
    echo "<path fill=\"$colour\" d=\"M0 $top q$((width / 4)) $swell $((width / 2)) 0 T$width $top V$height H0 Z\"/>"
    band=$((band + 1))
  done
  echo "</svg>"
} >"$2.svg"
