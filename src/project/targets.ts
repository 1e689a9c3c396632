import { didYouMean, shellWord, someOf } from "../os/text.ts";
import { UserError } from "../os/user-error.ts";
import { sameTask } from "./ids.ts";
import { type DeadLetter, letterField } from "./inbox.ts";
import { listRunners } from "./journal.ts";
import { type Project, stemOf } from "./layout.ts";
import { fieldText } from "./message.ts";
import { matchMigrations } from "./migrations.ts";
import { readRunMessage } from "./runs.ts";

/** What a word given to `retry` or `skip` stands for. */
export type Target = { migration: string; letters?: undefined } | { migration?: undefined; letters: DeadLetter[] };

/**
 * A dead letter's own name comes first, then a migration, then dead letters by chain, task, cron job or the start of
 * an id, and last one of the `missing` migrations.
 */
export function findTargets(
  words: string[],
  migrations: readonly string[],
  letters: DeadLetter[],
  missing: readonly string[] = [],
): Target[] {
  const byStem = Map.groupBy(letters, ({ name }) => stemOf(name));
  return words.map((word) => {
    const stem = stemOf(word.split("/").at(-1) ?? "");
    const exact = byStem.get(stem);
    const target = exact
      ? { letters: exact }
      : (findMigration(word, migrations) ?? findLetters(word, stem, letters) ?? findMigration(word, missing));
    if (target) return target;
    const known = [...migrations, ...missing, ...byStem.keys()].map(stemOf);
    // Short names are all near each other, and a wrong guess here would skip real work.
    const guess = didYouMean(stem, known, Math.min(3, Math.floor(stem.length / 3)));
    const next = guess ?? "Run `decree status` to see the migrations and dead letters.";
    throw new UserError({ cause: `no migration or dead letter matches '${word}'`, next });
  });
}

function findMigration(word: string, migrations: readonly string[]): Target | undefined {
  const named = matchMigrations(migrations, word);
  if (named.length > 1) throw ambiguous(word, named);
  return named[0] === undefined ? undefined : { migration: named[0] };
}

function findLetters(word: string, stem: string, letters: DeadLetter[]): Target | undefined {
  const cronTrigger = `cron:${stem.replace(/^cron:/, "")}`;
  const related = letters.filter(
    (letter) =>
      letterField(letter, "chain") === stem ||
      letterField(letter, "trigger") === cronTrigger ||
      sameTask(letterField(letter, "task"), word),
  );
  if (related.length > 0) return { letters: related };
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
  return partial.length > 0 ? { letters: partial } : undefined;
}

export function lettersBy(key: string, letters: DeadLetter[]): Map<string | undefined, DeadLetter[]> {
  return Map.groupBy(letters, (letter) => letterField(letter, key));
}

/** `retry` and `skip` never disturb a run. */
export function refuseIfRunning(project: Project, migrations: string[]): void {
  for (const { live, run, pid } of listRunners(project)) {
    const message = live && run ? readRunMessage(project, run.id) : undefined;
    const name = message && fieldText(message, "migration");
    if (name === undefined || !migrations.includes(name)) continue;
    throw new UserError({ cause: `${name} is running now`, next: `Let it finish, or stop decree (pid ${pid}) first.` });
  }
}

function ambiguous(word: string, matches: string[]): UserError {
  return new UserError({
    cause: `'${word}' matches ${someOf(matches)}`,
    next: `Name one in full, such as ${shellWord(matches[0] ?? "")}.`,
  });
}
