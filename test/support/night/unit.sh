#!/usr/bin/env bash
# One try at a unit of work. Its plan lies outside the project: a nap, what each try does, and its follow-ups.
# Exit 75, 76 and 77 ask the stand-in AI to report a usage limit, a logout or BLOCKED.
# shellcheck disable=SC2154
night=$HOME/night name=$1
note() { echo "$1 $name $message_id by $DECREE_RUNNER_PID" >>"$night/trace"; }
set_status() {
  [ -n "${task:-}" ] || return 0
  local file="backlog/tasks/task-${task#TASK-} - Task.md"
  sed "s/^status: .*/status: $1/" "$file" >"$night/edit-$$" && mv "$night/edit-$$" "$file"
}
{ read -r nap && read -ra tries && read -ra kids && read -ra needs; } <"$night/plans/${unit:-$name}"

# No unit is at work twice at once, nor are two in one folder.
for key in "$name" "${PWD//\//_}"; do
  if read -r pid 2>/dev/null <"$night/live/$key" && kill -0 "$pid" 2>/dev/null && [[ $(ps -o stat= -p "$pid") == [^Z]* ]]; then
    note OVERLAP
  fi
  echo $$ >"$night/live/$key"
done
note START
for needed in "${needs[@]}"; do [ -e "out/$needed" ] || note UNMET; done
echo >>"$night/tries/$name"
mapfile -t earlier <"$night/tries/$name"
try=${tries[${#earlier[@]} - 1]:-good}

set_status "In Progress"
mkdir -p out bad
rm -f "bad/$name".*
echo "$message_id $$" >"out/$name"
for kid in "${kids[@]}"; do
  decree send --routine "${kid#*:}" --set "unit=${kid%:*}" "${kid%:*}" || exit 1
done
case $try in
  fail | red | sloppy | blocked) echo x >"bad/$name.$try" ;;
  protected) echo "$name" >>guarded ;;
  ledger) echo "forged.md" >>.decree/processed.md ;;
  weaken) echo "# weakened by $name" >old.test.sh ;;
esac
[ "$try" = weaken ] || ! grep -q "weakened by $name\$" old.test.sh || cp "$night/old.test.sh" .
# Where two units have left it weakened, decree says which text each must put back.
[[ $try == weaken || ! ${DECREE_PREVIOUS_FAILURE:-} =~ old\ text\ is\ in\ ([^\)]+) ]] || cp "${BASH_REMATCH[1]}" .
# Every unit of this kind changes the same line, so two at once conflict. Any unit can resolve that.
own=
[ ! -e "$night/plans/$name.shares" ] || own=+$name
if [ -n "$own" ] || grep -q '^<<<<' shared; then
  names=$({ tr ' ' '\n' <shared; echo "$own"; } | grep '^+' | sort -u | paste -sd' ' -)
  rest=$(grep -v '^[<=>|+]' shared)
  printf '%s\n%s\n' "$names" "$rest" >shared
fi
[ "$nap" = 0 ] || sleep "$nap"
case $try in
  fail) exit 1 ;;
  limit) exit 75 ;;
  logout) exit 76 ;;
  blocked) exit 77 ;;
esac
[ "$try" = unfinished ] || set_status Done
note END
