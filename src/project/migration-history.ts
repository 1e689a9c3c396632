import { ifExists, KIB, MIB, readHead, readText } from "../os/files.ts";
import { cut } from "../os/text.ts";
import { orProblem } from "../os/user-error.ts";
import { aiCallNumbers, answerFile, readAiCalls } from "./ai-calls.ts";
import { splitFrontMatter } from "./front-matter.ts";
import { parseId } from "./ids.ts";
import { type Project, stemOf } from "./layout.ts";
import { readMigrationText } from "./migrations.ts";
import { type RunRecord, readRunRecord } from "./run-record.ts";
import { DIFF, listRunIds, runFolder, sortRunIds } from "./runs.ts";

export interface FinishedRun {
  dir: string;
  record: RunRecord;
}

/** Finds the latest finished run of each of these migrations. It opens no other migration's run. */
export function latestRuns(project: Project, names: string[]): Map<string, FinishedRun> {
  // An id holds the migration's name, perhaps shortened, and with `_2` added after a clash.
  const keyOf = (stem: string): string => cut(stem.replace(/(_\d+)+$/, ""), 30);
  const candidates = new Map<string, string[]>(names.map((name) => [keyOf(stemOf(name)), []]));
  for (const id of listRunIds(project)) {
    const identity = parseId(id);
    if (identity?.seq === 0) candidates.get(keyOf(identity.chain.replace(/^D\d+-\d+-/, "")))?.push(id);
  }
  const runs = new Map<string, FinishedRun>();
  for (const name of names) {
    for (const id of sortRunIds(candidates.get(keyOf(stemOf(name))) ?? []).reverse()) {
      const dir = runFolder(project, id);
      const record = readRunRecord(dir);
      if (record?.migration !== name) continue;
      runs.set(name, { dir, record });
      break;
    }
  }
  return runs;
}

/** A migration's text without its front matter. Empty if the file is gone or cannot be read. */
export function migrationBody(project: Project, name: string): string {
  const text = orProblem(() => readMigrationText(project, name)).value ?? "";
  const header = splitFrontMatter(text);
  return typeof header === "string" ? text : header.body;
}

/** The AI's last answer in a run, without its verdict. */
export function closingSummary({ dir, record }: FinishedRun): string {
  const last = aiCallNumbers(dir).at(-1);
  const answer = (last !== undefined && readText(answerFile(dir, last))) || "";
  const summary = answer.replace(/^[ \t*_`]*VERDICT\b.*$/gim, "").trim();
  // Where the routine called no AI, the last answer is the router's.
  return summary === record.routine ? "" : summary;
}

/** From the git hooks' diff, or else from what the AI reported. */
export function changedFiles({ dir }: FinishedRun): string[] {
  const diff = ifExists(() => readHead(`${dir}/${DIFF}`, MIB).toString());
  if (!diff) return [...new Set(readAiCalls(dir).flatMap((call) => call.files_changed ?? []))];
  const headers = diff.match(/^diff --git .*/gm) ?? [];
  return headers.flatMap((header) => / "?b\/(.*?)"?$/.exec(header.slice(0, 4 * KIB))?.[1] ?? []);
}
