import { existsSync } from "node:fs";
import { DAY } from "../../os/clock.ts";
import { isoTime } from "../../os/time-text.ts";
import { orProblem, type Problem } from "../../os/user-error.ts";
import { sumUsage, type Usage } from "../../project/ai-calls.ts";
import { type DaemonState, readDaemonState } from "../../project/daemon-state.ts";
import { listDeadLetters, listInbox } from "../../project/inbox.ts";
import { listMarkdown, type Project, stemOf } from "../../project/layout.ts";
import { findOverlooked } from "../../project/overlooked.ts";
import type { Pause } from "../../project/pause.ts";
import { progressFile } from "../../project/run-record.ts";
import { type Runners, type RunReport, readRunners, runReporter } from "../../project/run-state.ts";
import { recentRunIds, runFolder } from "../../project/runs.ts";
import type { DeadLetterReport } from "./dead-letters.ts";
import type { AgentReport } from "./status-agents.ts";
import { type MigrationFacts, NO_MIGRATIONS, readMigrationFacts } from "./status-migrations.ts";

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
  /** What could not be read. */
  problems: Problem[];
}

export interface Running {
  id: string;
  pid: number;
  attempt: number;
  command: string;
  routine?: string;
  start: string;
}

export interface Waiting extends Pick<Pause, "kind" | "reason" | "until"> {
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
export async function readStatus(project: Project, now: number, lettersExplained: number): Promise<Status> {
  const problems = findOverlooked(project);
  const tolerate = <T>(read: () => T): T | undefined => {
    const { value, problem } = orProblem(read);
    if (problem) problems.push(problem);
    return value;
  };
  const runners = readRunners(project);
  const report = runReporter(project, runners);
  const inbox = tolerate(() => listInbox(project)) ?? [];
  const letters = tolerate(() => listDeadLetters(project)) ?? [];
  const recent = (tolerate(() => recentRunIds(project, RECENT)) ?? []).map(report);
  const begun = inbox.map(stemOf).filter((id) => existsSync(progressFile(runFolder(project, id))));
  const unfinished = new Set([...runners.flatMap(({ run }) => run?.id ?? []), ...begun]);
  for (const run of recent) if (run.pending) unfinished.add(run.message_id);
  const runs = [...unfinished].map((id) => report(String(id)));
  const running = listRunning(runners, runs);
  const waiting = runs.flatMap(({ message_id: id, pause }): Waiting[] => {
    const pid = running.find((each) => each.id === id)?.pid ?? null;
    return pause ? [{ id, kind: pause.kind, reason: pause.reason, until: pause.until, pid }] : [];
  });
  const deadLetters = letters.length > 0 ? await import("./dead-letters.ts") : undefined;
  const agents = existsSync(`${project.state}/agents`) ? await import("./status-agents.ts") : undefined;
  const cron = tolerate(() => listMarkdown(project.cron))?.length ? await readCron(project, now, problems) : null;
  return {
    migrations: tolerate(() => readMigrationFacts(project)) ?? NO_MIGRATIONS,
    inbox,
    dead: letters.map(({ name }) => name),
    dead_letters: tolerate(() => deadLetters?.reportDeadLetters(project, letters, lettersExplained)) ?? [],
    running: running[0] ?? null,
    all_running: running,
    waiting: waiting[0] ?? null,
    all_waiting: waiting,
    interrupted: runs.filter(({ state }) => state === "interrupted").map((run) => run.message_id),
    daemon: tolerate(() => readDaemonState(project)) ?? null,
    agents: tolerate(() => agents?.reportAgents(project)) ?? [],
    next_cron: cron,
    recent,
    ai: recent.some((run) => run.ai) ? addUpUsage(recentRunIds(project, MOST_ADDED_UP).map(report), now) : null,
    problems,
  };
}

function listRunning(runners: Runners, runs: RunReport[]): Running[] {
  return runners.flatMap(({ live, pid, command, run }) => {
    const { pending, routine } = runs.find(({ message_id }) => message_id === run?.id) ?? {};
    if (!live || !run || !pending) return [];
    return { id: run.id, pid, attempt: run.attempt?.number ?? 1, command, routine, start: run.start };
  });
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
