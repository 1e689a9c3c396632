import { existsSync } from "node:fs";
import { fingerprint, removeFile } from "../../os/files.ts";
import { shellWord, someOf } from "../../os/text.ts";
import { sleepUntil } from "../../os/time.ts";
import { orProblem, UserError } from "../../os/user-error.ts";
import { listMarkdown, type Project, stemOf, withQueueLock } from "../../project/layout.ts";
import { fieldText } from "../../project/messages/message.ts";
import {
  addToLedger,
  type Ledger,
  readLedger,
  removeConflictMarkers,
  removeFromLedger,
} from "../../project/migrations/ledger.ts";
import { listMigrations, type Migration, readMigration, sumOfFile } from "../../project/migrations/migrations.ts";
import { readReceipt } from "../../project/migrations/receipts.ts";
import { type Stop, Stopped } from "../../runner/events.ts";
import { jobOfFile } from "../../runner/follow-ups.ts";
import type { Job, Run, Source } from "../../runner/job.ts";
import type { Runner } from "../../runner/runner.ts";
import { plainReceipt, unlandedWork } from "../../runs/chain.ts";
import { wasRetried } from "../../runs/feedback.ts";
import { listUnfinished, readUnfinished } from "../../runs/journal.ts";
import { migrationOf } from "../../runs/origin.ts";
import { listQueued, type QueuedFile } from "../../runs/queue.ts";
import { isCopyOf } from "../../runs/rust-decree.ts";
import { stashedSince, wentIntoStash } from "../../workspace/past-runs.ts";
import { inboxReader } from "../inbox.ts";
import { predatesReceipts, renamedFrom } from "./drift.ts";
import { flagOfLeftovers, type Selection, unmetNeed } from "./needs.ts";
import { type Hold, listHolds, stopAtConflict, stopBefore, surveyMigrations, warningsOf } from "./survey.ts";

/** The pending migrations, listed again only when the folder or the ledger has changed. */
interface Pending {
  ledger: Ledger;
  folder: string;
  /** With the next at the end. */
  names: string[];
  oldNameOf: ReturnType<typeof renamedFrom>;
}

const POLL_MS = 200;

/** The source of `process`: unfinished chains, then the inbox, then the next migration. */
export function migrationSource(runner: Runner, { only, keepGoing }: Selection = {}): Source {
  const { project } = runner;
  let pending: Pending | undefined;
  /** The pending migrations as they were first read, so that one which is unchanged is parsed once. */
  const parsed = new Map<string, Migration>();
  let holds = { lockTimes: -1, list: [] as Hold[] };
  let last: string | undefined;
  /** The migrations that have died in this `process`, and the pending ones that the next overtakes. */
  const dead = new Set<string>();
  let overtaken: string[] = [];
  let started = 0;
  let begun = false;
  let [other, lookedAtLock] = [false, -1];

  const hasFile = (name: string): boolean => existsSync(`${project.migrations}/${name}`);

  const pendingNow = (): Pending => {
    const [ledger, folder] = [readLedger(project), fingerprint(project.migrations)];
    while (pending?.names.length && ledger.has(pending.names.at(-1) ?? "")) pending.names.pop();
    // A chain whose file has been renamed adds a missing name to the ledger.
    const isFresh = pending?.ledger === ledger && pending.folder === folder && (!last || hasFile(last));
    if (pending?.names.length && isFresh) return pending;
    const queue = listMigrations(project, ledger);
    stopIfVanished(pending?.names.filter((name) => !ledger.has(name)) ?? [], queue.all);
    pending = {
      ledger,
      folder,
      names: queue.pending.reverse(),
      oldNameOf: renamedFrom(project, ledger, queue.missing),
    };
    return pending;
  };

  /** A renamed file has not gone, and nor has one that its author replaced with another. */
  const stopIfVanished = (before: string[], now: readonly string[]): void => {
    const gone = before.filter((name) => !hasFile(name)).reverse();
    const isNew = (name: string): boolean => !before.includes(name) && !readLedger(project).has(name);
    if (gone.length === 0 || now.filter(isNew).length >= gone.length) return;
    const cause = `pending migrations have vanished from .decree/migrations/ since decree started: ${someOf(gone, 10)}`;
    const next = "If they are in a stash, bring them back with `git stash pop`. Then run `decree process` again.";
    throw new Stopped({ kind: "pending", problem: { cause, next } });
  };

  // A new hold comes from another runner, or from a chain of ours that has ended with its migration still pending.
  const holdsNow = (ledger: Ledger = readLedger(project)): Hold[] => {
    const isStale = holds.lockTimes !== runner.lock.times || (last !== undefined && !ledger.has(last));
    if (isStale || holds.list.length > 0) holds = { lockTimes: runner.lock.times, list: listHolds(project) };
    return holds.list;
  };

  /** The next migration, or what stands in the way of those that are left. */
  const nextMigration = (): Migration | Stop | undefined => {
    const { ledger, names, oldNameOf } = pendingNow();
    const [inOrder, holds, stops] = [!only && !keepGoing, holdsNow(ledger), [] as Stop[]];
    const holdOfAll = inOrder && holds.find(({ kind }) => kind !== "branch");
    if (holdOfAll) return holdOfAll.stop;
    overtaken = [];
    for (let at = names.length - 1; at >= 0 && !(inOrder && stops.length > 0); at--) {
      const name = names[at] ?? "";
      if (ledger.has(name)) continue;
      if ((only?.has(name) ?? true) && !dead.has(name)) {
        const hold = holds.find(({ migration }) => migration === name);
        if (hold && inOrder) return hold.stop;
        const migration = readMigration(project, name, parsed.get(name));
        const stop = hold?.stop ?? stopBefore(project, migration, oldNameOf(name), overtaken);
        if (!stop) return migration;
        stops.push(stop);
      }
      overtaken.push(name);
    }
    const left = overtaken.filter((name) => only?.has(name) ?? true);
    return stopAfterDeaths(left, dead) ?? stops.find(({ kind }) => kind === "failed") ?? stops[0];
  };

  /** What a chain builds on may have been reverted since it began, and must then run again before the chain lands. */
  const hasLostNeed = (name: string): boolean => {
    const { names } = pendingNow();
    const migration = names.includes(name) && orProblem(() => readMigration(project, name)).value;
    const unrun = names.slice(names.indexOf(name) + 1).filter((each) => !readLedger(project).has(each));
    return !!migration && unmetNeed(project, migration, unrun) !== undefined;
  };

  const passOver = ({ job, journal: { state }, worktree }: Run): void => {
    const name = migrationOf(job.origin)?.name ?? "";
    dead.add(name);
    const cause = `${name} failed in the checkout with no rollback, so later migrations start from whatever it changed`;
    const next = "To keep failed work out of the tree, set `workspace: worktree` in .decree/config.yml.";
    if (!worktree && state.attempts.length > 0 && !state.gitHooks.includes("rollback"))
      runner.warnOnce({ cause, next });
  };

  // A runner lets go of the checkout while it works in a worktree, but only one at a time may run migrations.
  const isOtherAtWork = (): boolean => {
    if (lookedAtLock === runner.lock.times) return false;
    const now = listUnfinished(project).find(({ live, origin }) => live && migrationOf(origin));
    const reason = `decree ${now?.holder.command} (pid ${now?.holder.pid}) is running the migrations`;
    if (now && !other) runner.emit({ type: "wait_started", kind: "lock", reason });
    if (other && !now) runner.emit({ type: "wait_ended", kind: "lock" });
    [other, lookedAtLock] = [now !== undefined, runner.lock.times];
    return other;
  };

  const jobOf = ({ name, sum, message }: Migration, file?: QueuedFile): Job => {
    last = name;
    parsed.delete(name);
    const left = pending?.names ?? [];
    const isLeft = (each: string): boolean =>
      (only?.has(each) ?? true) && !dead.has(each) && !readLedger(project).has(each);
    const place = { total: started + (only || keepGoing ? left.filter(isLeft) : left).length, index: ++started };
    return {
      name: stemOf(name),
      message,
      ...(file && jobOfFile(file)),
      origin: { kind: "migration", name, sum },
      place,
      checkoutFlag: overtaken.length > 0 ? flagOfLeftovers(project, overtaken) : undefined,
    };
  };

  const inbox = inboxReader(runner, {
    take(file) {
      const { origin, chain } = file;
      if (only && !only.has(migrationOf(origin)?.name ?? "")) return undefined;
      if (origin.kind === "follow-up" && origin.migration) {
        if (holdsNow().some((hold) => hold.kind === "dead" && hold.chain === chain)) return undefined;
        if (unlandedWork(project, chain ?? "") && hasLostNeed(origin.migration.name)) return undefined;
        last = origin.migration.name;
      }
      const fate = fateOfLeftover(runner, file);
      if (fate !== "resume") return fate === "run" ? jobOfFile(file) : undefined;
      const due = nextMigration();
      return due && "sum" in due && origin.kind === "migration" && due.name === origin.name
        ? jobOf(due, file)
        : undefined;
    },
  });

  return {
    prepare() {
      withQueueLock(project, () => giveFirstReceipts(project));
      const survey = surveyMigrations(project);
      // A broken migration stops everything before anything runs.
      if (survey.broken[0]) throw new UserError(survey.broken[0]);
      const conflict = stopAtConflict(survey);
      if (conflict) throw new Stopped(conflict);
      for (const migration of survey.read) parsed.set(migration.name, migration);
      warningsOf(survey).forEach(runner.warnOnce);
      if (survey.ledger.warnings.length > 0) withQueueLock(project, () => removeConflictMarkers(project));
      for (const name of [...(only ?? [])].filter(survey.ledger.has)) {
        const text = `${name} is already processed; \`decree retry ${shellWord(name)}\` makes it pending again.`;
        runner.emit({ type: "note", text });
      }
      pendingNow();
    },
    passOver: keepGoing ? passOver : undefined,
    isFinished: () =>
      !other &&
      listMarkdown(project.inbox).length === 0 &&
      !pendingNow().names.some((name) => only?.has(name) ?? true) &&
      listHolds(project).length === 0,
    async waitForWork() {
      const readyAt = other ? runner.clock.now() + POLL_MS : begun ? inbox.readyAt() : 0;
      begun = true;
      if (readyAt !== undefined) await sleepUntil(runner.clock, readyAt, runner.idleSignal);
      return readyAt !== undefined;
    },
    next() {
      if (isOtherAtWork()) return undefined;
      const queued = inbox.next();
      if (queued || inbox.readyAt() !== undefined) return queued;
      const next = nextMigration() ?? (only ? undefined : listHolds(project)[0]?.stop);
      if (next && !("sum" in next)) throw new Stopped(next);
      return next && jobOf(next);
    },
  };
}

/** How `--keep-going` ends if any of the migrations that are `left` has died. */
function stopAfterDeaths(left: string[], dead: Set<string>): Stop | undefined {
  const { failed, waiting } = Object.groupBy(left, (name) => (dead.has(name) ? "failed" : "waiting"));
  if (!failed) return undefined;
  const cause = `failed and still pending: ${someOf(failed, 10)}${waiting ? `; not started: ${someOf(waiting, 10)}` : ""}`;
  return { kind: "failed", problem: { cause, next: "Run `decree report` for the reasons, and for what to do." } };
}

/**
 * A ledger that the Rust decree kept has no receipts. It also lists a migration that failed, beside its dead letter.
 */
export function giveFirstReceipts(project: Project): void {
  const ledger = readLedger(project);
  if (!predatesReceipts(ledger)) return;
  const letters = [project.dead, project.inbox].flatMap((folder) => listQueued(project, folder));
  const failed = new Set(letters.map(({ origin }) => origin.kind === "migration" && origin.name));
  const entries = listMigrations(project, ledger)
    .all.filter(ledger.has)
    .map((name) => ({
      name,
      receipt: plainReceipt(project, name, failed.has(name) ? "skipped" : "done", sumOfFile(project, name)),
    }));
  addToLedger(project, entries);
}

/**
 * Decides about an inbox file that may stand for a migration: a run that was cut off, or a dead letter moved back.
 * `resume` runs it when its migration is next, and `run` treats it like any message.
 */
function fateOfLeftover({ project, emit }: Runner, file: QueuedFile): "resume" | "run" | "dropped" {
  const { id, origin, message, path } = file;
  const name = origin.kind === "migration" ? origin.name : id && fieldText(message, "migration");
  if (!name) return "run";
  const drop = (why: string): "dropped" => {
    removeFile(path);
    emit({ type: "note", text: `${id} is not taken up again: ${name} ${why}.` });
    return "dropped";
  };
  const migration = !name.includes("/") && existsSync(`${project.migrations}/${name}`) && readMigration(project, name);
  const isProcessed = readLedger(project).has(name);
  // The Rust decree left such copies in the inbox whenever it was stopped.
  if (origin.kind !== "migration")
    return migration && isCopyOf(message, migration.message) ? drop("runs by itself") : "run";
  if (!migration && !origin.sum) return "run";
  const run = readUnfinished(project, id ?? "");
  const isStashed = run && !migration && stashedSince(project, run.startedAt).includes(`.decree/migrations/${name}`);
  if (isStashed && !isProcessed) throw new Stopped({ kind: "pending", problem: wentIntoStash(name, run.id) });
  if (!migration) return drop("has been renamed or removed");
  // A dead letter that a person moved back is wanted, unless its migration has succeeded since.
  const isWanted = run ? wasRetried(project, name) : readReceipt(project, name)?.outcome === "skipped";
  if (isProcessed && !isWanted) return drop("is already processed");
  if (isProcessed) removeFromLedger(project, [name]);
  const edited = origin.sum ? origin.sum !== migration.sum : !isCopyOf(message, migration.message);
  return edited ? drop("has been edited, and starts afresh") : "resume";
}
