import { abortOnSignals, exitCodeOfSignal } from "../../os/signals.ts";
import { count, printable, shellWord, someOf } from "../../os/text.ts";
import { systemClock } from "../../os/time.ts";
import { EXIT, UserError } from "../../os/user-error.ts";
import { loadConfig } from "../../project/config/load.ts";
import type { Project } from "../../project/layout.ts";
import { unlockCheckout } from "../../runner/checkout-lock.ts";
import { type Emit, Stopped } from "../../runner/events.ts";
import { Paused } from "../../runner/pause.ts";
import { createRunner } from "../../runner/runner.ts";
import { listUnfinished } from "../../runs/journal.ts";
import { doneThatNeed } from "../../sources/migrations/needs.ts";
import { type Undone, undoMigration } from "../../sources/migrations/undo.ts";
import { projectToWorkIn } from "../find-project.ts";
import { plainRenderer } from "../render/events.ts";
import { openStreams } from "../render/streams.ts";
import type { Invocation } from "../table.ts";
import { readQueues, targetFinder } from "../targets.ts";
import { printProblem } from "../terminal.ts";

export async function run({ args, has, json, print }: Invocation): Promise<void> {
  const project = projectToWorkIn();
  const name = migrationNamed(project, args[0] ?? "");
  const { signal } = abortOnSignals();
  const streams = openStreams(signal);
  const render = plainRenderer(json ? streams.err : streams.out, streams.err, false);
  const emit: Emit = (event) =>
    ["attempt_started", "migration_recorded"].includes(event.type) ? undefined : render(event);
  // It calls no AI, so the night's budget does not hold it back.
  const config = { ...loadConfig(project).config, budget: {} };
  const runner = createRunner({ project, config, clock: systemClock, emit, signal, command: "undo" });
  const dependants = doneThatNeed(project, name);
  const dryRun = has("dry-run");
  try {
    const undone = await undoMigration(runner, name, dryRun).finally(streams.flush);
    const cause = `finished work that needs ${name} stays: ${someOf(dependants)}`;
    if (dependants.length > 0) printProblem("warning", { cause, next: "See that it still works, or undo it too." });
    print({ migration: name, dry_run: dryRun, ...undone }, printable(resultText(name, dryRun, undone)));
  } catch (error) {
    if (!(error instanceof Stopped)) throw error;
    const exitCode = signal.aborted ? exitCodeOfSignal(signal) : EXIT.stoppedEarly;
    const { cause, next } = error instanceof Paused ? error.obstacle : error.stop.problem;
    // An undo leaves a journal only once its landing has begun.
    if (listUnfinished(project).some(({ holder }) => holder.pid === process.pid)) {
      const next = `Run \`decree undo ${shellWord(name)}\` again to finish it.`;
      throw new UserError({ cause: `the undo of ${name} was cut off as it landed: ${cause}`, next }, exitCode);
    }
    throw new UserError({ cause: `${name} was not undone: ${cause}`, next }, exitCode);
  } finally {
    unlockCheckout(runner);
  }
}

function migrationNamed(project: Project, word: string): string {
  const { all, missing } = readQueues(project).migrations;
  const name = targetFinder([], all, missing)(word);
  if (typeof name === "string") return name;
  const next = "See `decree status`. For a task or another message, use `git revert` on its commit.";
  throw new UserError({ cause: `no migration matches '${word}', and only a migration can be undone`, next });
}

function resultText(name: string, dryRun: boolean, { reverted = [], files = [] }: Partial<Undone> = {}): string {
  const commits = reverted.map((commit) => commit.slice(0, 7)).join(", ");
  const what = commits && ` (${commits}), in ${count(files.length, "file")}${files[0] ? `: ${someOf(files, 10)}` : ""}`;
  if (dryRun) return `Would undo ${name}${what}.\nNothing is in the way of the revert, and nothing was changed.`;
  return `Undid ${name}${what}.\nIt stays in the ledger as undone; \`decree retry ${shellWord(name)}\` runs it again.`;
}
