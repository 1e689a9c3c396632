import { existsSync } from "node:fs";
import { forgetDowntimes } from "../../ai/downtime.ts";
import { moveFile, moveInto, writeAtomic } from "../../os/files.ts";
import { currentBranch } from "../../os/git.ts";
import { printable, shellWord } from "../../os/text.ts";
import { UserError, usageError } from "../../os/user-error.ts";
import { type Project, stemOf, withQueueLock } from "../../project/layout.ts";
import { formatMessage, withFields } from "../../project/messages/message.ts";
import { hasReceipt, removeFromLedger } from "../../project/migrations/ledger.ts";
import { matchMigrations } from "../../project/migrations/migrations.ts";
import { readDaemonState } from "../../project/queue/daemon-state.ts";
import { BRANCH, followUpName, sameTask } from "../../project/queue/inbox.ts";
import { keepReceipt } from "../../runs/feedback.ts";
import { listUnfinished, readUnfinished, type UnfinishedRun } from "../../runs/journal.ts";
import { nameIn } from "../../runs/lookup.ts";
import { migrationOf } from "../../runs/origin.ts";
import { type QueuedFile, readQueued } from "../../runs/queue.ts";
import { isAgentRunning } from "../../sources/backlog/roster.ts";
import { findRenames } from "../../sources/migrations/drift.ts";
import { holdOfLetter } from "../../sources/migrations/survey.ts";
import { projectToWorkIn } from "../find-project.ts";
import { leaveNote } from "../retry-note.ts";
import type { Invocation } from "../table.ts";
import {
  findTargets,
  listEditedTasks,
  ofMigrations,
  type Queues,
  readQueues,
  refuseDuringUndo,
  refuseIfRunning,
  targetFinder,
  tellRun,
} from "../targets.ts";

export async function run({ args: words, print, values }: Invocation): Promise<void> {
  const project = projectToWorkIn();
  const args = withQueueLock(project, () => withIds(readQueues(project), words));
  const note = values("message").join("\n\n").replace(/\r\n?/g, "\n").trim();
  if (values("message").length > 0 && !(note && args[0]))
    throw usageError("-m needs a name and a note", 'Give both, as in `decree retry 03 -m "Keep the old flag"`.');
  const tried = note ? [] : withQueueLock(project, () => endLiveWaits(project, args));
  if (tried.length > 0) {
    const text = tried.map((id) => `${id} stops waiting, and tries its AI again.`).join("\n");
    return print({ queued: [], pending: [], woken: tried, moved: [] }, printable(text));
  }
  if (note) {
    const { toQueue, files, ...rest } = withQueueLock(project, () => resolve(readQueues(project), args));
    await leaveNote(project, note, { ...rest, files: [...new Set([...toQueue, ...files])] });
  }
  const finished = args.length > 0 ? [] : listEditedTasks(project, project.dead).filter((task) => task.finished);
  const result = withQueueLock(project, () => {
    const queues = readQueues(project);
    const deadLetters = queues.deadLetters.filter(({ path }) => !finished.some((task) => task.path === path));
    return retry({ ...queues, deadLetters }, args);
  });
  const lines = [
    ...finished.map(({ task }) => `${task} has been finished meanwhile, so it is not queued.`),
    ...result.queued.map((name) => `Queued ${name} again.`),
    ...result.pending.map((name) => `${name} is pending.`),
    ...result.woken.map((id) => `${id} ${howItGoesOn(project, id)}.`),
    ...(note ? ["Its next run gets your note."] : []),
    ...result.moved.map((chain) => `The chain ${chain} now belongs on this branch.`),
  ];
  const text = printable([...lines, ...nextSteps(project, result)].join("\n"));
  print(result, text || "No dead letters.");
}

/** If each word names a run whose runner is waiting for its AI, ends those waits, as after buying more usage. */
function endLiveWaits(project: Project, words: string[]): string[] {
  const waiting = listUnfinished(project).filter(
    ({ live, wait }) => live && ["limit", "outage"].includes(wait?.kind ?? ""),
  );
  const migrations = waiting.flatMap(({ origin }) => migrationOf(origin)?.name ?? []);
  const found = words.map((word) => [
    ...namedBy([word], waiting),
    ...ofMigrations(waiting, matchMigrations(migrations, word)),
  ]);
  if (found.length === 0 || found.some(({ length }) => length === 0)) return [];
  const ids = [...new Set(found.flat().map(({ id }) => id))];
  forgetDowntimes(project);
  for (const id of ids) tellRun(project, id, { type: "wait_due" });
  return ids;
}

function howItGoesOn(project: Project, id: string): string {
  if (readUnfinished(project, id)?.worktree?.checked)
    return "has passed, and lands on this branch once its way is clear";
  return "goes on at once, with the present settings";
}

/** Says who will take the work up: a runner that is there already, or else the command to run. */
function nextSteps(project: Project, { queued, pending, woken }: ReturnType<typeof retry>): string[] {
  const toProcess = "Run `decree process` to go on.";
  const hasDaemon = readDaemonState(project) !== undefined;
  const stepFor = (id: string): string => {
    const origin = readQueued(project, project.inbox, `${id}.md`)?.origin;
    const agent = origin?.kind === "task" && origin.agent;
    if (agent && isAgentRunning(project, agent)) return `The agent ${agent} is running, and will take it up.`;
    if (agent) return `Run \`decree agent ${shellWord(agent)}\` to go on.`;
    // The daemon leaves migrations and their chains alone.
    return hasDaemon && origin && !migrationOf(origin) ? "The daemon is running, and will take it up." : toProcess;
  };
  return [...new Set([...pending.map(() => toProcess), ...[...queued, ...woken].map(stepFor)])];
}

/** What the words stand for: with none, every dead letter but no skipped task. Throws unless each is understood. */
function resolve(queues: Queues, words: string[]) {
  const { unfinished, waiting } = queues;
  const { named, chosen } = findRetryTargets(queues, words);
  const { pending, followUps, toQueue } = planRetry(queues, named, chosen);
  const namedMigrations = words.length > 0 ? [...named, ...pending] : [];
  const woken = [...new Set([...namedBy(words, unfinished), ...ofMigrations(unfinished, namedMigrations)])];
  refuseIfRunning(woken);
  if (pending.length > 0) refuseDuringUndo(queues);
  const files = [...namedBy(words, waiting), ...ofMigrations([...waiting, ...followUps], named)];
  return { pending, toQueue, woken, files };
}

function retry(queues: Queues, words: string[]) {
  const { project } = queues;
  const { pending, toQueue, woken, files } = resolve(queues, words);
  markPending(queues, pending);
  if (woken.length > 0) forgetDowntimes(project);
  const moved = resumeOnPresentBranch(project, woken, files);
  return {
    /** Dead letters that are back in the inbox. */
    queued: toQueue.map((deadLetter) => stemOf(queueAgain(project, deadLetter))),
    /** Migrations that the next `process` will run. */
    pending,
    /** Runs that were cut off, and now go on at once, with the present settings and on the present branch. */
    woken: woken.map(({ id }) => id),
    /** Chains that began on another git branch. */
    moved,
  };
}

/** The runs or queued files that the words name in full. */
function namedBy<T extends UnfinishedRun | QueuedFile>(words: string[], items: T[]): T[] {
  return items.filter(({ id, chain, origin }) =>
    words.some((word) => word === id || word === chain || (origin.kind === "task" && sameTask(origin.task, word))),
  );
}

/** Gives ids for the short names of messages that have begun. A dead letter or a migration of that name comes first. */
function withIds({ unfinished, waiting, deadLetters, migrations }: Queues, words: string[]): string[] {
  const begun = [...unfinished, ...waiting.filter(({ branch }) => branch)];
  return words.flatMap((word) => {
    const ids = begun.flatMap(({ id, origin }) => (id && origin.kind === "message" && nameIn(id) === word ? id : []));
    return ids.length === 0 || targetFinder(deadLetters, migrations.all)(word) ? word : ids;
  });
}

/** Resolves the words, except those that only name a run or a chain that has begun and has no dead letter. */
function findRetryTargets(queues: Queues, words: string[]): ReturnType<typeof findTargets> {
  if (words.length === 0) return { named: new Set(), chosen: queues.deadLetters };
  const begun = [...queues.unfinished, ...queues.waiting.filter(({ branch }) => branch)];
  const isDeadChain = (word: string): boolean => queues.deadLetters.some(({ chain }) => chain === word);
  const others = words.filter((word) => isDeadChain(word) || namedBy([word], begun).length === 0);
  return findTargets(queues, others);
}

/** Decides which migrations become pending and which dead letters are queued. It changes nothing. */
function planRetry(queues: Queues, named: Set<string>, chosen: QueuedFile[]) {
  const { project, ledger, migrations, deadLetters, unfinished, waiting } = queues;
  // A migration whose follow-up died goes on from that follow-up, not from the start.
  const followUps = ofMigrations(deadLetters, named, "follow-up").filter((file) => holdOfLetter(project, file));
  const restarted = [...named].filter((name) => ofMigrations(followUps, [name]).length === 0);
  for (const name of restarted) if (migrations.missing.includes(name)) throw fileIsGone(name);
  const unrecorded = restarted.filter((name) => !ledger.has(name));
  const toQueue = new Set([...chosen, ...followUps, ...ofMigrations(deadLetters, unrecorded, "migration")]);
  const pending = new Set(restarted);
  // A migration that has begun again keeps its dead letter until it succeeds. Queued as well, it could run twice.
  for (const deadLetter of toQueue) {
    const name = deadLetter.origin.kind === "migration" ? deadLetter.origin.name : undefined;
    if (!name || ledger.has(name) || ofMigrations([...unfinished, ...waiting], [name]).length === 0) continue;
    toQueue.delete(deadLetter);
    pending.add(name);
  }
  return { pending: [...pending], followUps, toQueue: [...toQueue] };
}

/** Takes migrations out of the ledger. A renamed one is there under its old name. */
function markPending({ project, ledger, migrations }: Queues, names: string[]): void {
  const unrecorded = names.filter((name) => !ledger.has(name));
  const oldNames = findRenames(project, ledger, migrations, unrecorded).values();
  for (const name of names.filter(ledger.has)) keepReceipt(project, name);
  removeFromLedger(project, [...names.filter((name) => ledger.has(name) || hasReceipt(ledger, name)), ...oldNames]);
}

/** Ends the runs' waits, and ties them and the queued files to the present branch. Returns the chains that moved. */
function resumeOnPresentBranch(project: Project, runs: UnfinishedRun[], files: QueuedFile[]): string[] {
  const branch = currentBranch(project.root);
  for (const { id } of runs) tellRun(project, id, { type: "woken" }, { type: "bound", branch });
  const isElsewhere = (each: { branch?: string }): boolean => (each.branch ?? branch) !== branch;
  for (const { path, message } of files.filter((file) => file.message.fields.has(BRANCH) && file.branch !== branch)) {
    writeAtomic(path, formatMessage(withFields(message, { [BRANCH]: branch })));
  }
  return [...new Set([...runs, ...files].filter(isElsewhere).flatMap(({ chain }) => chain ?? []))];
}

/** Moves a dead letter to the inbox. A migration's refused follow-up rejoins its chain, with its depth back at 0. */
function queueAgain(project: Project, deadLetter: QueuedFile): string {
  const { name, path, chain = "", refusal } = deadLetter;
  if (!refusal?.parent || !holdOfLetter(project, deadLetter)) return moveInto(path, project.inbox, name);
  for (let index = 0; ; index++) {
    const free = followUpName(chain, Number(refusal.parent.slice(chain.length + 1)), index);
    if (existsSync(`${project.inbox}/${free}`)) continue;
    moveFile(path, `${project.inbox}/${free}`);
    return free;
  }
}

function fileIsGone(migration: string): UserError {
  const next = "Restore the file. If it was renamed, retry it by its new name.";
  return new UserError({ cause: `${migration} cannot run again: its file is gone`, next });
}
