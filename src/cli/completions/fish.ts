import {
  type CommandOffer,
  commandOffers,
  type FlagOffer,
  flagsWithValue,
  globalFlagOffers,
  type Offer,
} from "./offers.ts";

export function fishScript(): string {
  const commands = commandOffers();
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
${globalFlagOffers()
  .map((flag) => `complete -c decree ${flagOptions(flag)}`)
  .join("\n")}
${commands.flatMap(lines).join("\n")}`;
}

function lines({ name, summary, flags, offer, repeats }: CommandOffer): string[] {
  const when = (condition: string, options: string): string => `complete -c decree -n ${quote(condition)} ${options}`;
  // Bare `decree` is `decree process`, and takes its flags.
  const inCommand = `__decree_at ${name}${name === "process" ? '; or __decree_at ""' : ""}`;
  return [
    when('__decree_at ""', `-a ${name} -d ${quote(summary)}`),
    ...flags.map((flag) => when(inCommand, flagOptions(flag))),
    ...(offer.type === "nothing" ? [] : [when(repeats ? inCommand : `${inCommand} 1`, `-a ${candidates(offer)}`)]),
  ];
}

function flagOptions({ name, help, offer }: FlagOffer): string {
  return `-l ${name} -d ${quote(help)}${offer ? ` -x -a ${candidates(offer)}` : ""}`;
}

function candidates(offer: Offer): string {
  if (offer.type === "words") return quote(offer.words.join(" "));
  if (offer.type === "names") return quote(`(command decree completions --names ${offer.kinds} 2>/dev/null)`);
  return quote(offer.type === "folders" ? "(__fish_complete_directories)" : "");
}

function quote(text: string): string {
  return `'${text.replace(/['\\]/g, "\\$&")}'`;
}
