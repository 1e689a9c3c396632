import { cut } from "../os/text.ts";
import { isStray, type Project, stemOf } from "../project/layout.ts";
import { fieldText } from "../project/messages/message.ts";
import { listMigrationFolder, matchMigrations } from "../project/migrations/migrations.ts";
import { CHAIN_MIGRATION, chainOf, parseId, sameTask } from "../project/queue/inbox.ts";
import { isRun, listRunIds, readRunMessage, sortRunIds } from "./folders.ts";
import { overviewReader } from "./overview.ts";

/** The runs that a word stands for, oldest first. The most exact reading that finds any wins. */
export function findRuns(project: Project, word: string): string[] {
  const name = word.replace(/\/+$/, "").split("/").at(-1)?.trim() ?? "";
  if (name === "" || isStray(name)) return [];
  const stem = stemOf(name);
  if (isRun(project, stem)) return [stem];
  const ids = listRunIds(project);
  const prefixed = ids.filter((id) => id.startsWith(stem));
  const readings: (() => string[])[] = [
    () => prefixed.filter((id) => chainOf(id) === stem),
    () => prefixed,
    () => runsOfMigrations(project, ids, matchMigrations(listMigrationFolder(project.migrations).markdown, name)),
    () => runsOfTask(project, ids, name),
    () => runsNamed(ids, name),
  ];
  for (const read of readings) {
    const found = read().filter((id) => isRun(project, id));
    if (found.length > 0) return sortRunIds(found);
  }
  return [];
}

/** Every run of a migration and of its chains, oldest first. `ids` spares listing the runs again. */
export function runsOfMigration(project: Project, name: string, ids: string[] = listRunIds(project)): string[] {
  return sortRunIds(runsOfMigrations(project, ids, [name]));
}

/** The name that an id was made from, without the `_2` that a clash adds. It may have been shortened. */
export function nameIn(id: string): string {
  return id.replace(/^D\d+-\d{4}-|(_\d+)?-\d+$/g, "");
}

/** Ids narrow the search, so that only likely runs are opened. */
function runsOfMigrations(project: Project, ids: string[], migrations: string[]): string[] {
  if (migrations.length === 0) return [];
  const overviewOf = overviewReader(project);
  const starts = migrations.map((migration) => `-${cut(stemOf(migration), 30)}`);
  // Past a few names, narrowing costs more than it saves.
  const likely = starts.length > 100 ? ids : ids.filter((id) => starts.some((start) => id.includes(start)));
  const wanted = new Set(migrations);
  return wholeChains(likely, (id) => {
    const message = readRunMessage(project, id);
    return wanted.has(overviewOf(id).migration ?? (message && fieldText(message, CHAIN_MIGRATION)) ?? "");
  });
}

function runsOfTask(project: Project, ids: string[], task: string): string[] {
  if (!/^[a-z][\w-]*-\d+(\.\d+)*$/i.test(task)) return [];
  const overviewOf = overviewReader(project);
  return wholeChains(ids, (id) => !parseId(id)?.seq && sameTask(overviewOf(id).task, task));
}

/** By the name in the id alone: a dropped file, a cron job, or a migration whose file has gone. */
function runsNamed(ids: string[], word: string): string[] {
  const names = new Set(matchMigrations([...new Set(ids.map((id) => `${nameIn(id)}.md`))], word));
  return ids.filter((id) => names.has(`${nameIn(id)}.md`));
}

function wholeChains(ids: string[], wanted: (id: string) => boolean): string[] {
  return [...Map.groupBy(ids, chainOf).values()].filter((steps) => steps.some(wanted)).flat();
}
