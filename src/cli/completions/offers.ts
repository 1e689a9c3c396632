import { COMMANDS, type Flag, GLOBAL_FLAGS } from "../table.ts";

/** What a shell may offer for one word: fixed words, the project's names of some kinds, folders, or nothing. */
export type Offer =
  | { type: "words"; words: readonly string[] }
  | { type: "names"; kinds: string }
  | { type: "folders" }
  | { type: "nothing" };

export interface FlagOffer extends Flag {
  name: string;
  /** Absent for a switch. */
  offer?: Offer;
}

export interface CommandOffer {
  name: string;
  summary: string;
  flags: FlagOffer[];
  offer: Offer;
  /** Whether it takes more than one argument. */
  repeats: boolean;
}

/** The command table as the three scripts need it. */
export function commandOffers(): CommandOffer[] {
  return COMMANDS.map(({ name, summary, args, flags, choices, completes }) => ({
    name,
    summary,
    flags: flagOffers(flags ?? {}),
    offer: offerOf(choices, completes?.join(",")),
    repeats: args?.includes("...") ?? false,
  }));
}

export function globalFlagOffers(): FlagOffer[] {
  return flagOffers(GLOBAL_FLAGS);
}

/** The flags, of any command, whose next word is their value and not an argument. */
export function flagsWithValue(): string[] {
  const flags = commandOffers().flatMap((command) => command.flags.filter(({ offer }) => offer));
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
