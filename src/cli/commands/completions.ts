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

/** The candidates for one word, as each shell asks for them. */
type Offer = Record<"bash" | "zsh" | "fish", string>;

const NOTHING: Offer = { bash: "", zsh: " ", fish: "" };
const FOLDERS: Offer = { bash: 'compgen -d -- "$3"', zsh: "_files -/", fish: "(__fish_complete_directories)" };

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
    const offer = flag.value === "DIR" ? FOLDERS : offerOf(flag.choices, flag.completes);
    return { ...flag, name, offer: flag.value ? offer : undefined };
  });
}

/** Offers fixed words, or else the project's names of some kinds. */
function offerOf(words: readonly string[] | undefined, kinds?: string): Offer {
  const list = words?.join(" ");
  if (list) return { bash: `printf '%s\\n' ${list}`, zsh: `(${list})`, fish: list };
  const command = `command decree completions --names ${kinds} 2>/dev/null`;
  return kinds ? { bash: command, zsh: `{_decree_names ${kinds}}`, fish: `(${command})` } : NOTHING;
}

/** Needs neither bash 4 nor the bash-completion package. */
function bashScript(): string {
  return `# Completions for decree, made by \`decree completions bash\`.

# _decree_offers COMMAND WHAT TYPED prints one candidate a line. WHAT is "flags", a flag, or which argument: "first" or "later".
_decree_offers() {
  case "$1 $2" in
    " first") ${offerOf(commands.map(({ name }) => name)).bash} ;;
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
  const branch = (patterns: string[], { bash }: Offer = NOTHING): string[] =>
    bash ? [`    ${patterns.map((what) => `"${name} ${what}"`).join(" | ")}) ${bash} ;;`] : [];
  return [
    ...branch(["flags"], offerOf([...flags, ...globalFlags].map((flag) => `--${flag.name}`))),
    ...branch(repeats ? ["first", "later"] : ["first"], offer),
    ...flags.flatMap((flag) => branch([`--${flag.name}`], flag.offer)),
  ];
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
  const argument = offer === NOTHING && !repeats ? [] : [`${repeats ? "*" : "1"}:argument:${offer.zsh}`];
  return `    argument:${name}) _arguments $everywhere ${[...flags.map(zshFlag), ...argument].map(shellWord).join(" ")} ;;`;
}

function zshFlag({ name, help, value, repeats, offer }: FlagOffer): string {
  const about = `[${help.replace(/[\\[\]:]/g, "\\$&")}]`;
  return `${repeats ? "*" : ""}--${name}${offer ? `=${about}:${value}:${offer.zsh}` : about}`;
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
    ...(offer === NOTHING ? [] : [when(repeats ? inCommand : `${inCommand} 1`, `-a ${fishQuote(offer.fish)}`)]),
  ];
}

function fishFlag({ name, help, offer }: FlagOffer): string {
  return `-l ${name} -d ${fishQuote(help)}${offer ? ` -x -a ${fishQuote(offer.fish)}` : ""}`;
}

function fishQuote(text: string): string {
  return `'${text.replace(/['\\]/g, "\\$&")}'`;
}
