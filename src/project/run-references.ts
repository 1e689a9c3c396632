import { orProblem } from "../os/user-error.ts";
import { chainOf } from "./ids.ts";
import { chainOfFile, listDeadLetters, PARENT } from "./inbox.ts";
import { listRunners } from "./journal.ts";
import { listMarkdown, type Project, stemOf } from "./layout.ts";
import { readLedger } from "./ledger.ts";
import { fieldText, parseMessage, readMessageText } from "./message.ts";
import { listMigrations } from "./migrations.ts";
import { findRefusals } from "./refusals.ts";
import { messageFile, runFolder } from "./runs.ts";

/** The chains that running, pending or dead work belongs to, descends from, or names anywhere in its text. */
export function chainsInUse(project: Project, runsNewestFirst: string[]): Set<string | undefined> {
  const known = new Set(runsNewestFirst.map(chainOf));
  const inUse = new Set<string | undefined>();
  const noteFile = (path: string): void => {
    const text = orProblem(() => readMessageText(path, path)).value ?? "";
    for (const chain of chainsNamedIn(text, known)) inUse.add(chain);
    const message = orProblem(() => parseMessage(text, path)).value;
    if (!message) return;
    inUse.add(fieldText(message, "chain"));
    for (const key of ["id", PARENT]) inUse.add(chainOf(fieldText(message, key) ?? ""));
  };
  const noteRunning = (): void => {
    for (const id of listRunners(project).flatMap(({ run }) => run?.id ?? [])) {
      inUse.add(chainOf(id));
      noteFile(messageFile(runFolder(project, id)));
    }
  };

  // Work moves on while we look, so the runners and the inbox are looked at both before and after the rest.
  noteRunning();
  for (const folder of [project.outbox, project.inbox, project.dead, project.refused, project.cron, project.inbox]) {
    for (const name of listMarkdown(folder)) {
      inUse.add(chainOfFile(name) ?? stemOf(name));
      noteFile(`${folder}/${name}`);
    }
  }
  for (const name of listMigrations(project, readLedger(project)).pending) noteFile(`${project.migrations}/${name}`);
  noteRunning();
  const refused = listDeadLetters(project).filter((letter) => letter.refused);
  for (const { parent } of findRefusals(project, refused, runsNewestFirst).values()) inUse.add(chainOf(parent));
  return inUse;
}

/** A chain's name may hold any character, so each place where it could end is tried. */
function chainsNamedIn(text: string, known: Set<string>): string[] {
  return [...text.matchAll(/D\d{4,9}-\d{4}-/g)].flatMap(({ index }) => {
    const rest = text.slice(index, index + 200);
    return [...rest.matchAll(/\W|$/g)].map((end) => rest.slice(0, end.index)).filter((chain) => known.has(chain));
  });
}
