// What needs a person, for `status`, `report` and `notify` alike.
import { count, shellWord, someOf } from "../os/text.ts";
import { clockTime } from "../os/time.ts";
import type { Problem } from "../os/user-error.ts";
import { stemOf } from "../project/layout.ts";
import { flagLine, type RunFlag } from "./render/run-text.ts";
import type { DeadLetterFacts, Status } from "./status-facts.ts";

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
  const holding = letters.filter(({ holds_queue }) => holds_queue);
  const holdOf = ({ name }: DeadLetterFacts): Problem | undefined =>
    holds.find(({ cause }) => cause.startsWith(`${stemOf(name)}, `));
  return [
    ...problems(status.paused ? [PAUSED, ...status.problems] : status.problems),
    ...holding.map((letter) => deadNeed(letter, holdOf(letter) ?? aboutOther(letter))),
    ...problems(holds.filter((hold) => !holding.some((letter) => holdOf(letter) === hold))),
    ...aboutDeadLetters(status),
    ...problems(migrations.stop && !stopsAtDraft(status) ? [migrations.stop.problem] : []),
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
  const draft = stopsAtDraft(status) ? status.migrations.stop?.problem : undefined;
  const problems = needs.map(({ file, line, cause, next }) => ({ file, line, cause, next }));
  return [...problems, draft, aboutWork(status)].filter((advice) => advice !== undefined);
}

const PAUSED: Problem = { cause: "the project is paused, so no run starts", next: "Run `decree resume`." };
const NO_DAEMON: Problem = { cause: "no cron job fires without a daemon", next: "Run `decree daemon`." };

const stopsAtDraft = ({ migrations: { stop } }: Status): boolean => stop?.problem.cause.endsWith(" a draft") ?? false;

/** The kinds of flag that the run's diff explains better than its output does. */
const ABOUT_FILES = ["test_change", "review_note", "decree_files", "uncommitted_work"];

export function flagNeed(flag: RunFlag): Need {
  const [{ id }, cause] = [flag, flagLine(flag)];
  const next = id && `Read \`decree log ${shellWord(id)}${ABOUT_FILES.includes(flag.kind) ? " --diff" : ""}\`.`;
  return { kind: "flag", id, cause, text: cause.replace("Flag: ", ""), next, canWait: true };
}

const isBlocked = ({ reason }: DeadLetterFacts): boolean => String(reason).startsWith("the AI is blocked");

function deadNeed(letter: DeadLetterFacts, problem: Problem, subject?: string): Need {
  const { name, run, migration, task, refused, reason = "no reason is on record" } = letter;
  const kind = isBlocked(letter) ? "blocked" : "dead";
  const own = letter.holds_queue ? `${stemOf(name)}, a follow-up of ${migration}` : (migration ?? task ?? stemOf(name));
  return {
    ...problem,
    kind,
    id: run ?? stemOf(name),
    text: `${subject ?? own}: ${refused ? "refused: " : ""}${reason}`,
  };
}

/** Those that hold no chain. */
function aboutDeadLetters({ dead_letters: letters, migrations, all_running, recent }: Status): Need[] {
  const pending = new Set(migrations.pending);
  const isRunning = (name?: string): boolean =>
    recent.some(({ migration, message_id }) => migration === name && all_running.some(({ id }) => id === message_id));
  const groups = Map.groupBy(letters, (letter) => letter.cron ?? letter).values();
  return [...groups].flatMap(([letter, ...earlier]) => {
    if (!letter || letter.holds_queue) return [];
    const { migration, refused, task, cron } = letter;
    if (earlier.length > 0) {
      const subject = `the cron job ${cron}, ${earlier.length + 1} times`;
      return deadNeed(letter, aboutFailingCronJob(letter, earlier.length + 1), subject);
    }
    if (!migration || refused) return deadNeed(letter, task ? aboutTaskGivenUp(letter) : aboutOther(letter));
    if (isRunning(migration)) return [];
    return deadNeed(letter, pending.has(migration) ? aboutFailedMigration(letter) : aboutRecordedFailure(letter));
  });
}

function aboutFailedMigration(letter: DeadLetterFacts): Problem {
  const { migration = "", run = "" } = letter;
  const word = shellWord(migration);
  if (isBlocked(letter)) {
    const next = `Answer with \`decree retry ${word} -m TEXT\`, or pass over it with \`decree skip ${word}\`.`;
    return { cause: `${migration} is blocked and still pending`, next };
  }
  return {
    cause: `${migration} failed and is still pending`,
    next: `Read \`decree log ${shellWord(run)}\`, fix the cause and run \`decree process\`; or pass over it with \`decree skip ${word}\`.`,
  };
}

/** The Rust decree 0.3 put a failed migration in the ledger and went on. */
function aboutRecordedFailure({ migration = "", name, run = "" }: DeadLetterFacts): Problem {
  const deadLetter = shellWord(stemOf(name));
  return {
    cause: `${migration} failed, and is no longer pending`,
    next: `Read \`decree log ${shellWord(run)}\`. Run it again with \`decree retry ${deadLetter}\`, or drop it with \`decree skip ${deadLetter}\`.`,
  };
}

function aboutTaskGivenUp({ task = "" }: DeadLetterFacts): Problem {
  const word = shellWord(task);
  return {
    cause: `${task} was given up, and its agent passes over it unless it has been edited since`,
    next: `Read \`decree log ${word}\`, then edit the task or run \`decree retry ${word}\`; or set it aside with \`decree skip ${word}\`.`,
  };
}

function aboutFailingCronJob({ cron = "", run = "" }: DeadLetterFacts, times: number): Problem {
  return {
    cause: `the cron job ${cron} has left ${times} dead letters, which hold nothing up`,
    next: `Read \`decree log ${shellWord(run)}\`, the latest. Drop them all with \`decree skip ${shellWord(`cron:${cron}`)}\`.`,
  };
}

function aboutOther({ name }: DeadLetterFacts): Problem {
  const word = shellWord(stemOf(name));
  return {
    cause: `the dead letter ${stemOf(name)} holds nothing up`,
    next: `Run \`decree retry ${word}\` to queue it again, or \`decree skip ${word}\` to drop it.`,
  };
}

/** Advises starting an agent that has queued runs, unless they are covered as cut off or waiting. */
function aboutStoppedAgent({ name, running, queued }: Status["agents"][number], status: Status): Problem | [] {
  const begun = new Set([...status.interrupted, ...status.all_waiting.map(({ id }) => id)]);
  if (running || queued.some((id) => begun.has(id))) return [];
  return {
    cause: `the agent ${name} has ${count(queued.length, "run")} queued, and is not running`,
    next: `Run \`decree agent ${shellWord(name)}\`.`,
  };
}

/** The runs that wait, and those that were cut off. */
function aboutUnfinished({ all_waiting, interrupted, recent, agents, daemon }: Status, now: number): Need[] {
  const runOf = (id: string) => recent.find(({ message_id }) => message_id === id);
  // Only its own agent takes up an agent's run, and the daemon leaves migrations alone.
  const takerOf = (id: string): { start: string; present?: string } => {
    const owner = agents.find(({ queued }) => queued.includes(id));
    const agent = owner?.name ?? /^agent:(.+)/s.exec(String(runOf(id)?.trigger))?.[1];
    const byDaemon = !agent && daemon && !runOf(id)?.migration ? "The daemon" : undefined;
    const present = owner?.running ? `The agent ${agent}` : byDaemon;
    return { start: `Run \`decree ${agent ? `agent ${shellWord(agent)}` : "process"}\``, present };
  };
  const waits = all_waiting.map(({ id, kind, reason, until, pid }): Need => {
    const { start, present } = takerOf(id);
    const need = { kind: "waiting", id } as const;
    const isTaken = pid !== null || present !== undefined;
    if (kind === "checkout") {
      const next = isTaken
        ? `To give the work up, run \`decree cancel ${shellWord(id)}\`.`
        : `${start} after that; it goes on where it stopped.`;
      return { ...need, cause: `${id} is paused: ${reason}`, next };
    }
    const [at, text] = [Date.parse(until), `${id} waits until ${clockTime(Date.parse(until) || now, now)}: ${reason}`];
    const watch = "It goes on by itself. Watch it with `decree log --follow`.";
    if (isTaken) return { ...need, cause: text, next: watch, canWait: true };
    const sooner = `To try sooner, first run \`decree retry ${shellWord(id)}\``;
    const how = at > now ? `it waits until ${clockTime(at, now)}, then goes on. ${sooner}` : "the wait is over";
    return { ...need, cause: `no runner is left to take up ${id}`, text, next: `${start}: ${how}.` };
  });
  const stops = interrupted.map((id): Need => {
    const [{ start, present }, stopped] = [takerOf(id), runOf(id)?.stopped];
    const need = { kind: "stopped", id, cause: `${id} was cut off` } as const;
    if (stopped) return { ...stopped, ...need, cause: `${id} stopped: ${stopped.cause}` };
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
