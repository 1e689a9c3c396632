// What needs a person, for `status`, `report` and `notify` alike.
import { count, shellWord, someOf } from "../../os/text.ts";
import { clockTime } from "../../os/time.ts";
import type { Problem } from "../../os/user-error.ts";
import { stemOf } from "../../project/layout.ts";
import { migrationOf } from "../../runs/origin.ts";
import { flagLine, flagText, type RunFlag } from "../render/run-text.ts";
import type { CommandName } from "../table.ts";
import type { DeadLetterFacts, Status } from "./facts.ts";

export interface Need extends Problem {
  /** `stopped`: a run was cut off. `problem`: something else is in the way of work, such as a broken file. */
  kind: "dead" | "blocked" | "waiting" | "stopped" | "problem" | "flag";
  /** The run that it is about. */
  id?: string;
  /** The cause with its reason, for a reader who does not see the rest of the status. */
  text?: string;
  /** Set where no person has to act: for a flag, and for a wait that a runner will end by itself. */
  canWait?: true;
}

/** The most pressing first. */
export function listNeeds(status: Status, now: number): Need[] {
  const { migrations, holds, dead_letters: letters } = status;
  const problems = (list: Problem[]): Need[] => list.map((problem) => ({ ...problem, kind: "problem" }));
  const heldByLetters = new Set(letters.map(({ hold }) => hold));
  return [
    ...problems(status.paused ? [PAUSED, ...status.problems] : status.problems),
    ...letters.flatMap((letter) => (letter.hold ? deadNeed(letter, letter.hold) : [])),
    ...problems(holds.filter((hold) => !heldByLetters.has(hold))),
    ...aboutDeadLetters(status),
    ...problems(migrations.stop && !migrations.stop.draft ? [migrations.stop.problem] : []),
    ...aboutUnfinished(status, now),
    ...problems(status.agents.flatMap((agent) => aboutStoppedAgent(agent, status))),
    ...problems(status.next_cron && !status.daemon ? [NO_DAEMON] : []),
    ...migrations.warnings.map((warning): Need => ({ ...warning, kind: "flag", canWait: true })),
    ...status.flags.map(flagNeed),
  ];
}

/** What `status` advises: the needs, and then the work that could be started or watched. */
export function adviceFor(status: Status, now: number): Problem[] {
  // The status has a line of its own for a wait that a runner will end.
  const needs = listNeeds(status, now).filter(({ kind, canWait }) => kind !== "waiting" || !canWait);
  const { stop } = status.migrations;
  const draft = stop?.draft ? stop.problem : undefined;
  const problems = needs.map(({ file, line, cause, next }) => ({ file, line, cause, next }));
  return [...problems, draft, aboutWork(status)].filter((advice) => advice !== undefined);
}

const PAUSED: Problem = { cause: "the project is paused, so no run starts", next: "Run `decree resume`." };
const NO_DAEMON: Problem = { cause: "no cron job fires without a daemon", next: "Run `decree daemon`." };

/** A command to type, as the advice shows it. */
const decree = (command: CommandName, word: string, flags = ""): string =>
  `\`decree ${command} ${shellWord(word)}${flags}\``;

/** The kinds of flag that the run's diff explains better than its output does. */
const ABOUT_FILES = ["test_change", "review_note", "decree_files", "uncommitted_work"];

export function flagNeed(flag: RunFlag): Need {
  const { id, kind } = flag;
  const next = id && `Read ${decree("log", id, ABOUT_FILES.includes(kind) ? " --diff" : "")}.`;
  return { kind: "flag", id, cause: flagLine(flag), text: flagText(flag), next, canWait: true };
}

function deadNeed(letter: DeadLetterFacts, problem: Problem, subject?: string): Need {
  const { name, run, migration, task, refused, blocked, hold, reason = "no reason is on record" } = letter;
  const own = hold ? `${stemOf(name)}, a follow-up of ${migration}` : (migration ?? task ?? stemOf(name));
  const text = `${subject ?? own}: ${refused ? "refused: " : ""}${reason}`;
  return { ...problem, kind: blocked ? "blocked" : "dead", id: run ?? stemOf(name), text };
}

/** Those that hold no chain. A cron job's make one need. */
function aboutDeadLetters({ dead_letters: letters, migrations, all_running, recent }: Status): Need[] {
  const pending = new Set<string | undefined>(migrations.pending);
  const running = recent.filter(({ message_id }) => all_running.some(({ id }) => id === message_id));
  return [...Map.groupBy(letters, (letter) => letter.cron ?? letter).values()].flatMap((group) => {
    const letter = group[0] as DeadLetterFacts;
    const { migration, refused, hold, cron = "", run = "" } = letter;
    if (hold || (migration && !refused && running.some((each) => each.migration === migration))) return [];
    if (group.length === 1) return deadNeed(letter, aboutDeadLetter(letter, pending.has(migration)));
    const cause = `the cron job ${cron} has left ${group.length} dead letters, which hold nothing up`;
    const next = `Read ${decree("log", run)}, the latest. Drop them all with ${decree("skip", `cron:${cron}`)}.`;
    return deadNeed(letter, { cause, next }, `the cron job ${cron}, ${group.length} times`);
  });
}

function aboutDeadLetter(letter: DeadLetterFacts, isPending: boolean): Problem {
  const { name, run = "", task, blocked } = letter;
  const migration = letter.refused ? undefined : letter.migration;
  const word = (isPending && migration) || task || stemOf(name);
  const [log, retry, skip] = [decree("log", task ?? run), decree("retry", word), decree("skip", word)];
  if (task) {
    const cause = `${task} was given up, and its agent passes over it`;
    return { cause, next: `Read ${log}, then edit the task or run ${retry}; or set it aside with ${skip}.` };
  }
  if (!migration) {
    const next = `Its file is now ${letter.file}. Run ${retry} to queue it again, or ${skip} to drop it.`;
    return { cause: `the dead letter ${word} holds nothing up`, next };
  }
  // The Rust decree 0.3 put a failed migration in the ledger and went on.
  if (!isPending) {
    const next = `Read ${log}. Run it again with ${retry}, or drop it with ${skip}.`;
    return { cause: `${migration} failed, and is no longer pending`, next };
  }
  const next = blocked
    ? `Answer with ${decree("retry", word, " -m TEXT")}, or pass over it with ${skip}.`
    : `Read ${log}, fix the cause and run \`decree process\`; or pass over it with ${skip}.`;
  return { cause: `${migration} ${blocked ? "is blocked and" : "failed and is"} still pending`, next };
}

/** Advises starting an agent that has queued runs, unless they are covered as cut off or waiting. */
function aboutStoppedAgent({ name, running, queued }: Status["agents"][number], status: Status): Problem | [] {
  const begun = new Set([...status.interrupted, ...status.all_waiting.map(({ id }) => id)]);
  if (running || queued.some((id) => begun.has(id))) return [];
  const cause = `the agent ${name} has ${count(queued.length, "run")} queued, and is not running`;
  return { cause, next: `Run ${decree("agent", name)}.` };
}

/** The runs that wait, and those that were cut off. */
function aboutUnfinished({ all_waiting, interrupted, recent, agents, daemon }: Status, now: number): Need[] {
  const runOf = (id: string) => recent.find(({ message_id }) => message_id === id);
  // Only its own agent takes up an agent's run, and the daemon leaves migrations alone.
  const takerOf = (id: string): { start: string; present?: string } => {
    const owner = agents.find(({ queued }) => queued.includes(id));
    const agent = owner?.name ?? /^agent:(.+)/s.exec(String(runOf(id)?.trigger))?.[1];
    const { origin } = runOf(id) ?? {};
    const byDaemon = !agent && daemon && !(origin && migrationOf(origin)) ? "The daemon" : undefined;
    const present = owner?.running ? `The agent ${agent}` : byDaemon;
    return { start: `Run ${agent ? decree("agent", agent) : "`decree process`"}`, present };
  };
  const waits = all_waiting.map(({ id, kind, reason, until, pid }): Need => {
    const { start, present } = takerOf(id);
    const need = { kind: "waiting", id } as const;
    const isTaken = pid !== null || present !== undefined;
    if (kind === "checkout") {
      const next = isTaken
        ? `To give the work up, run ${decree("cancel", id)}.`
        : `${start} after that; it goes on where it stopped.`;
      return { ...need, cause: `${id} is paused: ${reason}`, next };
    }
    const at = Date.parse(until) || now;
    const text = `${id} waits until ${clockTime(at, now)}: ${reason}`;
    const watch = "It goes on by itself. Watch it with `decree log --follow`.";
    if (isTaken) return { ...need, cause: text, next: watch, canWait: true };
    const sooner = `To try sooner, first run ${decree("retry", id)}`;
    const how = at > now ? `it waits until ${clockTime(at, now)}, then goes on. ${sooner}` : "the wait is over";
    return { ...need, cause: `no runner is left to take up ${id}`, text, next: `${start}: ${how}.` };
  });
  const stops = interrupted.map((id): Need => {
    const [{ start, present }, stopped] = [takerOf(id), runOf(id)?.stopped];
    const need = { kind: "stopped", id, cause: `${id} was cut off` } as const;
    if (stopped) {
      const next = present ? `${stopped.next ?? ""} ${present} also tries again by itself.`.trim() : stopped.next;
      return { ...stopped, ...need, cause: `${id} stopped: ${stopped.cause}`, next };
    }
    if (runOf(id)?.trigger === "undo") return { ...need, next: "Run the same `decree undo` again." };
    if (present) return { ...need, next: `${present} is running, and will take it up.`, canWait: true };
    return { ...need, next: `${start} to go on.` };
  });
  return [...waits, ...stops];
}

function aboutWork(status: Status): Problem | undefined {
  const { running, waiting, interrupted, migrations, inbox, daemon, agents, holds, dead_letters: letters } = status;
  if (running && waiting?.kind !== "checkout")
    return { cause: "a run is under way", next: "Watch it with `decree log --follow`." };
  const cause = `the needs of ${someOf(migrations.unblocked)} are met`;
  if (migrations.unblocked.length > 0) return { cause, next: "Run `decree process --keep-going` to get that far." };
  const failed = letters.some(({ migration }) => migration && migration === migrations.pending[0]);
  if (waiting || interrupted.length > 0 || holds.length > 0 || failed) return undefined;
  const ready = migrations.stop?.after ?? migrations.pending.length;
  const queued = daemon ? 0 : inbox.length - agents.flatMap((each) => each.queued).length;
  const work = [ready > 0 && count(ready, "migration"), queued > 0 && count(queued, "message")].filter(Boolean);
  return work.length > 0 ? { cause: `${work.join(" and ")} can run`, next: "Run `decree process`." } : undefined;
}
