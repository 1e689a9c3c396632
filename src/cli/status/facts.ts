import { existsSync } from "node:fs";
import { toolsOut } from "../../ai/downtime.ts";
import { otherBranch } from "../../ai/wait.ts";
import { statIfReadable } from "../../os/files.ts";
import { DAY, isoTime } from "../../os/time.ts";
import { describeOnOneLine, orProblem, type Problem } from "../../os/user-error.ts";
import { loadConfig } from "../../project/config/load.ts";
import { listMarkdown, type Project, shown, stemOf } from "../../project/layout.ts";
import { readReceipt } from "../../project/migrations/receipts.ts";
import { isPaused } from "../../project/queue/control.ts";
import { readDaemonState } from "../../project/queue/daemon-state.ts";
import { listFailedHooks } from "../../project/queue/failed-hooks.ts";
import { listInbox } from "../../project/queue/inbox.ts";
import { findOverlooked } from "../../project/queue/overlooked.ts";
import { sumUsage, type Usage } from "../../runs/calls.ts";
import { recentRunIds, recordIfReadable } from "../../runs/folders.ts";
import { listUnfinished, type UnfinishedRun } from "../../runs/journal.ts";
import { migrationOf } from "../../runs/origin.ts";
import { overviewReader, type RunOverview } from "../../runs/overview.ts";
import { listDeadLetters, type QueuedFile } from "../../runs/queue.ts";
import { listFlagged, unseenInReceipts } from "../../runs/unseen-flags.ts";
import { findWithoutReceipt } from "../../sources/migrations/drift.ts";
import {
  holdOfLetter,
  listHolds,
  stopsOutOfOrder,
  surveyMigrations,
  warningsOf,
} from "../../sources/migrations/survey.ts";
import { stashNotice } from "../../workspace/past-runs.ts";
import { listWorktrees } from "../../workspace/worktree-folders.ts";
import { upgradeIfOld } from "../find-project.ts";
import { flagsOfRun, type RunFlag } from "../render/run-text.ts";

/** All that `status` reports, in the shape of its JSON. */
export type Status = Awaited<ReturnType<typeof readStatus>>;
export type RecentUsage = NonNullable<Status["ai"]>;
export type DeadLetterFacts = ReturnType<typeof factsOfDeadLetter>;

export const RECENT = 5;
/** AI use is added up over the last day, but over no more runs than this. */
const MOST_ADDED_UP = 50;

/** Gathers the status. A part that cannot be read is added to `problems`, and the rest is still reported. */
export async function readStatus(project: Project, now: number) {
  const problems = findOverlooked(project);
  const tolerate = <T>(read: () => T): T | undefined => {
    const { value, problem } = orProblem(read);
    if (problem) problems.push(problem);
    return value;
  };
  tolerate(() => upgradeIfOld(project));
  const overviewOf = overviewReader(project);
  const unfinished = tolerate(() => listUnfinished(project)) ?? [];
  const begun = unfinished.map(({ id }) => id);
  const inbox = tolerate(() => listInbox(project, () => begun)) ?? [];
  const deadLetters = await withoutEditedTasks(project, tolerate(() => listDeadLetters(project)) ?? []);
  const letters = tolerate(() => readDeadLetterFacts(project, deadLetters)) ?? [];
  const recent = (tolerate(() => recentRunIds(project, RECENT)) ?? []).map(overviewOf);
  const runs = [...new Set([...begun, ...recent.map((run) => run.message_id)])]
    .map(overviewOf)
    .filter((run) => run.pending);
  const running = unfinished.flatMap(({ id, live, holder: { pid, command }, current, attempts }) => {
    const { routine, start = "" } = runs.find((run) => run.message_id === id) ?? {};
    const attempt = current?.number ?? Math.max(1, attempts.length);
    return live && start ? [{ id, pid, attempt, command, routine, start }] : [];
  });
  const waiting = runs.flatMap(({ message_id: id, pause }) => {
    // With no process waiting, nothing happens at `until`.
    const pid = running.find((each) => each.id === id)?.pid ?? null;
    return pause ? [{ id, kind: pause.kind, reason: pause.reason, until: pause.until, pid }] : [];
  });
  const flagged = (tolerate(() => listFlagged(project)) ?? []).map(overviewOf).filter((run) => !run.pending);
  const { receiptFlags, ...migrations } = tolerate(() => readMigrationFacts(project, deadLetters)) ?? NO_MIGRATIONS;
  const flags: RunFlag[] = [...receiptFlags, ...[...flagged, ...runs].flatMap(flagsOfRun)];
  const stash = stashNotice(project);
  if (stash) flags.push({ kind: "stash", text: describeOnOneLine(stash) });
  const hasAgents = [project.state, project.root].some((folder) => existsSync(`${folder}/agents`));
  const { readTeamFacts } = hasAgents ? await import("./agents.ts") : {};
  const cron = tolerate(() => listMarkdown(project.cron))?.length ? await readCron(project, now, problems) : null;
  const { config } = tolerate(() => loadConfig(project)) ?? {};
  if (config) problems.push(...(tolerate(() => listFailedHooks(project, config)) ?? []));
  const hasTools = config?.ai.fallback?.length || tolerate(() => toolsOut(project, now))?.length;
  const { factsOfTools } = hasTools ? await import("./tools.ts") : {};
  return {
    migrations,
    inbox,
    dead: deadLetters.map(({ name }) => name),
    dead_letters: letters,
    running: running[0] ?? null,
    /** Runs in worktrees, and those of agents with `parallel: true`, run beside the first. */
    all_running: running,
    waiting: waiting[0] ?? null,
    all_waiting: waiting,
    /** Runs that were cut off, and will be taken up again. */
    interrupted: runs.filter(({ state }) => state === "interrupted").map((run) => run.message_id),
    daemon: tolerate(() => readDaemonState(project)) ?? null,
    ...(tolerate(() => readTeamFacts?.(project)) ?? { agents: [], workers: [], untaken_tasks: [] }),
    /** Whether `decree pause` holds every runner. */
    paused: isPaused(project),
    worktrees: tolerate(() => listWorktrees(project)) ?? [],
    tools: tolerate(() => config && factsOfTools?.(project, config, now)) ?? [],
    next_cron: cron,
    recent,
    ai: recent.some((run) => run.ai) ? addUpUsage(recentRunIds(project, MOST_ADDED_UP).map(overviewOf), now) : null,
    /** Why chains cannot go on until a person acts. */
    holds: [...letters.flatMap(({ hold }) => hold ?? []), ...(tolerate(() => heldByBranch(project, unfinished)) ?? [])],
    /** Those that `report` has not yet shown. */
    flags,
    problems,
  };
}

/** A task's dead letter no longer counts once a person has edited, finished or archived the task. */
async function withoutEditedTasks(project: Project, letters: QueuedFile[]): Promise<QueuedFile[]> {
  if (letters.every(({ origin }) => origin.kind !== "task")) return letters;
  const edited = (await import("../targets.ts")).listEditedTasks(project, project.dead);
  return letters.filter((letter) => !edited.some(({ path }) => path === letter.path));
}

function heldByBranch(project: Project, unfinished: UnfinishedRun[]): Problem[] {
  // A task that waits in the checkout cannot go on there on another branch, even once its wait is over.
  const tasks = unfinished.flatMap(({ id, live, wait, worktree, origin, branch }) =>
    origin.kind === "task" && wait && !live && !worktree ? (otherBranch(project.root, branch, id) ?? []) : [],
  );
  return [...listHolds(project, []).map(({ stop }) => stop.problem), ...tasks];
}

async function readCron(project: Project, now: number, problems: Problem[]) {
  const { listCronFiles, nextCronJob } = await import("../../sources/cron/files.ts");
  const files = listCronFiles(project, now);
  for (const { problem } of files) if (problem) problems.push(problem);
  const next = nextCronJob(files, now);
  return next ? { name: next.name, at: isoTime(next.at) } : null;
}

/** Adds up the runs of the last day that used an AI. */
function addUpUsage(runs: RunOverview[], now: number) {
  const counted = runs.filter(({ ai, end }) => ai && (end === undefined || Date.parse(end) > now - DAY));
  if (counted.length === 0) return null;
  // A record is a file, which may hold anything.
  const amountsOf = ({ ai }: RunOverview): Usage =>
    Object.fromEntries(Object.entries(ai ?? {}).filter(([, amount]) => typeof amount === "number"));
  return {
    since: counted[0]?.start ?? isoTime(now),
    runs: counted.length,
    sessions: new Set(counted.flatMap(({ ai }) => ai?.sessions ?? [])).size,
    ...sumUsage(counted.map(amountsOf)),
    cost_is_estimate: counted.some(({ ai }) => ai?.cost_is_estimate),
  };
}

const NO_MIGRATIONS: ReturnType<typeof readMigrationFacts> = {
  total: 0,
  processed: 0,
  pending: [],
  edited: [],
  missing: [],
  drafts: [],
  skipped: [],
  undone: [],
  no_receipt: [],
  stop: undefined,
  unblocked: [],
  warnings: [],
  receiptFlags: [],
};

/** This many migrations on either side of the next one are read, so a long queue or history costs no more. */
const LOOK_AHEAD = 200;

function readMigrationFacts(project: Project, deadLetters: QueuedFile[]) {
  const survey = surveyMigrations(project, LOOK_AHEAD);
  const { ledger, queue, read, broken, renames, edited } = survey;
  const { all, pending, missing } = queue;
  const stops = read.map((migration) => survey.stopOf(migration));
  // A broken file stops the queue before anything runs, wherever it stands.
  const [after, problem] = broken[0] ? [0, broken[0]] : [stops.findIndex(Boolean), stops.find(Boolean)];
  const next = broken[0] ? undefined : read[after];
  const dead = new Set(deadLetters.map(({ origin }) => migrationOf(origin)?.name));
  const isHeld = problem !== undefined || dead.has(pending[0]);
  const passing = isHeld && !broken[0] ? stopsOutOfOrder(survey, (name) => !dead.has(name)) : [];
  const latest = all.filter(ledger.has).slice(-LOOK_AHEAD);
  const receipts = new Map(latest.map((name) => [name, readReceipt(project, name)]));
  return {
    total: all.length,
    processed: all.length - pending.length,
    pending,
    edited,
    missing,
    drafts: read.filter(({ draft }) => draft).map(({ name }) => name),
    skipped: latest.filter((name) => receipts.get(name)?.outcome === "skipped"),
    undone: latest.filter((name) => receipts.get(name)?.outcome === "undone"),
    no_receipt: findWithoutReceipt(ledger, queue),
    /** Where `process` will stop, and how many migrations it can run before that. */
    stop: problem && { after, problem, draft: next?.draft === true && !renames.has(next.name) },
    /** Those behind a dead migration or a stop that `process --keep-going` can run. */
    unblocked: [...passing].flatMap(([name, stop]) =>
      stop || (!dead.has(pending[0]) && pending.indexOf(name) < after) ? [] : name,
    ),
    warnings: warningsOf(survey),
    receiptFlags: unseenInReceipts(project, [...receipts]),
  };
}

/** First those that hold the queue, then the newest. */
function readDeadLetterFacts(project: Project, deadLetters: QueuedFile[]): DeadLetterFacts[] {
  return deadLetters
    .map((letter) => ({ letter, at: statIfReadable(letter.path)?.mtimeMs ?? Date.now() }))
    .sort((a, b) => b.at - a.at)
    .map(({ letter, at }) => factsOfDeadLetter(project, letter, at))
    .sort((a, b) => Number(b.holds_queue) - Number(a.holds_queue));
}

function factsOfDeadLetter(project: Project, deadLetter: QueuedFile, since: number) {
  const { name, path, id = stemOf(name), origin, refusal } = deadLetter;
  const record = refusal ? undefined : recordIfReadable(project, id);
  const hold = holdOfLetter(project, deadLetter)?.stop.problem;
  return {
    name,
    file: shown(project, path),
    /** True for a follow-up in `outbox/dead/`, which never ran. */
    refused: refusal !== undefined,
    /** The run whose log tells more: its own, or a refused follow-up's parent. */
    run: refusal ? refusal.parent : id,
    reason: (refusal ?? record)?.reason,
    blocked: record?.blocked === true,
    since: isoTime(since),
    /** The migration that it is, or that began its chain. */
    migration: migrationOf(origin)?.name,
    task: origin.kind === "task" ? origin.task : undefined,
    cron: origin.kind === "cron" ? origin.name : undefined,
    /** Whether later migrations wait until it is retried or skipped. */
    holds_queue: hold !== undefined,
    hold,
  };
}
