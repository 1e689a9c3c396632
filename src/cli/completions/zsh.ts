import { shellWord } from "../../os/text.ts";
import { type CommandOffer, commandOffers, type FlagOffer, globalFlagOffers, type Offer } from "./offers.ts";

/** Works both as a file named `_decree` on fpath, and sourced. */
export function zshScript(): string {
  const commands = commandOffers();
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
  local -a everywhere=(${list(globalFlagOffers().map(flagSpec))})
  local -a subcommands=(${list(commands.map(({ name, summary }) => `${name}:${summary}`))})
  _arguments $everywhere ${bareFlags.map((flag) => shellWord(flagSpec(flag))).join(" ")} \\
    '(-)1: :->command' '(-)*:: :->argument' && return
  if [[ $state == command ]]; then
    _describe command subcommands
    return
  fi
  case $state:$words[1] in
${commands.map(branch).join("\n")}
  esac
}

if [[ $funcstack[1] == _decree ]]; then
  _decree "$@"
else
  compdef _decree decree
fi`;
}

function list(items: string[]): string {
  return `${items.map((item) => `\n    ${shellWord(item)}`).join("")}\n  `;
}

function branch({ name, flags, offer, repeats }: CommandOffer): string {
  const argument = offer.type === "nothing" && !repeats ? [] : [`${repeats ? "*" : "1"}:argument:${action(offer)}`];
  return `    argument:${name}) _arguments $everywhere ${[...flags.map(flagSpec), ...argument].map(shellWord).join(" ")} ;;`;
}

function flagSpec({ name, help, value, repeats, offer }: FlagOffer): string {
  const about = `[${help.replace(/[\\[\]:]/g, "\\$&")}]`;
  return `${repeats ? "*" : ""}--${name}${offer ? `=${about}:${value}:${action(offer)}` : about}`;
}

function action(offer: Offer): string {
  if (offer.type === "words") return `(${offer.words.join(" ")})`;
  if (offer.type === "names") return `{_decree_names ${offer.kinds}}`;
  return offer.type === "folders" ? "_files -/" : " ";
}
