import { existsSync } from "node:fs";
import { currentBranch } from "../../os/git.ts";
import { printable, shellWord } from "../../os/text.ts";
import { EXIT, UserError } from "../../os/user-error.ts";
import { moveFile, moveInto, writeAtomic } from "../../os/writes.ts";
import { type Project, stemOf, withQueueLock } from "../../project/layout.ts";
import { formatMessage, withFields } from "../../project/messages/message.ts";
import { hasReceipt, readLedger, removeFromLedger } from "../../project/migrations/ledger.ts";
import { listMigrations } from "../../project/migrations/migrations.ts";
import { readDaemonState } from "../../project/queue/daemon-state.ts";
import { BRANCH, followUpName } from "../../project/queue/inbox.ts";
import { joinJournal, journalFile, listUnfinished } from "../../runs/journal.ts";
import { migrationOf } from "../../runs/origin.ts";
import { listDeadLetters, listQueued, type QueuedFile, readQueued } from "../../runs/queue.ts";
import { isAgentRunning } from "../../sources/backlog/claims.ts";
import { findRenames } from "../../sources/migrations/drift.ts";
import { holdOfLetter } from "../../sources/migrations/holds.ts";
import { projectToWorkIn } from "../find-project.ts";
import type { Invocation } from "../table.ts";
import { findTargets, listEditedTasks, ofMigrations, refuseIfRunning, type Target } from "../targets.ts";
import { printJson } from "../terminal.ts";

export function run({ args, json }: Invocation): number {
  const project = projectToWorkIn();
  const finished = args.length > 0 ? [] : listEditedTasks(project, project.dead).filter((task) => task.finished);
  const result = retry(project, args, new Set(finished.map(({ path }) => path)));
  if (json) {
    printJson(result);
    return EXIT.ok;
  }
  const lines = [
    ...finished.map(({ task }) => `${task} has been finished meanwhile, so it is not queued.`),
    ...result.queued.map((name) => `Queued ${name} again.`),
    ...result.pending.map((name) => `${name} is pending.`),
    ...result.woken.map((id) => `${id} no longer waits.`),
  ];
  console.log(
    lines.length === 0 ? "No dead letters." : printable([...lines, ...nextSteps(project, result)].join("\n")),
  );
  return EXIT.ok;
}

/** Who takes the work up: a runner that is there already, or the command to run. */
function nextSteps(project: Project, { queued, pending, woken }: Retried): string[] {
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

interface Retried {
  /** Dead letters that are back in the inbox. */
  queued: string[];
  /** Migrations that the next `process` will run. */
  pending: string[];
  /** Runs that were cut off, and now go on at once, with the present settings and on the present branch. */
  woken: string[];
}

/**
 * With no words, every dead letter is queued, but no skipped task. The letters whose paths are `obsolete` are left out.
 * Nothing changes unless every word is understood.
 */
export function retry(project: Project, words: string[], obsolete: Set<string>): Retried {
  return withQueueLock(project, () => {
    const ledger = readLedger(project);
    const queue = listMigrations(project, ledger);
    const letters = listDeadLetters(project).filter(({ path }) => !obsolete.has(path));
    const unfinished = listUnfinished(project);
    const waiting = listQueued(project, project.inbox, (name) => /^D\d/.test(name));
    const isNamed = ({ id, chain }: { id?: string; chain?: string }): boolean =>
      words.some((word) => word === id || word === chain);
    const begun = [...unfinished, ...waiting.filter(({ branch }) => branch)];
    const others = words.filter(
      (word) =>
        letters.some(({ chain }) => chain === word) || !begun.some(({ id, chain }) => word === id || word === chain),
    );
    const targets: Target[] =
      words.length === 0
        ? [{ letters }]
        : findTargets(others, queue, [...letters, ...listQueued(project, project.skipped)]);
    const named = new Set(targets.flatMap((target) => target.migration ?? []));
    // A migration whose chain died is taken up at that step, not from the start.
    const steps = ofMigrations(letters, named, "follow-up").filter((letter) => holdOfLetter(project, letter));
    const pending = new Set([...named].filter((name) => ofMigrations(steps, [name]).length === 0));
    for (const name of pending) if (queue.missing.includes(name)) throw fileIsGone(name);
    const own = ofMigrations(
      letters,
      [...pending].filter((name) => !ledger.has(name)),
      "migration",
    );
    const toQueue = new Set([...targets.flatMap((target) => target.letters ?? []), ...steps, ...own]);
    // A migration that has begun again keeps its letter until it succeeds. Queued as well, it could run twice.
    for (const letter of toQueue) {
      const name = letter.origin.kind === "migration" ? letter.origin.name : undefined;
      if (!name || ledger.has(name) || ofMigrations([...unfinished, ...waiting], [name]).length === 0) continue;
      toQueue.delete(letter);
      pending.add(name);
    }
    const woken = [
      ...new Set([
        ...unfinished.filter(isNamed),
        ...ofMigrations(unfinished, words.length > 0 ? [...named, ...pending] : []),
      ]),
    ];
    refuseIfRunning(woken);

    const renamed = findRenames(
      project,
      ledger,
      queue,
      [...pending].filter((name) => !ledger.has(name)),
    );
    removeFromLedger(project, [
      ...[...pending].filter((name) => ledger.has(name) || hasReceipt(ledger, name)),
      ...renamed.values(),
    ]);
    const branch = currentBranch(project.root);
    for (const { id } of woken) {
      using journal = joinJournal(journalFile(project, id));
      journal?.append({ type: "woken" }, { type: "bound", branch });
    }
    const moved = [...waiting.filter(isNamed), ...ofMigrations([...waiting, ...steps], named)];
    for (const { path, message } of moved.filter((file) => file.message.fields.has(BRANCH) && file.branch !== branch)) {
      writeAtomic(path, formatMessage(withFields(message, { [BRANCH]: branch })));
    }
    const queued = [...toQueue].map((letter) => stemOf(queueAgain(project, letter)));
    return { queued, pending: [...pending], woken: woken.map(({ id }) => id) };
  });
}

/** A refused step of a migration goes back into its chain, where its depth counts from 0 again. */
function queueAgain(project: Project, letter: QueuedFile): string {
  const { name, path, chain = "", refusal } = letter;
  if (!refusal?.parent || !holdOfLetter(project, letter)) return moveInto(path, project.inbox, name);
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
