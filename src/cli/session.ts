import { keepAwake } from "../os/child.ts";
import { abortOnSignals, exitCodeOfSignal } from "../os/signals.ts";
import { parseDuration, SECOND, systemClock } from "../os/time.ts";
import { EXIT, problemOf, usageError } from "../os/user-error.ts";
import type { AiTool } from "../project/config/ai-tools.ts";
import type { LoadedConfig } from "../project/config/load.ts";
import type { Project } from "../project/layout.ts";
import { findOverlooked } from "../project/queue/overlooked.ts";
import { loadSyncedConfig } from "../project/routines/registry.ts";
import { costCannotBeHeld, hasCostLimit } from "../runner/budget.ts";
import { unlockCheckout } from "../runner/checkout-lock.ts";
import { followControl } from "../runner/control.ts";
import { type Emit, type RunEvent, type Stop, Stopped } from "../runner/events.ts";
import type { Source } from "../runner/job.ts";
import { keepPruning } from "../runner/keep-runs.ts";
import { createRunner, type Limits, type Runner, type RunnerOptions } from "../runner/runner.ts";
import { afterAll, beforeAll, work } from "../runner/work.ts";
import { type Workers, workTogether } from "../runner/workers.ts";
import { upgradeState } from "../runs/upgrade.ts";
import type { LiveView } from "./live/view.ts";
import type { Notifier } from "./notify.ts";
import { jsonLine, jsonRenderer, plainRenderer } from "./render/events.ts";
import { openStreams } from "./render/streams.ts";
import { perWorker } from "./render/workers.ts";
import type { Invocation } from "./table.ts";
import { isTerminal } from "./terminal.ts";

interface SessionOptions extends Pick<RunnerOptions, "command" | "looping" | "parallel"> {
  project: Project;
  /** The config, if the command has loaded it already. */
  loaded?: LoadedConfig;
  invocation: Invocation;
  /** The AI CLI that each agent's file names. */
  tools?: (AiTool | undefined)[];
  openSource(runner: Runner): Source | Workers;
  /** Leaves out beforeAll and afterAll. */
  withoutHooks?: boolean;
  withoutNotices?: boolean;
  /** Sees every event. */
  listen?(event: RunEvent): void;
  /** Gives the summary to print once the live view has closed: text for stdout or stderr, or events for `--json`. */
  closing?(): { out?: string; err?: string; event?: object | object[] };
}

/** What `process`, `daemon`, `routine` and `agent` share: signals, rendering, the live view and the exit code. */
export async function runSession(options: SessionOptions): Promise<number> {
  const { project, loaded = loadSyncedConfig(project), invocation, command, looping, parallel } = options;
  const limits = readBudgetFlags(invocation);
  upgradeState(project);
  const signals = abortOnSignals();
  const { signal } = signals;
  const streams = openStreams(signal);
  const awake = sleepInhibitor(() => runner.config.keep_awake);
  let view: LiveView | undefined;
  let notifier: Notifier | undefined;
  let deadLetters = 0;
  const through = (write: typeof streams.out, fd: 1 | 2): typeof write => {
    const onScreen = isTerminal(fd);
    return (data) => (view && onScreen ? void view.write(data) : write(data));
  };
  const render = invocation.json
    ? perWorker(jsonRenderer, streams.out, streams.err, false)
    : perWorker(
        (out, err) => plainRenderer(out, err, command === "daemon"),
        through(streams.out, 1),
        through(streams.err, 2),
        true,
      );
  const emit: Emit = (event) => {
    if (event.type === "follow_up_refused" || (event.type === "run_finished" && event.record.outcome === "dead")) {
      deadLetters++;
    }
    options.listen?.(event);
    awake.show(event);
    notifier?.show(event);
    view?.show(event);
    return render(event);
  };
  const mode = { command, limits, looping, parallel, attended: !invocation.json && isTerminal(0) && isTerminal(1) };
  const runner = createRunner({ project, config: loaded.config, clock: systemClock, emit, signal, ...mode });
  if (!invocation.json && isTerminal(1) && process.env.TERM !== "dumb") {
    view = (await import("./live/view.ts")).startLiveView(runner, signals);
  }

  // A daemon's or an agent's config may gain the key later.
  if (!options.withoutNotices && (looping || runner.config.notify))
    notifier = (await import("./notify.ts")).openNotifier(runner);

  let stop: Stop | undefined;
  let source: Source | Workers | undefined;
  try {
    using _control = followControl(runner);
    using _pruning = keepPruning(runner);
    [...loaded.warnings, ...findOverlooked(project)].forEach(runner.warnOnce);
    for (const tool of options.tools ?? [undefined]) await warnIfCostUnknown(runner, tool);
    source = options.openSource(runner);
    if (!options.withoutHooks) await beforeAll(runner, "workers" in source ? {} : source);
    const working = "workers" in source ? workTogether(runner, source) : work(runner, source);
    const error = await working.catch((thrown: unknown) => thrown);
    if (!options.withoutHooks) await afterAll(runner, error);
    if (error) throw error;
  } catch (error) {
    const problem = problemOf(error);
    stop = error instanceof Stopped ? error.stop : problem && { kind: "failed", problem };
    if (!stop) throw error;
    emit({ type: "stopped", stop });
  } finally {
    source?.[Symbol.dispose]?.();
    unlockCheckout(runner);
    awake.close();
    view?.close();
  }
  const { out, err, event } = options.closing?.() ?? {};
  if (invocation.json && event) streams.out([event].flat().map(jsonLine).join(""));
  if (!invocation.json && out) streams.out(out);
  if (!invocation.json && err) streams.err(err);
  await notifier?.close(stop);
  await streams.flush();
  return exitCode(runner, stop, deadLetters);
}

function exitCode({ looping, signal }: Runner, stop: Stop | undefined, deadLetters: number): number {
  if (looping && (stop?.kind === "signal" || stop?.kind === "quit")) return EXIT.ok;
  if (stop?.kind === "signal") return exitCodeOfSignal(signal);
  if (stop?.kind === "failed" || (deadLetters > 0 && !looping)) return EXIT.failed;
  return stop ? EXIT.stoppedEarly : EXIT.ok;
}

async function warnIfCostUnknown(runner: Runner, named?: AiTool): Promise<void> {
  if (!hasCostLimit(runner)) return;
  const { ADAPTERS, chooseTool } = await import("../ai/tools.ts");
  const tool = chooseTool(runner.config, named, runner.command.startsWith("agent "));
  if (tool && (tool === "command" || !ADAPTERS[tool].reportsCost)) runner.warnOnce(costCannotBeHeld(tool));
}

function readBudgetFlags(invocation: Invocation): Limits {
  const read = (flag: string, parse: (text: string) => number | undefined, wanted: string): number | undefined => {
    const text = invocation.value(flag);
    if (text === undefined) return undefined;
    const value = parse(text.trim());
    if (value === undefined) throw usageError(`invalid value '${text}' for --${flag}`, `Give ${wanted}.`);
    return value;
  };
  return {
    runs: read("max-runs", readWholeNumber, "a whole number"),
    ms: read("max-time", parseDuration, "a length of time, such as 90m or 8h"),
    usd: read("max-cost", readDollars, "US dollars, such as 5 or 0.50"),
  };
}

function readWholeNumber(text: string): number | undefined {
  return /^\d+$/.test(text) ? Number(text) : undefined;
}

function readDollars(text: string): number | undefined {
  return /^\$?(\d+\.?\d*|\.\d+)$/.test(text) ? Number(text.replace("$", "")) : undefined;
}

/** Sleep is blocked or allowed only after this delay, so that short runs and short gaps change nothing. */
const INHIBIT_AFTER_MS = 3 * SECOND;

/** Keeps the machine awake while a run, with any wait inside it, goes on for long. */
function sleepInhibitor(wanted: () => boolean): { show(event: RunEvent): void; close(): void } {
  /** The workers that have a run. */
  const running = new Set<string | undefined>();
  let timer: Timer | undefined;
  let release: (() => void) | undefined;
  const letGo = (): void => {
    release?.();
    release = undefined;
  };
  const decide = (): void => {
    timer = undefined;
    if (running.size === 0 || !wanted()) letGo();
    else release ??= keepAwake("decree is running work");
  };
  return {
    show(event) {
      const betweenRuns = event.type === "run_finished" || (event.type === "wait_started" && event.id === undefined);
      const goesOn = event.type === "run_started" || (event.type === "wait_ended" && event.id !== undefined);
      if (!goesOn && !betweenRuns) return;
      if (betweenRuns) running.delete(event.worker);
      else running.add(event.worker);
      timer ??= setTimeout(decide, INHIBIT_AFTER_MS);
    },
    close() {
      clearTimeout(timer);
      letGo();
    },
  };
}
