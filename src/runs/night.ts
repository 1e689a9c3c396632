// The runs that `report` tells of: from their records, and from receipts where this machine has none.
import { existsSync } from "node:fs";
import { MIB, readHead } from "../os/files.ts";
import { askGit } from "../os/git.ts";
import { DAY, HOUR, localDate } from "../os/time.ts";
import { orProblem } from "../os/user-error.ts";
import type { Project } from "../project/layout.ts";
import { titleOf } from "../project/messages/message.ts";
import { readLedger } from "../project/migrations/ledger.ts";
import { type Flag, flagsIn, type Receipt, readReceipt } from "../project/migrations/receipts.ts";
import { chainOf } from "../project/queue/inbox.ts";
import type { AiUsage } from "./calls.ts";
import { changedFiles, closingSummary, recordsOfChain } from "./chain.ts";
import { DIFF, latestRunIds, readRunMessage, runFolder } from "./folders.ts";
import { overviewReader, type RunOverview } from "./overview.ts";
import type { RunRecord } from "./record.ts";

export interface NightRun {
  id: string;
  /** The migration that it is, or that began its chain. */
  migration?: string;
  task?: string;
  cron?: string;
  isUndo?: boolean;
  /** Its state, or its receipt's outcome. */
  outcome: string;
  /** When it ended; for an unfinished run, the present. */
  at: number;
  commit?: string;
  flags: Flag[];
  attempts?: number;
  durationS?: number;
  cost?: Partial<AiUsage>;
  /** These read more files, so they are asked only of the runs that are shown. */
  summary(): string | undefined;
  details(): Details;
}

interface Details extends Partial<Size> {
  title?: string;
}

type Size = { files: number; added: number; removed: number };

/**
 * Neither history nor the ledger is strictly in order of time, so each is read until this many in a row are too old.
 */
const PATIENCE = 20;

/** Oldest first. Without `since`, the last day on which anything ran. */
export function readNight(project: Project, now: number, since?: number): NightRun[] {
  const overviewOf = overviewReader(project);
  const newestFirst = latestRunIds(project).flatMap((id) => fromRecord(project, overviewOf(id), now));
  const recorded = takeRecent(newestFirst, since);
  // A migration that has been renamed since is known by its run's id.
  const known = new Set(recorded.flatMap(({ id, outcome, migration }) => (outcome === "done" ? [id, migration] : [])));
  const names = [...(orProblem(() => readLedger(project).names).value ?? [])].reverse();
  const receipts = names.values().flatMap((name) => (known.has(name) ? [] : fromReceipt(project, name)));
  const received = takeRecent(
    receipts.filter(({ id }) => !known.has(id)),
    since,
    recorded[0]?.at,
  );
  const all = [...recorded, ...received].reverse().sort((a, b) => a.at - b.at);
  const night = since === undefined ? all.slice(startOfLastDay(all)) : all;
  const unrecorded = new Set(night).intersection(new Set(received));
  findCommits(project, [...unrecorded]);
  return night;
}

function takeRecent(newestFirst: Iterable<NightRun>, since: number | undefined, latest = 0): NightRun[] {
  const taken: NightRun[] = [];
  let tooOld = 0;
  for (const run of newestFirst) {
    latest = Math.max(latest, run.at);
    tooOld = run.at >= (since ?? latest - DAY) ? 0 : tooOld + 1;
    if (tooOld === 0) taken.push(run);
    if (tooOld === PATIENCE) break;
  }
  return taken;
}

/** A night crosses midnight, so the last day reaches back into the one before, as far as a long break. */
function startOfLastDay(runs: NightRun[]): number {
  const latest = runs.at(-1)?.at ?? 0;
  const isBefore = ({ at }: NightRun, index: number): boolean =>
    at <= latest - DAY || ((runs[index + 1]?.at ?? at) - at > 12 * HOUR && localDate(at) !== localDate(latest));
  return runs.findLastIndex(isBefore) + 1;
}

function fromRecord(project: Project, run: RunOverview, now: number): NightRun[] {
  const { message_id: id, origin, state, commit, attempts, ai } = run;
  const at = run.pending ? now : Date.parse(String(run.end));
  if (Number.isNaN(at) || state === "queued") return [];
  const migration = run.migration ?? (origin?.kind === "follow-up" ? origin.migration?.name : undefined);
  const cron = origin?.kind === "cron" ? origin.name : undefined;
  const summary = (): string | undefined => ai && orProblem(() => closingSummary(project, run as RunRecord)).value;
  const night: NightRun = {
    id,
    migration,
    task: run.task,
    cron,
    isUndo: run.trigger === "undo",
    outcome: isUnlanded(project, run) ? "pending" : state,
    at,
    commit,
    flags: flagsIn(run),
    attempts,
    durationS: run.duration_s,
    cost: ai,
    summary,
    details: () => detailsOf(project, run),
  };
  return [night];
}

/** A step that has passed in a worktree is done only once a later step has landed its chain. */
function isUnlanded(project: Project, { message_id, unlanded }: RunOverview): boolean {
  const steps = unlanded ? recordsOfChain(project, chainOf(message_id), 0) : [];
  const own = steps.findIndex((step) => step.message_id === message_id);
  return own >= 0 && steps.slice(own).every((step) => step.outcome !== "done" || step.unlanded);
}

/** Gives a run's outcome as it now stands: since it ended, `undo` or git may have taken a migration's work out. */
export function outcomeReader(project: Project, runs: NightRun[]): (run: NightRun) => string {
  let onBranch: Map<string, string> | undefined;
  let reverts: string | undefined;
  return ({ id, migration, outcome, commit }) => {
    if (outcome !== "done" || typeof migration !== "string") return outcome;
    const receipt = readReceipt(project, migration);
    if (receipt) return receipt.run && chainOf(receipt.run) === chainOf(id) ? receipt.outcome : outcome;
    if (!commit) return outcome;
    onBranch ??= commitsByChain(project, runs);
    reverts ??= logOf(project, runs, "--grep=^This reverts commit", "--format=%b");
    const landed = onBranch.get(chainOf(id));
    return landed && !reverts.includes(landed) ? outcome : "gone";
  };
}

function detailsOf(project: Project, run: RunOverview): Details {
  const [record, dir] = [run as RunRecord, runFolder(project, run.message_id)];
  const read = (): Details => ({
    files: changedFiles(project, record)?.length,
    ...sizeOfDiff(`${dir}/${DIFF}`),
  });
  return { title: run.title ?? titleOf(readRunMessage(project, run.message_id)?.body ?? ""), ...orProblem(read).value };
}

function sizeOfDiff(path: string): Size | undefined {
  if (!existsSync(path)) return undefined;
  const [, ...files] = readHead(path, 16 * MIB)
    .toString("latin1")
    .split(/(?:^|\n)diff --git /);
  const hunks = files.map((file) => /\n@@ .*/s.exec(file)?.[0] ?? "").join("");
  return { files: files.length, added: hunks.split("\n+").length - 1, removed: hunks.split("\n-").length - 1 };
}

function fromReceipt(project: Project, migration: string): NightRun[] {
  const receipt: Partial<Receipt> = readReceipt(project, migration) ?? {};
  const { run, outcome, date, title, summary, files, cost_usd, review_cost_usd } = receipt;
  const at = Date.parse(String(date));
  // A name that decree found in an older ledger got its receipt on a day when it did not run.
  if (!outcome || Number.isNaN(at) || (outcome === "done" && !run)) return [];
  const id = typeof run === "string" ? run : migration;
  const details = (): Details => ({ title, files: files?.length });
  return [
    {
      id,
      migration,
      outcome,
      at,
      flags: flagsIn(receipt),
      cost: { cost_usd, review_cost_usd },
      summary: () => summary,
      details,
    },
  ];
}

/** The branch's log, back to a day before these runs. */
function logOf({ root }: Project, runs: NightRun[], ...args: string[]): string {
  const since = new Date(runs.reduce((least, { at }) => Math.min(least, at), Date.now()) - DAY).toISOString();
  // The oldest commit of a shallow clone looks as if it had added every file.
  return askGit(root, "-c", "log.showRoot=false", "log", `--since=${since}`, ...args) ?? "";
}

function commitsByChain(project: Project, runs: NightRun[]): Map<string, string> {
  const log = logOf(project, runs, "--format=%x00%H %(trailers:key=Decree-Run,valueonly,separator=%x20)");
  return new Map([...log.matchAll(/\0(\w+) (.+)/g)].reverse().map(([, commit = "", id = ""]) => [chainOf(id), commit]));
}

/** A receipt is part of its commit, and so cannot name it. The commit's trailer names the run. */
function findCommits(project: Project, runs: NightRun[]): void {
  if (runs.length === 0) return;
  const byChain = commitsByChain(project, runs);
  const numstat = ["--format=%x00%H", "--numstat", "--", ":/", ":(exclude).decree"];
  const sizes = byChain.size > 0 ? logOf(project, runs, ...numstat).split("\0") : [];
  for (const run of runs) {
    run.commit = byChain.get(chainOf(run.id));
    const rows = [...(sizes.find((text) => text.startsWith(`${run.commit}\n`)) ?? "").matchAll(/^(\S+)\t(\S+)\t/gm)];
    const sum = (column: number): number => rows.reduce((total, row) => total + (Number(row[column]) || 0), 0);
    const details = {
      ...run.details(),
      ...(rows.length > 0 && { files: rows.length, added: sum(1), removed: sum(2) }),
    };
    run.details = () => details;
  }
}
