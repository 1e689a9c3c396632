import { SECOND } from "../../os/clock.ts";
import { KIB } from "../../os/files.ts";
import { keepTail, type Tail } from "../../os/tail.ts";
import { printable, shellWord } from "../../os/text.ts";
import { clockTime } from "../../os/time-text.ts";
import { describeProblem, type Problem } from "../../os/user-error.ts";
import type { Emit, RunEvent, Stop } from "../../runner/events.ts";
import type { RunRecord } from "../../runs/record.ts";
import { color, problemLine } from "../terminal.ts";
import { outputsAreJoined, type Streams } from "./streams.ts";

const LIMIT_TAG = "[Claude token limit]";

/** Renders events as the lines that scripts rely on. The daemon's have a prefix. */
export function plainRenderer({ out, err }: Pick<Streams, "out" | "err">, daemon: boolean): Emit {
  let atLineStart = true;
  let banner = "";
  let lastDied = false;
  let lastOutput: Tail | undefined;
  const line = (write: typeof out, text: string): unknown => {
    if (!atLineStart) out("\n");
    atLineStart = true;
    return write(`${text}\n`);
  };
  const say = (text: string, paint: (text: string) => string = String): unknown =>
    line(out, paint(`${daemon ? "decree daemon: " : ""}${printable(text)}`));
  const tell = (text: string): unknown => line(err, printable(text));
  const report = (level: "error" | "warning", problem: Problem): unknown => line(err, problemLine(level, problem));
  /** `decree ai` has told why it must stop, for the log's sake, and one reader need not be told again. */
  const wasJustShown = (problem: Problem): boolean =>
    lastOutput?.text().includes(`error: ${describeProblem(problem)}\n`) === true && outputsAreJoined();

  const finished = (record: RunRecord): void => {
    const id = record.message_id;
    lastDied = record.outcome === "dead";
    if (lastDied) {
      const why = record.max_attempts
        ? `max retries exhausted for ${id} (exit code: ${record.exit_code})`
        : `${id}: ${record.reason}`;
      const next = `It is in .decree/inbox/dead/; \`decree retry ${shellWord(record.task ?? id)}\` queues it again.`;
      report("error", { cause: why, next: record.migration && banner ? undefined : next });
    }
  };
  const stopped = ({ kind, problem }: Stop): void => {
    if (kind === "failed" && banner && lastDied) tell(`${banner} FAILED`);
    if (kind === "ai" && wasJustShown(problem)) tell("Stopped: the work is still pending.");
    else if (kind === "failed" || kind === "ai") report("error", problem);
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
        banner = `[Migration ${event.index}/${event.total}: ${event.migration}]`;
        return say(banner, color.bold);
      case "run_started":
        lastOutput = undefined;
        if (!event.migration && event.trigger !== "chain") banner = "";
        return;
      case "attempt_started":
        return say(
          `${daemon ? "processing " : ""}${event.id} (attempt ${event.attempt}/${event.max_attempts}) via ${event.routine}`,
          color.cyan,
        );
      case "check_started":
        return say(`check: ${event.command}`, color.dim);
      case "attempt_failed":
        return report("warning", {
          cause: `attempt ${event.attempt}/${event.max_attempts} of ${event.id} failed: ${event.reason}`,
        });
      case "wait_started":
        return event.kind === "idle" ? undefined : tell(waitText(event));
      case "wait_ended":
        if (event.kind !== "limit") return;
        return tell(
          `${LIMIT_TAG} Retrying ${event.migration ? `migration: ${event.migration}` : `message: ${event.id}`}`,
        );
      case "run_finished":
        return finished(event.record);
      case "follow_up_refused":
        return report("warning", {
          cause: `a follow-up of ${event.id} was refused and is now ${event.file}: ${event.reason}`,
        });
      case "cron_fired":
        return say(`cron fired: ${event.file} -> ${event.id}.md`);
      case "note":
        return say(event.text);
      case "warning":
        return wasJustShown(event.problem) ? undefined : report("warning", event.problem);
      case "stopped":
        return stopped(event.stop);
      default:
        return;
    }
  };
}

function waitText({ kind, reason, until }: Extract<RunEvent, { type: "wait_started" }>): string {
  if (until === undefined) return `Waiting: ${reason}.`;
  const [now, at] = [Date.now(), Date.parse(until)];
  const seconds = Math.max(0, Math.round((at - now) / SECOND));
  const [time = "", date] = clockTime(at, now).split(" ").reverse();
  const when = `${time} (${Math.floor(seconds / 60)}m ${seconds % 60}s)`;
  if (kind !== "limit") return `Waiting until ${when}${date ? ` on ${date}` : ""}: ${reason}`;
  return `${LIMIT_TAG} Usage limit reached. Waiting until ${when} to retry.${date ? ` That is on ${date}.` : ""}\n  ${reason}`;
}
