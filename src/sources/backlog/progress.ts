import { singleSpaced } from "../../os/text.ts";
import { STILL_MS, settlesAt } from "../../os/watch.ts";
import type { Runner } from "../../runner/runner.ts";
import type { Candidate, Selection } from "./select.ts";
import type { Tasks } from "./tasks.ts";
import { missingFile, type Worker } from "./worker.ts";

/** Turns an agent's many looks at the board into events, each thing said once. */
interface ProgressTeller {
  seen(worker: Worker, tasks: Tasks, selection: Selection): void;
  starting(candidate: Candidate): void;
  succeeded(): void;
  idle(worker: Worker): void;
  awake(): void;
  /** How soon to look again, because a file that could not be read may have been half written. */
  dueInMs(): number;
}

export function progressTeller(runner: Runner): ProgressTeller {
  const { emit, clock } = runner;
  let done = 0;
  let told = new Set<string>();
  let counted = "";
  let isIdle = false;
  let unsettled = false;
  return {
    seen(worker, tasks, { skipped, left }) {
      const { name, file } = worker.agent;
      (file?.warnings ?? [missingFile(runner.project, name)]).forEach(runner.warnOnce);
      tasks.warnings.forEach(runner.warnOnce);
      const settled = tasks.unreadable.filter(({ path }) => !runner.looping || !settlesAt(path, clock.now()));
      unsettled = settled.length < tasks.unreadable.length;
      for (const { problem } of settled) runner.warnOnce(problem);
      const unreadable = new Set(tasks.unreadable.map(({ id }) => id));
      const before = told;
      told = new Set();
      for (const { id, reason } of skipped.filter(({ id }) => !unreadable.has(id))) {
        // A blocker that only changes status or hands is no news.
        const gist = `${id} ${reason.replace(/ \([^()]*\)/g, "")}`;
        if (!before.has(gist)) emit({ type: "note", text: `Passing over ${id}: ${reason}` });
        told.add(gist);
      }
      if (counted !== `${done} ${left}`) emit({ type: "tasks_counted", done, left });
      counted = `${done} ${left}`;
    },
    starting({ id, title, claim }) {
      emit({ type: "note", text: `${claim ? "Going on with" : "Starting"} ${id}: ${singleSpaced(title)}` });
    },
    succeeded: () => void done++,
    idle({ handle }) {
      if (isIdle) return;
      emit({ type: "note", text: `No task is ready for ${handle}.${runner.looping ? " Watching the board." : ""}` });
      if (runner.looping) emit({ type: "wait_started", kind: "idle", reason: `waiting for a task for ${handle}` });
      isIdle = runner.looping === true;
    },
    awake() {
      if (isIdle) emit({ type: "wait_ended", kind: "idle" });
      isIdle = false;
    },
    dueInMs: () => (unsettled ? STILL_MS : Number.POSITIVE_INFINITY),
  };
}
