#!/usr/bin/env bash
# Git Baseline
#
# A beforeEach hook: saves the working tree before a run, and puts it back
# before the last attempt. What failed is kept on the stash list.
#
# Snapshots are commits under refs/decree/<run id>/, built in an index of their
# own. git-stash-changes.sh uses the functions in this file.
set -euo pipefail

if [ "${DECREE_PRE_CHECK:-}" = true ]; then
  git rev-parse --show-toplevel >/dev/null
  exit
fi

before_attempt() {
  open_repository
  if [ "$DECREE_ATTEMPT" = 1 ] || ! load_baseline; then
    take_baseline
  else
    snapshot
    adopt_edits
    if [ "$DECREE_ATTEMPT" = "$DECREE_MAX_RETRIES" ]; then
      restore_baseline "decree-failed: $run attempt $((DECREE_ATTEMPT - 1))"
    fi
  fi
  note_progress ""
}

git() {
  command git -c core.hooksPath=/dev/null -c core.quotePath=true -c core.safecrlf=false -c core.splitIndex=false "$@"
}

open_repository() {
  run="${message_id:?this script is a beforeEach or afterEach hook}"
  run_dir="${message_dir:?}"
  turn="${DECREE_TURN:-} $run"
  local facts top git_dir stash_lock
  # The last line is HEAD's commit. Exit code 1 means that there is none yet.
  facts=$(git rev-parse --show-toplevel --show-prefix --absolute-git-dir -q --verify HEAD) || [ $? = 1 ] || {
    echo "warning: git cannot be used here, so this attempt has no snapshot." >&2
    exit 0
  }
  { IFS= read -r top; IFS= read -r folder; IFS= read -r git_dir; read -r head || true; } <<<"$facts"
  board=$(board_folder)
  cd "$top"

  # Inside git's own folder, where a routine's `git clean -x` cannot reach.
  state="$git_dir/decree-hooks/$folder.state"
  user_index="$git_dir/index"
  [ -d "$state" ] || mkdir -p "$state"
  if [ -e "$state/stashing" ]; then # a hook was killed while it held the stash's lock
    stash_lock=$(git rev-parse --git-path refs/stash.lock)
    rm -f "$stash_lock" "$state/stashing"
  fi
  export LC_ALL=C GIT_AUTHOR_NAME=decree GIT_AUTHOR_EMAIL=decree@localhost
  export GIT_COMMITTER_NAME=decree GIT_COMMITTER_EMAIL=decree@localhost
}

# The folder that Backlog.md's config names, if it lies below the project's root.
board_folder() {
  local name=""
  if [ -f backlog.config.yml ]; then
    name=$(sed -nE -e 's/[[:space:]]+(#.*)?$//' -e "s/[\"']//g" \
      -e 's/^[^#[:alnum:]]*backlog_?[dD]irectory[[:space:]]*:[[:space:]]*//p' backlog.config.yml | tail -n 1)
  fi
  case "/$name/" in //* | */../*) echo backlog ;; *[!./]*) echo "$name" ;; *) echo backlog ;; esac
}

# A baseline holds only while decree has kept its lock. After a break, other
# people's work may be in the tree, and going back would undo it.
load_baseline() {
  local owner
  [ -s "$state/baseline" ] || return 1
  { IFS= read -r owner; read -r baseline baseline_tree origin baseline_head; read -r baseline_board; } <"$state/baseline"
  [ "$owner" = "$turn" ]
}

take_baseline() {
  : >"$state/baseline"
  baseline_board=$board baseline_head=$head
  write_tree "$user_index" "$state/baseline.index" /dev/null
  baseline_tree=$tree
  save_baseline "$state/baseline.index"
}

# What has changed since the last attempt ended is not the run's work, so it joins the baseline.
adopt_edits() {
  local ended
  [ -s "$run_dir/.git-progress" ] || return 0
  read -r _ ended <"$run_dir/.git-progress"
  [ -n "$ended" ] && [ "$ended" != "$tree" ] || return 0
  : >"$state/baseline"
  baseline_tree=$(apply_changes "$ended" "$tree" "$state/baseline.index")
  save_baseline "$state/attempt.index"
  echo "These files were changed between attempts, and a restore will leave them as they are now:"
  name_files "$ended" "$tree"
}

# Records $baseline_tree as this turn's baseline. The index $1 holds the project as it is now.
save_baseline() {
  keep baseline "$baseline_tree" "decree-baseline: $run" ${head:+-p "$head"}
  baseline=$kept
  origin=$tree
  if [ -s "$run_dir/.git-progress" ]; then carry_earlier_work "$1"; fi
  printf '%s\n' "$turn" "$baseline $baseline_tree $origin $baseline_head" "$baseline_board" >"$state/baseline"
}

# Sets $tree to the project as it is now.
snapshot() {
  write_tree "$state/baseline.index" "$state/attempt.index" "$state/baseline.index.status"
}

# Copies the index $1 to $2, brings the copy up to date, and sets $tree. What
# the status listing $3 shows as ignored stays out, even if its rule is gone.
write_tree() {
  export GIT_INDEX_FILE=$2
  rm -f "$2" "$2.lock" "$state/gone" "$state/changed"
  # With its time kept, by which git tells which entries it can trust.
  [ ! -f "$1" ] || cp -p "$1" "$2"
  local spared=":(exclude,literal)$folder"
  git status --porcelain --no-renames --untracked-files=all --ignored=matching --ignore-submodules=all -- \
    ":(literal)${folder:-.}" "$spared.decree" "${spared}backlog" "$spared.backlog" \
    "$spared$board" "$spared$baseline_board" >"$2.status"

  # git quotes odd names and reads them back, so each path is one line. A
  # path that ends in a slash is an ignored folder, or a repository of its own.
  state=$state awk '
    { code = substr($0, 1, 2); quoted = path = substr($0, 4); gsub(/^"|"$/, "", path); whole = sub(/\/$/, "", path) }
    !current { if (code == "!!" || whole) spared[path]; next }
    code == "!!" || whole || code ~ / $/ { next }
    code == "??" { do { if (path in spared) next } while (sub(/\/[^\/]*$/, "", path)) }
    { print quoted >(ENVIRON["state"] (code ~ /^[^U]D/ ? "/gone" : "/changed")) }
  ' current=0 - current=1 "$2.status" <"$3"

  [ ! -f "$state/gone" ] || git update-index --force-remove --stdin <"$state/gone"
  if [ -f "$state/changed" ] && ! git update-index --add --remove --replace --stdin <"$state/changed" 2>/dev/null; then
    # Slower, but it goes on past a file that it cannot read, and names it.
    git --literal-pathspecs add --force --ignore-errors --pathspec-from-file="$state/changed" || [ $? = 1 ]
  fi
  if ! tree=$(git write-tree 2>/dev/null); then
    # A tree cannot hold a merge conflict, and those that remain are in spared files.
    git ls-files --unmerged | cut -f 2 | git update-index --force-remove --stdin
    tree=$(git write-tree)
  fi
}

commit() {
  git commit-tree --no-gpg-sign "$1" -m "$2" "${@:3}"
}

# Commits the remaining arguments as refs/decree/<run id>/$1, and sets $kept. If an
# earlier go at this run has that name, or was killed and left its lock, it gets a number.
keep() {
  local forbidden='[[:cntrl:] ~^:?*[\\{]' name ref number=1 error
  kept=$(commit "${@:2}")
  name=${run//$forbidden/_}
  name=${name//../__}
  name=${name/#./_}
  name=${name/%.lock/_lock}
  ref="refs/decree/$name/$1"
  until error=$(git update-ref "$ref" "$kept" "" 2>&1); do
    number=$((number + 1))
    ref="refs/decree/$name/$1.$number"
    [ "$number" -lt 1000 ] || { echo "$error" >&2; return 1; }
  done
}

# changes.diff starts from $origin. This notes where the run's own work ends:
# at the tree $1, or nowhere yet while an attempt is under way.
note_progress() {
  [ -d "$run_dir" ] || mkdir -p "$run_dir"
  echo "$origin $1" >"$run_dir/.git-progress"
}

# For a run that gets a new baseline, $origin is the project, as the index $1 has it, less the run's earlier work.
carry_earlier_work() {
  local from to
  read -r from to <"$run_dir/.git-progress"
  [ "${to:=$tree}" != "$from" ] || return 0
  # The run's earlier snapshots may have been deleted.
  git diff-tree "$to" "$from" >/dev/null 2>&1 || return 0
  rm -f "$state/origin.index.lock"
  cp "$1" "$state/origin.index"
  origin=$(apply_changes "$to" "$from" "$state/origin.index")
  keep origin "$origin" "decree-origin: $run"
}

# Gives the index $3 each file in which the tree $2 differs from the tree $1, and prints the tree that results.
apply_changes() {
  git diff-tree -r "$1" "$2" | awk -F '\t' '{ split($1, entry, " "); print entry[2], entry[4] "\t" $2 }' |
    GIT_INDEX_FILE=$3 git update-index --index-info && GIT_INDEX_FILE=$3 git write-tree
}

name_files() {
  git -c core.quotePath=false diff-tree -r --name-only "$1" "$2" |
    awk 'NR <= 10 { print "  " $0 } END { if (NR > 10) print "  and " NR - 10 " more" }'
}

# Moves the difference between the baseline and $tree to a stash named $1.
restore_baseline() {
  [ "$tree" != "$baseline_tree" ] || return 0
  local staged stash stored=true
  staged=$(commit "$baseline_tree" "index of $1" -p "$baseline")
  stash=$(commit "$tree" "$1" -p "$baseline" -p "$staged")
  # What follows is short, and better finished than left half done.
  trap '' HUP INT TERM
  : >"$state/stashing"
  git stash store -m "$1" "$stash" || stored=false
  rm -f "$state/stashing"
  if [ "$stored" = false ]; then
    echo "warning: the failed work could not be stashed, so it stays in the working tree." >&2
    return 0
  fi

  differing A | remove_files
  # Each file is written aside and then renamed, so a kill cannot leave half of one.
  rm -rf "$state/files"
  differing a | GIT_INDEX_FILE="$state/baseline.index" git checkout-index --prefix="$state/files/" -z --stdin
  differing a | put_back_files
  rm -rf "$state/files"
  echo "Restored the baseline. The failed work is in the stash \"$1\"."
  echo "So are any edits of yours, made during an attempt or a usage-limit wait, to these files:"
  name_files "$baseline_tree" "$tree"
  [ "$head" = "$baseline_head" ] || echo "HEAD has moved since the baseline, and was left where it is."
}

# Lists the paths that were added since the baseline (A), or all others that differ (a).
differing() {
  git diff-tree -r -z --name-only --ignore-submodules --diff-filter="$1" "$baseline_tree" "$tree"
}

remove_files() {
  local path last=""
  tee "$state/added" | xargs -0 rm -f --
  while IFS= read -r -d '' path; do
    case $path in */*) path=${path%/*} ;; *) continue ;; esac
    [ "$path" = "$last" ] || rmdir -p -- "$path" 2>/dev/null || true
    last=$path
  done <"$state/added"
}

# One mv takes the files of a folder together, which is many times faster.
put_back_files() {
  local path into="" batch=()
  while IFS= read -r -d '' path; do
    path="./$path"
    if ! make_room "$path"; then
      printf 'warning: %q was not restored. It is in the commit %s.\n' "${path#./}" "$baseline" >&2
      continue
    fi
    if [ -n "$into" ] && { [ "$into" != "${path%/*}" ] || [ "${#batch[@]}" = 100 ]; }; then
      mv -f "${batch[@]}" "$into/"
      batch=()
    fi
    into=${path%/*}
    batch+=("$state/files/$path")
  done
  [ -z "$into" ] || mv -f "${batch[@]}" "$into/"
}

# Fails if something that no snapshot holds, such as an ignored file, is in the way of the file $1.
make_room() {
  local parent=${1%/*}
  while [ "$parent" != . ]; do
    [ ! -L "$parent" ] || return 1
    parent=${parent%/*}
  done
  if [ -d "$1" ] && [ ! -L "$1" ]; then
    find "$1" -depth -type d -exec rmdir {} + 2>/dev/null
  else
    [ -d "${1%/*}" ] || mkdir -p "${1%/*}"
  fi
}

[ -n "${DECREE_FUNCTIONS_ONLY:-}" ] || before_attempt
