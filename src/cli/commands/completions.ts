import { shellWord } from "../../os/text.ts";
import { usageError } from "../../os/user-error.ts";
import { COMMANDS, type Flag, GLOBAL_FLAGS, type Invocation } from "../table.ts";

const SCRIPTS: Record<string, () => string> = { bash: bashScript, zsh: zshScript, fish: fishScript };

export async function run({ args, value, print }: Invocation): Promise<void> {
  const kinds = value("names");
  if (kinds !== undefined) {
    // Loaded on demand, because a shell asks for the script at every start, and that needs no YAML.
    const { listNamesOf } = await import("../completion-names.ts");
    const names = listNamesOf(kinds.split(","));
    return print(names, names.join("\n"));
  }
  const script = SCRIPTS[args[0] ?? ""];
  if (!script) throw usageError("missing SHELL", `Choose from: ${Object.keys(SCRIPTS).join(", ")}.`);
  console.log("%s", script());
}

/** What a shell may offer for one word: fixed words, the project's names of some kinds, folders, or nothing. */
type Offer =
  | { type: "words"; words: readonly string[] }
  | { type: "names"; kinds: string }
  | { type: "folders" }
  | { type: "nothing" };

interface FlagOffer extends Flag {
  name: string;
  /** Absent for a switch. */
  offer?: Offer;
}

/** The command table as the three scripts need it. `repeats` is true if a command takes more than one argument. */
const commands = COMMANDS.map(({ name, summary, args, flags, choices, completes }) => ({
  name,
  summary,
  flags: flagOffers(flags ?? {}),
  offer: offerOf(choices, completes?.join(",")),
  repeats: args?.includes("...") ?? false,
}));
type CommandOffer = (typeof commands)[number];

const globalFlags = flagOffers(GLOBAL_FLAGS);

/** The flags, of any command, whose next word is their value and not an argument. */
function flagsWithValue(): string[] {
  const flags = commands.flatMap((command) => command.flags.filter(({ offer }) => offer));
  return [...new Set(flags.map(({ name }) => `--${name}`))];
}

function flagOffers(flags: Record<string, Flag>): FlagOffer[] {
  return Object.entries(flags).map(([name, flag]) => {
    if (flag.value === "DIR") return { ...flag, name, offer: { type: "folders" } };
    return { ...flag, name, offer: flag.value ? offerOf(flag.choices, flag.completes) : undefined };
  });
}

function offerOf(words: readonly string[] | undefined, kinds: string | undefined): Offer {
  if (words) return { type: "words", words };
  return kinds ? { type: "names", kinds } : { type: "nothing" };
}

/** Needs neither bash 4 nor the bash-completion package. */
function bashScript(): string {
  return `# Completions for decree, made by \`decree completions bash\`.

# _decree_offers COMMAND WHAT TYPED prints one candidate a line. WHAT is "flags", a flag, or which argument: "first" or "later".
_decree_offers() {
  case "$1 $2" in
    " first") ${bashCandidates({ type: "words", words: commands.map(({ name }) => name) })} ;;
${commands.flatMap(bashCases).join("\n")}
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

function bashCases({ name, flags, offer, repeats }: CommandOffer): string[] {
  const branch = (patterns: string[], each: Offer | undefined): string[] => {
    const command = each && bashCandidates(each);
    return command ? [`    ${patterns.map((what) => `"${name} ${what}"`).join(" | ")}) ${command} ;;`] : [];
  };
  return [
    ...branch(["flags"], { type: "words", words: [...flags, ...globalFlags].map((flag) => `--${flag.name}`) }),
    ...branch(repeats ? ["first", "later"] : ["first"], offer),
    ...flags.flatMap((flag) => branch([`--${flag.name}`], flag.offer)),
  ];
}

function bashCandidates(offer: Offer): string | undefined {
  if (offer.type === "words") return `printf '%s\\n' ${offer.words.join(" ")}`;
  if (offer.type === "names") return `command decree completions --names ${offer.kinds} 2>/dev/null`;
  return offer.type === "folders" ? `compgen -d -- "$3"` : undefined;
}

/** Works both as a file named `_decree` on fpath, and sourced. */
function zshScript(): string {
  const bareFlags = commands.find(({ name }) => name === "process")?.flags ?? [];
  return `#compdef decree
# Completions for decree, made by \`decree completions zsh\`.

_decree_names() {
  local -a names expl
  names=(\${(f)"$(command decree completions --names $1 2>/dev/null)"})
  _wanted names expl name compadd -a names
}

_decree() {
  local context state state_descr line
  local -A opt_args
  local -a everywhere=(${zshList(globalFlags.map(zshFlag))})
  local -a subcommands=(${zshList(commands.map(({ name, summary }) => `${name}:${summary}`))})
  _arguments $everywhere ${bareFlags.map((flag) => shellWord(zshFlag(flag))).join(" ")} \\
    '(-)1: :->command' '(-)*:: :->argument' && return
  if [[ $state == command ]]; then
    _describe command subcommands
    return
  fi
  case $state:$words[1] in
${commands.map(zshCase).join("\n")}
  esac
}

if [[ $funcstack[1] == _decree ]]; then
  _decree "$@"
else
  compdef _decree decree
fi`;
}

function zshList(items: string[]): string {
  return `${items.map((item) => `\n    ${shellWord(item)}`).join("")}\n  `;
}

function zshCase({ name, flags, offer, repeats }: CommandOffer): string {
  const argument = offer.type === "nothing" && !repeats ? [] : [`${repeats ? "*" : "1"}:argument:${zshAction(offer)}`];
  return `    argument:${name}) _arguments $everywhere ${[...flags.map(zshFlag), ...argument].map(shellWord).join(" ")} ;;`;
}

function zshFlag({ name, help, value, repeats, offer }: FlagOffer): string {
  const about = `[${help.replace(/[\\[\]:]/g, "\\$&")}]`;
  return `${repeats ? "*" : ""}--${name}${offer ? `=${about}:${value}:${zshAction(offer)}` : about}`;
}

function zshAction(offer: Offer): string {
  if (offer.type === "words") return `(${offer.words.join(" ")})`;
  if (offer.type === "names") return `{_decree_names ${offer.kinds}}`;
  return offer.type === "folders" ? "_files -/" : " ";
}

function fishScript(): string {
  return `# Completions for decree, made by \`decree completions fish\`.

# __decree_at COMMAND [WORDS] holds when the line is in that command, after exactly that many words besides flags and their values.
function __decree_at
    set -l words
    set -l before
    for word in (commandline -opc)[2..]
        string match --quiet -- '-*' $word; or contains -- "$before" ${flagsWithValue().join(" ")}; or set -a words $word
        set before $word
    end
    test "$words[1]" = "$argv[1]"; and contains -- "$argv[2]" "" (count $words)
end

complete -c decree -f
${globalFlags.map((flag) => `complete -c decree ${fishFlag(flag)}`).join("\n")}
${commands.flatMap(fishLines).join("\n")}`;
}

function fishLines({ name, summary, flags, offer, repeats }: CommandOffer): string[] {
  const when = (condition: string, options: string): string =>
    `complete -c decree -n ${fishQuote(condition)} ${options}`;
  // Bare `decree` is `decree process`, and takes its flags.
  const inCommand = `__decree_at ${name}${name === "process" ? '; or __decree_at ""' : ""}`;
  return [
    when('__decree_at ""', `-a ${name} -d ${fishQuote(summary)}`),
    ...flags.map((flag) => when(inCommand, fishFlag(flag))),
    ...(offer.type === "nothing" ? [] : [when(repeats ? inCommand : `${inCommand} 1`, `-a ${fishCandidates(offer)}`)]),
  ];
}

function fishFlag({ name, help, offer }: FlagOffer): string {
  return `-l ${name} -d ${fishQuote(help)}${offer ? ` -x -a ${fishCandidates(offer)}` : ""}`;
}

function fishCandidates(offer: Offer): string {
  if (offer.type === "words") return fishQuote(offer.words.join(" "));
  if (offer.type === "names") return fishQuote(`(command decree completions --names ${offer.kinds} 2>/dev/null)`);
  return fishQuote(offer.type === "folders" ? "(__fish_complete_directories)" : "");
}

function fishQuote(text: string): string {
  return `'${text.replace(/['\\]/g, "\\$&")}'`;
}
