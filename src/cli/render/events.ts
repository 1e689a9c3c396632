import { KIB } from "../../os/files.ts";
import { keepTail, type Tail } from "../../os/tail.ts";
import { printable, shellWord } from "../../os/text.ts";
import { clockTime, isoTime, localTime, SECOND } from "../../os/time.ts";
import { describeProblem, type Problem } from "../../os/user-error.ts";
import type { Emit, RunEvent, Stop } from "../../runner/events.ts";
import type { RunRecord } from "../../runs/record.ts";
import { color, isTerminal, outputsAreJoined, problemLine } from "../terminal.ts";
import type { Write } from "./streams.ts";

const LIMIT_TAG = "[Claude token limit]";

/** Renders events as the lines that scripts rely on. The daemon's have a prefix, and when piped end with the time. */
export function plainRenderer(out: Write, err: Write, daemon: boolean): Emit {
  let atLineStart = true;
  let migration: string | undefined;
  let banner = "";
  let lastDied = false;
  let lastOutput: Tail | undefined;
  let toldReason: string | undefined;
  const isTimed = daemon && !isTerminal(1);
  const line = (write: typeof out, text: string): unknown => {
    if (!atLineStart) out("\n");
    atLineStart = true;
    return write(`${isTimed ? text.replace(/$/m, ` [${localTime(Date.now())}]`) : text}\n`);
  };
  const say = (text: string, paint: (text: string) => string = String): unknown =>
    line(out, paint(`${daemon ? "decree daemon: " : ""}${printable(text)}`));
  const tell = (text: string): unknown => line(err, printable(text));
  const complain = (level: "error" | "warning", problem: Problem): unknown => line(err, problemLine(level, problem));
  const warn = (cause: string): unknown => complain("warning", { cause });
  /** Whether `decree ai` has just printed this to the same place, so that it need not be repeated. */
  const wasJustSaid = (text: string): boolean =>
    lastOutput?.text().includes(`${text}\n`) === true && outputsAreJoined();
  const wasJustShown = (problem: Problem): boolean => wasJustSaid(`error: ${describeProblem(problem)}`);

  const finished = (record: RunRecord): void => {
    const id = record.message_id;
    lastDied = record.outcome === "dead";
    if (record.outcome === "cancelled") say(`${id} was cancelled.`, color.yellow);
    if (!lastDied) return;
    // A migration's death stops the queue, and that stop says what to do.
    const stopFollows = record.migration !== undefined && record.migration === migration;
    const isTold = record.blocked ? wasJustShown({ cause: record.reason ?? "" }) : record.reason === toldReason;
    if (record.blocked && isTold && stopFollows) return;
    const isExhausted = !record.blocked && record.attempts >= (record.max_attempts ?? Infinity);
    const why = isTold ? `${id} gets no further attempt` : `${id}: ${record.reason}`;
    const cause = isExhausted ? `max retries exhausted for ${id} (exit code: ${record.exit_code})` : why;
    const next = `It is in .decree/inbox/dead/; \`decree retry ${shellWord(record.task ?? id)}\` queues it again.`;
    complain("error", { cause, next: stopFollows ? undefined : next });
  };
  const stopped = ({ kind, problem }: Stop): void => {
    if (kind === "failed" && migration && lastDied) tell(`${banner} FAILED`);
    if (kind === "ai" && wasJustShown(problem)) tell("Stopped: the work is still pending.");
    else if (kind === "budget" && wasJustShown({ cause: problem.cause })) tell(`Stopped. ${problem.next ?? ""}`.trim());
    else if (kind === "failed" || kind === "ai" || kind === "setup") complain("error", problem);
    else if (!(daemon && (kind === "signal" || kind === "quit"))) tell(`Stopped: ${describeProblem(problem)}`);
  };

  return (event) => {
    switch (event.type) {
      case "output":
        lastOutput ??= keepTail(2 * KIB);
        lastOutput.add(event.chunk);
        if (event.id === undefined) return err(event.chunk);
        atLineStart = event.chunk.at(-1) === 10;
        return out(event.chunk);
      case "migration_started":
        migration = event.migration;
        banner = `[Migration ${event.index}/${event.total}: ${event.migration}]`;
        return say(banner, color.bold);
      case "run_started":
        lastOutput = toldReason = undefined;
        if (!event.migration && event.trigger !== "chain") migration = undefined;
        return;
      case "attempt_started": {
        lastOutput = undefined;
        const text = `${event.id} (attempt ${event.attempt}/${event.max_attempts}) via ${event.routine}`;
        return say(daemon ? `processing ${text}` : text, color.cyan);
      }
      case "check_started":
        return say(`check: ${event.command}`, color.dim);
      case "attempt_failed": {
        // The run ends with it, and says why then.
        if (event.blocked) return;
        toldReason = event.reason;
        const why = wasJustShown({ cause: event.reason }) ? "" : `: ${event.reason}`;
        return warn(`attempt ${event.attempt}/${event.max_attempts} of ${event.id} failed${why}`);
      }
      case "wait_started":
        if (event.kind === "idle" || (event.kind === "limit" && Date.parse(event.until ?? "") <= Date.now())) return;
        return tell(waitText(event, wasJustSaid(event.reason)));
      case "wait_ended":
        if (event.kind !== "limit") return;
        if (event.migration) return tell(`${LIMIT_TAG} Retrying migration: ${event.migration}`);
        return tell(`${LIMIT_TAG} Retrying message: ${event.id}`);
      case "landed": {
        const where = event.branch === "HEAD" ? "" : ` on ${event.branch}`;
        return say(`landed ${event.commit.slice(0, 7)}${where}`, color.green);
      }
      case "run_finished":
        return finished(event.record);
      case "migration_recorded":
        return event.migration === migration ? undefined : say(`${event.migration} is now processed.`);
      case "follow_up_refused":
        return warn(`a follow-up of ${event.id} was refused and is now ${event.file}: ${event.reason}`);
      case "cron_fired":
        return say(`cron fired: ${event.file} -> ${event.id}.md`);
      case "note":
        return say(event.text);
      case "warning":
        return wasJustShown(event.problem) ? undefined : complain("warning", event.problem);
      case "stopped":
        return stopped(event.stop);
    }
  };
}

function waitText({ kind, reason, until }: Extract<RunEvent, { type: "wait_started" }>, wasTold: boolean): string {
  if (kind === "checkout") return `Paused: ${reason}`;
  if (until === undefined) return `Waiting: ${reason}.`;
  const [now, at] = [Date.now(), Date.parse(until)];
  const seconds = Math.max(0, Math.round((at - now) / SECOND));
  const [time = "", date] = clockTime(at, now).split(" ").reverse();
  const when = `${time} (${Math.floor(seconds / 60)}m ${seconds % 60}s)`;
  if (kind !== "limit") return `Waiting until ${when}${date ? ` on ${date}` : ""}: ${reason}`;
  const notice = `${LIMIT_TAG} Usage limit reached. Waiting until ${when} to retry.${date ? ` That is on ${date}.` : ""}`;
  return wasTold ? notice : `${notice}\n  ${reason}`;
}

export function jsonLine(event: object): string {
  return `${JSON.stringify({ ...event, time: isoTime(Date.now()) })}\n`;
}

/** Renders each event as one line of JSON. Output becomes `text`, cut only between characters. */
export function jsonRenderer(out: Write): Emit {
  const decoder = new TextDecoder();
  return (event) => {
    if (event.type !== "output") return out(jsonLine(event));
    const { chunk, ...rest } = event;
    return out(jsonLine({ ...rest, text: decoder.decode(chunk, { stream: true }) }));
  };
}
