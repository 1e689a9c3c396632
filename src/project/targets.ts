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

/** A dead letter's own name comes first, then a migration, then dead letters by chain, task or the start of an id. */
export function findTargets(words: string[], migrations: readonly string[], letters: DeadLetter[]): Target[] {
  const byStem = Map.groupBy(letters, ({ name }) => stemOf(name));
  return words.map((word) => {
    const stem = stemOf(word.split("/").at(-1) ?? "");
    const exact = byStem.get(stem);
    return exact ? { letters: exact } : findLoosely(word, stem, migrations, letters);
  });
}

function findLoosely(word: string, stem: string, migrations: readonly string[], letters: DeadLetter[]): Target {
  const named = matchMigrations(migrations, word);
  if (named.length > 1) throw ambiguous(word, named);
  if (named[0] !== undefined) return { migration: named[0] };
  const related = letters.filter(
    (letter) => letterField(letter, "chain") === stem || sameTask(letterField(letter, "task"), word),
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
  if (partial.length > 0) return { letters: partial };
  const known = [...migrations, ...letters.map(({ name }) => name)].map(stemOf);
  const next = didYouMean(stem, known) ?? "Run `decree status` to see the migrations and dead letters.";
  throw new UserError({ cause: `no migration or dead letter matches '${word}'`, next });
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
