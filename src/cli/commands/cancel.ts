import { abortOnSignals } from "../../os/signals.ts";
import { printable, shellWord, someOf } from "../../os/text.ts";
import { systemClock } from "../../os/time.ts";
import { UserError } from "../../os/user-error.ts";
import { loadConfig } from "../../project/config/load.ts";
import { type Project, stemOf, withQueueLock } from "../../project/layout.ts";
import { wakeRunners } from "../../project/queue/control.ts";
import { unlockCheckout } from "../../runner/checkout-lock.ts";
import { dropChain } from "../../runner/control.ts";
import { isInsideRun } from "../../runner/environment.ts";
import { recoverRun, takeCheckout } from "../../runner/recover.ts";
import { createRunner, type Runner, stopIfSignalled } from "../../runner/runner.ts";
import { runFolder } from "../../runs/folders.ts";
import { listUnfinished, readUnfinished, type UnfinishedRun } from "../../runs/journal.ts";
import { migrationOf } from "../../runs/origin.ts";
import { listQueued } from "../../runs/queue.ts";
import { readRunRecord } from "../../runs/record.ts";
import { isCancelled } from "../../runs/state.ts";
import { projectToWorkIn } from "../find-project.ts";
import type { Invocation } from "../table.ts";
import { chainsOf, type NamedFile, ofMigrations, onlyMatch, targetFinder, tellRun } from "../targets.ts";
import { printProblem } from "../terminal.ts";

/** A run that has begun, or a message in the inbox. One that has not begun is known by its file's name. */
type Target = NamedFile & { id: string; file: string; run?: UnfinishedRun };

export async function run({ args: [word = ""], print }: Invocation): Promise<void> {
  const project = projectToWorkIn();
  if (isInsideRun(project)) throw new UserError({ cause: "a run cannot cancel work", next: "Use another terminal." });
  const { id, origin } = await cancelChain(openRunner(project), word);
  const migration = migrationOf(origin)?.name;
  const again = `\`decree retry ${shellWord(origin.kind === "task" ? origin.task : id)}\` queues it again.`;
  print({ cancelled: id, migration }, printable(`Cancelled ${id}. ${migration ? `${migration} is pending.` : again}`));
}

/** Records these runs, which have been told that they are cancelled and have no runner. */
export async function endCancelledRuns(project: Project, ids: string[]): Promise<void> {
  const runner = openRunner(project);
  for (const run of listUnfinished(project)) if (ids.includes(run.id)) await endUnattended(runner, run);
}

function openRunner(project: Project): Runner {
  const emit: Runner["emit"] = (event) => {
    if (event.type === "warning") printProblem("warning", event.problem);
    if (event.type === "wait_started") console.error("%s", printable(`Waiting: ${event.reason}.`));
  };
  const { signal } = abortOnSignals();
  return createRunner({
    project,
    config: loadConfig(project).config,
    clock: systemClock,
    emit,
    signal,
    command: "cancel",
  });
}

function listTargets(project: Project): Target[] {
  const begun = listUnfinished(project).map(
    (run): Target => ({ ...run, name: `${run.id}.md`, file: run.holder.inboxName, run }),
  );
  const queued = listQueued(project, project.inbox, (name) => !begun.some(({ file }) => file === name));
  return [
    ...begun,
    ...queued.map(({ name, chain, origin }) => ({ id: stemOf(name), name, chain, origin, file: name })),
  ];
}

function findTarget(targets: Target[], word: string): Target {
  const migrations = new Set(targets.flatMap(({ origin }) => migrationOf(origin)?.name ?? []));
  const named = targetFinder(targets, [...migrations])(word) ?? [];
  const found = typeof named === "string" ? ofMigrations(targets, [named]) : named;
  if (found[0] && onlyMatch(word, chainsOf(found))) return found[0];
  const ids = targets.map(({ id }) => id);
  const next =
    ids.length > 0 ? `These can be cancelled: ${someOf(ids)}` : "Run `decree status` to see how things stand.";
  throw new UserError({ cause: `no running, waiting or queued run matches '${word}'`, next });
}

/** Resolves to what it ended. The chain may move on meanwhile, so this goes on until none of it is left. */
async function cancelChain(runner: Runner, word: string): Promise<Target> {
  const { project } = runner;
  const asked = new Set<string>();
  let dropped: string | undefined;
  let target!: Target;
  for (; ; await systemClock.sleep(20, runner.signal)) {
    stopIfSignalled(runner);
    const run = withQueueLock(project, () => {
      const all = listTargets(project);
      target ??= findTarget(all, word);
      const steps = all.filter(({ chain, file }) => file === target.file || (chain && chain === target.chain));
      const begun = steps.find((step) => step.run)?.run;
      const files = steps.map(({ file }) => file);
      if (!begun && steps[0]) dropChain(project, target.origin, files, target.chain);
      if (!begun) dropped = steps[0]?.id;
      if (!begun || asked.has(begun.id)) return begun;
      tellRun(project, begun.id, { type: "cancelled" });
      asked.add(begun.id);
      wakeRunners(project);
      return begun;
    });
    if (!run) break;
    if (!run.live && !(await endUnattended(runner, run))) break;
  }
  const outcomeOf = (id: string): string | undefined => readRunRecord(runFolder(project, id))?.outcome;
  const id = [...asked].find((each) => outcomeOf(each) === "cancelled") ?? dropped;
  if (id) return { ...target, id };
  const cause = `too late: ${target.id} ${outcomeOf(target.id) ? "has ended" : "has gone on"} before it could be cancelled`;
  throw new UserError({ cause, next: "Run `decree status` to see how it stands." });
}

/** Does what its runner would have done. Returns false if the run is past cancelling. */
async function endUnattended(runner: Runner, { id, taken, worktree, snapshots }: UnfinishedRun): Promise<boolean> {
  // Only a crash, or work in the checkout, needs the other runners kept out.
  if (taken || (!worktree && snapshots?.changes)) await takeCheckout(runner);
  await recoverRun(runner, id, (run) => isCancelled(run) && (runner.lock.held !== undefined || !run.taken));
  unlockCheckout(runner);
  const left = readUnfinished(runner.project, id);
  return !left || left.live || (left.taken && !taken);
}
