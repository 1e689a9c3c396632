import { existsSync } from "node:fs";
import { DAY } from "../../os/clock.ts";
import { statIfReadable } from "../../os/files.ts";
import { isoTime } from "../../os/time-text.ts";
import { describeOnOneLine, orProblem, type Problem } from "../../os/user-error.ts";
import { listMarkdown, type Project, shown, stemOf } from "../../project/layout.ts";
import { readLedger } from "../../project/migrations/ledger.ts";
import { listMigrations } from "../../project/migrations/migrations.ts";
import { type Flag, readReceipt } from "../../project/migrations/receipts.ts";
import { type DaemonState, readDaemonState } from "../../project/queue/daemon-state.ts";
import { listInbox } from "../../project/queue/inbox.ts";
import { findOverlooked } from "../../project/queue/overlooked.ts";
import { sumUsage, type Usage } from "../../runs/calls.ts";
import { recentRunIds, runFolder } from "../../runs/folders.ts";
import { listUnfinished } from "../../runs/journal.ts";
import { migrationOf } from "../../runs/origin.ts";
import { listDeadLetters, type QueuedFile } from "../../runs/queue.ts";
import { readRunRecord } from "../../runs/record.ts";
import { type RunReport, runReporter } from "../../runs/report.ts";
import type { Wait } from "../../runs/state.ts";
import { findEdited, findWithoutReceipt, renamedFrom } from "../../sources/migrations/drift.ts";
import { holdOfLetter, listHolds } from "../../sources/migrations/holds.ts";
import { readEach, reviewMigrations, stopBefore } from "../../sources/migrations/review.ts";
import { stashNotice } from "../../workspace/past-runs.ts";
import type { AgentReport } from "./agents.ts";

/** All that `status` reports, in the shape of its JSON. */
export interface Status {
  migrations: MigrationFacts;
  inbox: string[];
  dead: string[];
  dead_letters: DeadLetterReport[];
  running: Running | null;
  /** Agents with `parallel: true` run beside the first. */
  all_running: Running[];
  waiting: Waiting | null;
  all_waiting: Waiting[];
  /** Runs that were cut off, and will be taken up again. */
  interrupted: string[];
  daemon: DaemonState | null;
  agents: AgentReport[];
  next_cron: { name: string; at: string } | null;
  recent: RunReport[];
  ai: RecentUsage | null;
  /** Why chains cannot go on until a person acts. */
  holds: Problem[];
  /** Of the recent runs. */
  flags: (Flag & { id?: string })[];
  /** What could not be read. */
  problems: Problem[];
}

interface Running {
  id: string;
  pid: number;
  attempt: number;
  command: string;
  routine?: string;
  start: string;
}

export interface Waiting extends Pick<Wait, "kind" | "reason" | "until"> {
  id: string;
  /** The process that waits. With none, nothing happens at `until`. */
  pid: number | null;
}

export interface RecentUsage extends Usage {
  /** Of the runs that used an AI. */
  since: string;
  runs: number;
  sessions: number;
  cost_is_estimate?: boolean;
}

export const RECENT = 5;
/** AI use is added up over the last day, but over no more runs than this. */
const MOST_ADDED_UP = 50;

/** A part that cannot be read becomes a problem, and the rest is still reported. */
export async function readStatus(project: Project, now: number): Promise<Status> {
  const problems = findOverlooked(project);
  const tolerate = <T>(read: () => T): T | undefined => {
    const { value, problem } = orProblem(read);
    if (problem) problems.push(problem);
    return value;
  };
  const report = runReporter(project);
  const unfinished = tolerate(() => listUnfinished(project)) ?? [];
  const begun = unfinished.map(({ id }) => id);
  const inbox = tolerate(() => listInbox(project, begun)) ?? [];
  const letters = tolerate(() => listDeadLetters(project)) ?? [];
  const recent = (tolerate(() => recentRunIds(project, RECENT)) ?? []).map(report);
  const runs = [...new Set([...begun, ...recent.map((run) => run.message_id)])]
    .map(report)
    .filter((run) => run.pending);
  const running = unfinished.flatMap(({ id, live, holder: { pid, command }, current, attempts }): Running[] => {
    const { routine, start = "" } = runs.find((run) => run.message_id === id) ?? {};
    return live && start
      ? [{ id, pid, attempt: current?.number ?? Math.max(1, attempts.length), command, routine, start }]
      : [];
  });
  const waiting = runs.flatMap(({ message_id: id, pause }): Waiting[] => {
    const pid = running.find((each) => each.id === id)?.pid ?? null;
    return pause ? [{ id, kind: pause.kind, reason: pause.reason, until: pause.until, pid }] : [];
  });
  const stash = stashNotice(project);
  const { reportAgents } = existsSync(`${project.state}/agents`) ? await import("./agents.ts") : {};
  const cron = tolerate(() => listMarkdown(project.cron))?.length ? await readCron(project, now, problems) : null;
  return {
    migrations: tolerate(() => readMigrationFacts(project)) ?? NO_MIGRATIONS,
    inbox,
    dead: letters.map(({ name }) => name),
    dead_letters: tolerate(() => reportDeadLetters(project, letters)) ?? [],
    running: running[0] ?? null,
    all_running: running,
    waiting: waiting[0] ?? null,
    all_waiting: waiting,
    interrupted: runs.filter(({ state }) => state === "interrupted").map((run) => run.message_id),
    daemon: tolerate(() => readDaemonState(project)) ?? null,
    agents: tolerate(() => reportAgents?.(project)) ?? [],
    next_cron: cron,
    recent,
    ai: recent.some((run) => run.ai) ? addUpUsage(recentRunIds(project, MOST_ADDED_UP).map(report), now) : null,
    holds: tolerate(() => listHolds(project, letters).map(({ stop }) => stop.problem)) ?? [],
    flags: [
      ...recent.flatMap(({ message_id: id, flags }) =>
        Array.isArray(flags) ? flags.map((flag) => ({ id, ...flag })) : [],
      ),
      ...(stash ? [{ kind: "stash", text: describeOnOneLine(stash) }] : []),
    ],
    problems,
  };
}

async function readCron(project: Project, now: number, problems: Problem[]): Promise<Status["next_cron"]> {
  const { listCronFiles, nextCronJob } = await import("../../sources/cron/files.ts");
  const files = listCronFiles(project, now);
  for (const { problem } of files) if (problem) problems.push(problem);
  const next = nextCronJob(files, now);
  return next ? { name: next.name, at: isoTime(next.at) } : null;
}

function addUpUsage(runs: RunReport[], now: number): RecentUsage | null {
  const counted = runs.filter(({ ai, end }) => ai && (end === undefined || Date.parse(end) > now - DAY));
  if (counted.length === 0) return null;
  // A record is a file, which may hold anything.
  const amountsOf = ({ ai }: RunReport): Usage =>
    Object.fromEntries(Object.entries(ai ?? {}).filter(([, amount]) => typeof amount === "number"));
  return {
    since: counted[0]?.start ?? isoTime(now),
    runs: counted.length,
    sessions: new Set(counted.flatMap(({ ai }) => ai?.sessions ?? [])).size,
    ...sumUsage(counted.map(amountsOf)),
    cost_is_estimate: counted.some(({ ai }) => ai?.cost_is_estimate),
  };
}

interface MigrationFacts {
  total: number;
  processed: number;
  pending: string[];
  edited: string[];
  missing: string[];
  drafts: string[];
  /** Among the latest processed ones. */
  skipped: string[];
  no_receipt: string[];
  /** Where `process` will stop, and how many migrations it can run before that. */
  stop?: { after: number; problem: Problem };
  warnings: Problem[];
}

const NO_MIGRATIONS: MigrationFacts = {
  total: 0,
  processed: 0,
  pending: [],
  edited: [],
  missing: [],
  drafts: [],
  skipped: [],
  no_receipt: [],
  warnings: [],
};

/** This many migrations on either side of the next one are read, so a long queue or history costs no more. */
const LOOK_AHEAD = 200;

function readMigrationFacts(project: Project): MigrationFacts {
  const ledger = readLedger(project);
  const queue = listMigrations(project, ledger);
  const { all, pending, missing } = queue;
  const edited = findEdited(project, ledger, queue);
  const { read, broken } = readEach(project, pending.slice(0, LOOK_AHEAD));
  const oldNameOf = renamedFrom(project, ledger, missing);
  const stops = read.map((migration) => stopBefore(migration, oldNameOf(migration.name))?.problem);
  // A broken file stops the queue before anything runs, wherever it stands.
  const [after, problem] = broken[0] ? [0, broken[0]] : [stops.findIndex(Boolean), stops.find(Boolean)];
  const latest = all.filter(ledger.has).slice(-LOOK_AHEAD);
  return {
    ...{ total: all.length, processed: all.length - pending.length, pending, edited, missing },
    drafts: read.filter(({ draft }) => draft).map(({ name }) => name),
    skipped: latest.filter((name) => readReceipt(project, name)?.outcome === "skipped"),
    no_receipt: findWithoutReceipt(ledger, queue),
    stop: problem && { after, problem },
    warnings: [...ledger.warnings, ...reviewMigrations(project, ledger, queue, read, edited)],
  };
}

export interface DeadLetterReport {
  name: string;
  file: string;
  /** True for a follow-up in `outbox/dead/`, which never ran. */
  refused: boolean;
  /** The run whose log tells more: its own, or a refused follow-up's parent. */
  run?: string;
  reason?: string;
  since: string;
  /** The migration that it is, or that began its chain. */
  migration?: string;
  /** The Backlog.md task that an agent gave up. */
  task?: string;
  /** The cron job that queued it. */
  cron?: string;
  /** Whether later migrations wait until it is retried or skipped. */
  holds_queue: boolean;
}

/** Those that hold the queue come first, then the newest. */
function reportDeadLetters(project: Project, letters: QueuedFile[]): DeadLetterReport[] {
  const reports = letters.map((letter) => {
    const { name, path, id = stemOf(name), origin, refusal } = letter;
    const at = statIfReadable(path)?.mtimeMs ?? Date.now();
    const report = {
      ...{ name, file: shown(project, path), refused: refusal !== undefined, run: refusal ? refusal.parent : id },
      reason: refusal ? refusal.reason : orProblem(() => readRunRecord(runFolder(project, id))?.reason).value,
      since: isoTime(at),
      migration: migrationOf(origin)?.name,
      task: origin.kind === "task" ? origin.task : undefined,
      cron: origin.kind === "cron" ? origin.name : undefined,
      holds_queue: holdOfLetter(project, letter) !== undefined,
    };
    return { at, report };
  });
  reports.sort((a, b) => Number(b.report.holds_queue) - Number(a.report.holds_queue) || b.at - a.at);
  return reports.map(({ report }) => report);
}
