// Runs the config's `notify` command whenever a person would want to know. It changes no outcome.
import { captureChild } from "../os/child.ts";
import { KIB, readJson, statIfReadable, writeAtomic } from "../os/files.ts";
import { maskSecrets } from "../os/secrets.ts";
import { count, cut, lastLineOf, printableLine, singleSpaced } from "../os/text.ts";
import { clockTime, MINUTE, SECOND } from "../os/time.ts";
import { describeOnOneLine, orProblem, type Problem } from "../os/user-error.ts";
import { type Project, withQueueLock } from "../project/layout.ts";
import type { RunEvent, Stop } from "../runner/events.ts";
import { type Runner, tryOrWarn } from "../runner/runner.ts";
import { readCronFile } from "../sources/cron/files.ts";

type Notice = { event: "finished" | "dead" | "stopped" | "waiting" | "problem"; summary: string };

/** Kept in private state, so that a restart neither repeats a notice nor loses one. */
interface Notices {
  /** What was last told of each subject, oldest subject first. */
  told: Record<string, string>;
  unsent: Notice[];
}

const TIMEOUT_S = 30;
const LONG_WAIT_MS = 10 * MINUTE;
/** Notices keep their order, unless a command takes longer than this. */
const PATIENCE_MS = 2 * SECOND;
const MOST_SUBJECTS = 500;

function changeNotices<T>(project: Project, change: (notices: Notices) => T): T {
  return withQueueLock(project, () => {
    const path = `${project.state}/notices.json`;
    const stored = readJson<Notices>(path) ?? { told: {}, unsent: [] };
    const notices = structuredClone(stored);
    const result = change(notices);
    const told = Object.fromEntries(Object.entries(notices.told).slice(-MOST_SUBJECTS));
    if (!Bun.deepEquals(notices, stored)) writeAtomic(path, JSON.stringify({ ...notices, told }));
    return result;
  });
}

export type Notifier = ReturnType<typeof openNotifier>;

export function openNotifier(runner: Runner) {
  const { project, clock } = runner;
  const tally = { done: 0, dead: 0 };
  const commands = new Set<Promise<unknown>>();
  let sending: Promise<unknown> = Promise.resolve();

  const update = (change?: (notices: Notices) => void): void => {
    if (!runner.config.notify.trim()) return;
    const changeAndSend = (notices: Notices): void => {
      change?.(notices);
      if (notices.unsent.length > 0) sending = sending.then(sendAll);
    };
    tryOrWarn(runner, () => changeNotices(project, changeAndSend));
  };
  const sendAll = async (): Promise<void> => {
    while (orProblem(() => changeNotices(project, ({ unsent }) => unsent.length)).value) {
      const { readReport, reportMarkdown } = await import("./render/report.ts");
      const report = await readReport(project, clock.now()).then(reportMarkdown, () => "");
      const notice = orProblem(() => changeNotices(project, ({ unsent }) => unsent.shift())).value;
      if (!notice) return;
      const command = runCommand(runner, notice, report).finally(() => commands.delete(command));
      commands.add(command);
      await Promise.race([command, Bun.sleep(PATIENCE_MS)]);
    }
  };
  /** Tells of a subject, unless it stands as it did when it was last told of. */
  const tell = (event: Notice["event"], subject: string, standing: string, summary: string): void =>
    update(({ told, unsent }) => {
      if (told[`${event} ${subject}`] !== standing) unsent.push({ event, summary });
      told[`${event} ${subject}`] = standing;
    });
  /** Once a run has ended, the same stop is news again. */
  const moveOn = (id: string): void =>
    update(({ told }) => {
      for (const key of ["finished ", `stopped ${runner.command}`, `stopped ${id}`]) delete told[key];
    });

  const tellWait = ({ id, kind, reason, until = "" }: Extract<RunEvent, { type: "wait_started" }>): void => {
    const who = id ?? `decree ${runner.command}`;
    const [end, now, key] = [Date.parse(until), clock.now(), `waiting ${who} ${kind}`];
    if (kind === "idle" || !(end - now > LONG_WAIT_MS)) return;
    update(({ told, unsent }) => {
      // A wait that begins as the last one ends is the same pause, grown longer.
      const isNew = !(Date.parse(told[key] ?? "") > now - MINUTE);
      if (isNew) unsent.push({ event: "waiting", summary: `${who} waits until ${clockTime(end, now)}: ${reason}` });
      told[key] = until;
    });
  };
  const tellCronProblem = (problem: Problem): void => {
    const { file = "" } = problem;
    const [, folder, name] = /^(\.decree\/cron)(?:\/(.+))?$/s.exec(file) ?? [];
    if (!folder || (name && readCronFile(project, name, clock.now()).problem?.cause !== problem.cause)) return;
    const savedAt = name && statIfReadable(`${project.cron}/${name}`)?.mtimeMs;
    tell("problem", file, `${savedAt} ${problem.cause}`, `a cron job cannot fire: ${describeOnOneLine(problem)}`);
  };

  // A killed runner may have left some.
  update();
  return {
    show(event: RunEvent): void {
      if (event.type === "run_finished") {
        const { message_id: id, outcome, migration, task, reason, end } = event.record;
        if (outcome !== "cancelled") tally[outcome]++;
        moveOn(id);
        if (outcome === "dead") tell("dead", id, end, `${migration ?? task ?? id} is a dead letter: ${reason}`);
      } else if (event.type === "follow_up_refused") {
        tell("dead", `${event.id} ${event.file}`, "", `a follow-up of ${event.id} was refused: ${event.reason}`);
      } else if (event.type === "paused") {
        tell("waiting", event.id, event.reason, `${event.id} is paused: ${event.reason}`);
      } else if (event.type === "wait_started" && event.kind === "backoff") {
        const summary = `decree ${runner.command} cannot go on${event.id ? ` with ${event.id}` : ""}, and will try again`;
        tell("stopped", event.id ?? runner.command, event.reason, `${summary}: ${event.reason}`);
      } else if (event.type === "wait_started") {
        tellWait(event);
      } else if (event.type === "warning") {
        tellCronProblem(event.problem);
      }
    },
    /** Tells how the runner has ended, and resolves once every command is over. */
    async close(stop: Stop | undefined): Promise<void> {
      const isTold = stop?.kind === "paused" || (stop?.kind === "failed" && tally.dead > 0);
      const cause = stop?.problem.cause ?? "";
      if (stop && !isTold && stop.kind !== "signal" && stop.kind !== "cancelled")
        tell("stopped", runner.command, cause, `decree ${runner.command} has stopped: ${cause}`);
      if (runner.command === "process" && runner.signal.reason !== "SIGINT") {
        const runs = `${count(tally.done, "run")} done${tally.dead > 0 ? `, ${tally.dead} dead` : ""}`;
        tell("finished", "", cause, `decree process has ended with ${runs}${cause && `: ${cause}`}`);
      }
      await sending;
      await Promise.all(commands);
    },
  };
}

async function runCommand(runner: Runner, { event, summary }: Notice, report: string): Promise<void> {
  const { bash, config, project, env, signal } = runner;
  const options = {
    argv: [bash, "-c", config.notify],
    cwd: project.root,
    env: { ...env, DECREE_EVENT: event, DECREE_SUMMARY: cut(printableLine(singleSpaced(maskSecrets(summary))), 500) },
    input: `${maskSecrets(report)}\n`,
    timeoutMs: TIMEOUT_S * SECOND,
    // The notice of a SIGTERM is sent after that signal.
    signal: signal.aborted ? undefined : signal,
  };
  const { exitCode, endedBy, stderr } = await captureChild(options, KIB);
  if (endedBy === "abort" || (exitCode === 0 && !endedBy)) return;
  const said = cut(lastLineOf(stderr.trim()), 200);
  const how = endedBy ? `took over ${TIMEOUT_S} seconds` : `exited with code ${exitCode}${said && ` (${said})`}`;
  runner.warnOnce({ cause: `the notify command ${how}`, next: "Correct `notify` in .decree/config.yml." });
}
