import { type CommandOffer, commandOffers, flagsWithValue, globalFlagOffers, type Offer } from "./offers.ts";

/** Needs neither bash 4 nor the bash-completion package. */
export function bashScript(): string {
  const commands = commandOffers();
  return `# Completions for decree, made by \`decree completions bash\`.

# _decree_offers COMMAND WHAT TYPED prints one candidate a line. WHAT is "flags", a flag, or which argument: "first" or "later".
_decree_offers() {
  case "$1 $2" in
    " first") ${print({ type: "words", words: commands.map(({ name }) => name) })} ;;
${commands.flatMap(cases).join("\n")}
  esac
}

_decree() {
  local line=\${COMP_LINE:0:COMP_POINT} quote=\${COMP_WORDS[COMP_CWORD]:0:1}
  local words word typed candidate name="" what=first flag="" lead="" kept=""
  case $quote in
    \\" | \\') line=\${line%"$quote"*} ;;
    *) quote="" ;;
  esac
  # bash 3 and 4 split COMP_WORDS differently, so the line is split here. The x keeps an empty last word.
  # shellcheck disable=SC2162 # A backslash must escape a space.
  IFS=$' \\t' read -a words <<<"\${line}x"
  typed=\${words[\${#words[@]} - 1]%x}\${quote:+$2}
  for word in "\${words[@]:1:\${#words[@]}-2}"; do
    case $flag$word in
      ${flagsWithValue().join(" | ")}) flag=$word name=\${name:-process} ;;
      -*) flag="" ;;
      *) if [ -n "$name" ]; then what=later; else name=$word; fi ;;
    esac
  done
  case $flag:$typed in
    :--*=*) name=\${name:-process} what=\${typed%%=*} lead=\${typed%%=*}= ;;
    :-*) name=\${name:-process} what=flags ;;
    -*) what=$flag ;;
  esac
  # The shell replaces only what follows the last = or : of a word.
  [ -n "$quote" ] || kept=\${typed%"\${typed##*[=:]}"}
  COMPREPLY=()
  # Not compgen -W, which would run a $(...) in a file's name.
  while IFS= read -r candidate; do
    [[ -n $candidate && $lead$candidate == "$typed"* ]] || continue
    candidate=$lead$candidate
    candidate=\${candidate#"$kept"}
    case $quote:$candidate in
      :*) printf -v candidate %q "$candidate" ;;
      *:*[\\"\\'\\$\\\`\\\\!]*) continue ;; # It would not stay text inside the open quote.
    esac
    COMPREPLY[\${#COMPREPLY[@]}]=$candidate
  done <<<"$(_decree_offers "$name" "$what" "\${typed#"$lead"}")"
}

complete -F _decree decree`;
}

function cases({ name, flags, offer, repeats }: CommandOffer): string[] {
  const branch = (patterns: string[], each: Offer | undefined): string[] => {
    const command = each && print(each);
    return command ? [`    ${patterns.map((what) => `"${name} ${what}"`).join(" | ")}) ${command} ;;`] : [];
  };
  return [
    ...branch(["flags"], { type: "words", words: [...flags, ...globalFlagOffers()].map((flag) => `--${flag.name}`) }),
    ...branch(repeats ? ["first", "later"] : ["first"], offer),
    ...flags.flatMap((flag) => branch([`--${flag.name}`], flag.offer)),
  ];
}

function print(offer: Offer): string | undefined {
  if (offer.type === "words") return `printf '%s\\n' ${offer.words.join(" ")}`;
  if (offer.type === "names") return `command decree completions --names ${offer.kinds} 2>/dev/null`;
  return offer.type === "folders" ? `compgen -d -- "$3"` : undefined;
}
