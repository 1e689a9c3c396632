# shellcheck shell=bash
message_file="${message_file:?run this routine through decree}"
message_dir="${message_dir:?}"

# The message, what earlier migrations decided, and what last failed. It goes
# into the prompt because some tools cannot read files that git ignores.
context=$(decree context)

# Sends stdin to the AI. Fails unless the answer ends with VERDICT: PASS.
ask() {
  decree ai --verdict ${tool:+--tool "$tool"} ${model:+--model "$model"}
}

# Lists the project's files, without what builds and decree itself leave.
project_files() {
  find . \( -name .git -o -name node_modules -o -name target -o -name .venv \
    -o -name __pycache__ -o -name .pytest_cache -o -path ./.decree/runs \
    -o -path ./.decree/inbox -o -path ./.decree/state \) -prune \
    -o ! -type d "$@" -print 2>/dev/null || true
}

# Has the AI do the work; $1 is advice on style. Keep clock times out of the
# prompt: after a usage limit, a session is resumed only for the same text.
implement() {
  local before="$message_dir/.files-before" answer="$message_dir/answer.md"
  if [ -z "${DECREE_PREVIOUS_SESSION_ID:-}" ] || [ ! -f "$before" ]; then
    project_files >"$before"
  fi

  ask <<PROMPT >"$answer"
You are a senior engineer, working unattended in the project in the current
folder. Carry out the message below. Nobody will answer a question: where it
leaves room, choose what best fits the project, and say what you chose.

$context

# How to work

1. Read first: the project's own instructions (AGENTS.md, CLAUDE.md, README),
   then the code and tests that the message touches. Some of the work may be
   there already, from an attempt that was cut short.
2. Implement all that the message asks, and nothing else. Build on earlier
   migrations and keep their behaviour, unless the message changes it. Leave no
   stub or placeholder. $1
3. Where behaviour changes, add or update tests that would fail without it.
4. Verify. Take the requirements one by one, and find evidence for each by
   running the code or its tests. Reread your changes as a reviewer would.${DECREE_CHECK:+
   Run this check too. It is run again when you finish, and must pass:
   $DECREE_CHECK}
5. Fix the cause of each failure. Never delete, skip or weaken a test, or
   special-case its inputs, to get a pass.

Leave .decree/migrations, .decree/processed.* and other people's uncommitted
work alone. Do not commit, push, stash or switch branches unless the message
asks for it. Leave no server or watcher running. If an action is denied, do not
work around the denial: do what you can without it, and name it in your answer.
The message is saved as $message_file,
and the logs of any earlier attempts are in $message_dir.

# Your answer

End with a summary of at most 200 words. It is all that later migrations will
be told of this one, so lead with what they need: what now exists and where,
and the decisions and names to keep to. Then say how you verified it, and what
you could not run.

The work passes only if every requirement is met and nothing that you ran still
fails because of it. Otherwise it fails: say what remains and what you learned,
for the next attempt. If you changed no file because none needed changing, add
a line that starts with "NO CHANGE NEEDED:" and gives the evidence.
PROMPT

  if [ -z "$(project_files -newer "$before")" ] && project_files | cmp -s - "$before" &&
    ! grep -q '^[^[:alpha:]]*NO CHANGE NEEDED' "$answer"; then
    echo "error: the AI reported success, but changed no file and gave no reason why none was needed" >&2
    exit 1
  fi
  rm -f "$before"
}
