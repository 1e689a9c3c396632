#!/usr/bin/env bash
# Prints how many words a file has.
set -euo pipefail

wc -w <"${1:?usage: words.sh FILE}" | tr -d ' '
