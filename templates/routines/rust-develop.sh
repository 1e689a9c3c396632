#!/usr/bin/env bash
# Rust Develop
#
# For Rust code built with cargo, and nothing else: the AI implements the
# message, cargo builds and tests it, and the AI repairs what fails.
set -euo pipefail

if [ "${DECREE_PRE_CHECK:-}" = true ]; then
  command -v cargo >/dev/null || { echo "cargo not found" >&2; exit 1; }
  exec decree ai --ready
fi

# A message's front matter can set these. Empty means the ai block of
# config.yml, which started out with {tool}.
tool="${tool:-}"
model="${model:-}"

source templates/routines/parts/implement.sh # init puts the text of this file here

build_and_test() {
  : >"$message_dir/test-output.log"
  cargo build --all-targets 2>&1 | tee "$message_dir/build.log" &&
    cargo test --no-fail-fast 2>&1 | tee "$message_dir/test-output.log"
}

# Kept in a file, so that a repair that met a usage limit resumes with the same text.
repair="$message_dir/repair-prompt.md"

if [ -z "${DECREE_PREVIOUS_SESSION_ID:-}" ] || [ ! -f "$repair" ]; then
  rm -f "$repair"
  implement "Write idiomatic Rust with no new warnings, and return
   errors rather than panicking on bad input."
  if build_and_test; then exit 0; fi

  cat >"$repair" <<PROMPT
You are a senior Rust engineer, working unattended in the project in the current
folder. The message below has been implemented, but cargo fails. Repair it.
Nobody will answer a question.

$context

# What the implementer reported

$(tail -c 4000 "$message_dir/answer.md")

# The end of cargo build

$(tail -c 8000 "$message_dir/build.log")

# The end of cargo test (empty if the build failed)

$(tail -c 8000 "$message_dir/test-output.log")

# How to work

Start from the first error, since later ones often follow from it. Fix its cause
and keep all that the message asks for. Never delete, ignore or weaken a test,
or silence the compiler, to get a pass. Do not commit. The work passes only if
cargo build and cargo test will both succeed; they are run when you finish.

End with a summary, in at most 200 words, of the whole change and not only the
repair: what now exists and where, and the decisions that later work must keep.
PROMPT
fi

ask <"$repair"
build_and_test
