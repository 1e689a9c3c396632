import { didYouMean, shellWord, someOf } from "../os/text.ts";
import { UserError } from "../os/user-error.ts";
import { sameTask } from "./ids.ts";
import { type DeadLetter, letterField } from "./inbox.ts";
import { stemOf } from "./layout.ts";
import { type MigrationQueue, matchMigrations } from "./migrations.ts";

/** What a word given to `retry` or `skip` stands for. */
export type Target = { migration: string; letters?: undefined } | { migration?: undefined; letters: DeadLetter[] };

/**
 * A whole name comes before the start of one: a dead letter's, a migration's (or its number), then a chain's, a task's
 * or a cron job's. A migration that has a file comes before a missing one.
 */
export function findTargets(words: string[], { all, missing }: MigrationQueue, letters: DeadLetter[]): Target[] {
  const byStem = Map.groupBy(letters, ({ name }) => stemOf(name));
  return words.map((word) => {
    const stem = stemOf(word.split("/").at(-1) ?? "");
    const [present, gone] = [matchMigrations(all, word), matchMigrations(missing, word)];
    const isWhole = (name: string): boolean => /^\d+$/.test(stem) || stemOf(name).toLowerCase() === stem.toLowerCase();
    const target =
      ofLetters(byStem.get(stem) ?? []) ??
      ofMigration(word, present.filter(isWhole)) ??
      ofMigration(word, gone.filter(isWhole)) ??
      ofLetters(relatedLetters(word, stem, letters)) ??
      ofMigration(word, present) ??
      ofLetters(letterStartingSo(word, stem, letters)) ??
      ofMigration(word, gone);
    if (target) return target;
    const known = [...all, ...missing, ...byStem.keys()].map(stemOf);
    // Short names are all near each other, and a wrong guess here would skip real work.
    const guess = didYouMean(stem, known, Math.min(3, Math.floor(stem.length / 3)));
    const next = guess ?? "Run `decree status` to see the migrations and dead letters.";
    throw new UserError({ cause: `no migration or dead letter matches '${word}'`, next });
  });
}

function ofMigration(word: string, named: string[]): Target | undefined {
  if (named.length > 1) throw ambiguous(word, named);
  return named[0] === undefined ? undefined : { migration: named[0] };
}

function ofLetters(letters: DeadLetter[]): Target | undefined {
  return letters.length > 0 ? { letters } : undefined;
}

function relatedLetters(word: string, stem: string, letters: DeadLetter[]): DeadLetter[] {
  const cronTrigger = `cron:${stem.replace(/^cron:/, "")}`;
  return letters.filter(
    (letter) =>
      letterField(letter, "chain") === stem ||
      letterField(letter, "trigger") === cronTrigger ||
      sameTask(letterField(letter, "task"), word),
  );
}

function letterStartingSo(word: string, stem: string, letters: DeadLetter[]): DeadLetter[] {
  // A file that was dropped into the inbox is still known by the name that it came with.
  const partial = letters.filter(
    ({ name }) => stem !== "" && (name.startsWith(stem) || name.endsWith(`-${stem}-0.md`)),
  );
  if (partial.length > 1) {
    throw ambiguous(
      word,
      partial.map(({ name }) => stemOf(name)),
    );
  }
  return partial;
}

export function lettersBy(key: string, letters: DeadLetter[]): Map<string | undefined, DeadLetter[]> {
  return Map.groupBy(letters, (letter) => letterField(letter, key));
}

function ambiguous(word: string, matches: string[]): UserError {
  return new UserError({
    cause: `'${word}' matches ${someOf(matches)}`,
    next: `Name one in full, such as ${shellWord(matches[0] ?? "")}.`,
  });
}
