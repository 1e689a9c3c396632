import { abortOnSignals } from "../../os/signals.ts";
import { printable, shellWord, someOf } from "../../os/text.ts";
import { systemClock } from "../../os/time.ts";
import { UserError } from "../../os/user-error.ts";
import { loadConfig } from "../../project/config/load.ts";
import { type Project, stemOf, withQueueLock } from "../../project/layout.ts";
import { matchMigrations } from "../../project/migrations/migrations.ts";
import { wakeRunners } from "../../project/queue/control.ts";
import { sameTask } from "../../project/queue/inbox.ts";
import { unlockCheckout } from "../../runner/checkout-lock.ts";
import { dropChain } from "../../runner/control.ts";
import { isInsideRun } from "../../runner/environment.ts";
import { recoverRun, takeCheckout } from "../../runner/recover.ts";
import { createRunner, type Runner, stopIfSignalled } from "../../runner/runner.ts";
import { runFolder } from "../../runs/folders.ts";
import { joinJournal, journalFile, listUnfinished, readUnfinished, type UnfinishedRun } from "../../runs/journal.ts";
import { migrationOf, type Origin } from "../../runs/origin.ts";
import { listQueued } from "../../runs/queue.ts";
import { readRunRecord } from "../../runs/record.ts";
import { isCancelled } from "../../runs/state.ts";
import { projectToWorkIn } from "../find-project.ts";
import type { Invocation } from "../table.ts";
import { printProblem } from "../terminal.ts";

/** A run that has begun, or a message in the inbox. One that has not begun is known by its file's name. */
type Target = { id: string; chain?: string; origin: Origin; file: string; run?: UnfinishedRun };

export async function run({ args: [word = ""], print }: Invocation): Promise<void> {
  const project = projectToWorkIn();
  if (isInsideRun(project)) throw new UserError({ cause: "a run cannot cancel work", next: "Use another terminal." });
  const emit: Runner["emit"] = (event) => {
    if (event.type === "warning") printProblem("warning", event.problem);
    if (event.type === "wait_started") console.error("%s", printable(`Waiting: ${event.reason}.`));
  };
  const { signal } = abortOnSignals();
  const options = { project, config: loadConfig(project).config, clock: systemClock, emit, signal, command: "cancel" };
  const { id, origin } = await cancelChain(createRunner(options), word);
  const migration = migrationOf(origin)?.name;
  const again = `\`decree retry ${shellWord(origin.kind === "task" ? origin.task : id)}\` queues it again.`;
  print({ cancelled: id, migration }, printable(`Cancelled ${id}. ${migration ? `${migration} is pending.` : again}`));
}

function listTargets(project: Project): Target[] {
  const begun = listUnfinished(project).map((run): Target => ({ ...run, file: run.holder.inboxName, run }));
  const queued = listQueued(project, project.inbox, (name) => !begun.some(({ file }) => file === name));
  return [...begun, ...queued.map(({ name, chain, origin }) => ({ id: stemOf(name), chain, origin, file: name }))];
}

/** A whole name wins over the start of one. */
function findTarget(targets: Target[], word: string): Target {
  const stem = stemOf(word.split("/").at(-1) ?? "");
  const migrations = matchMigrations(
    [...new Set(targets.flatMap(({ origin }) => migrationOf(origin)?.name ?? []))],
    word,
  );
  const tests: ((target: Target) => boolean)[] = [
    ({ id, chain }) => id === stem || chain === stem,
    ({ origin }) => migrations.includes(migrationOf(origin)?.name ?? ""),
    ({ origin }) => origin.kind === "task" && sameTask(origin.task, word),
    ({ origin }) => origin.kind === "cron" && origin.name === stem.replace(/^cron:/, ""),
    ({ id }) => stem !== "" && (id.startsWith(stem) || id.endsWith(`-${stem}-0`)),
  ];
  const found = tests.map((test) => targets.filter(test)).find(({ length }) => length > 0) ?? [];
  const chains = [...new Set(found.map(({ id, chain }) => chain ?? id))];
  if (found[0] && chains.length === 1) return found[0];
  if (found[0]) throw new UserError({ cause: `'${word}' matches ${someOf(chains)}`, next: "Name one in full." });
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
      using journal = joinJournal(journalFile(project, begun.id));
      journal?.append({ type: "cancelled" });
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
