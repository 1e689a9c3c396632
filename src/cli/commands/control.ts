// `pause`, `resume` and `stop`.
import { printable } from "../../os/text.ts";
import { withQueueLock } from "../../project/layout.ts";
import { findRunners, isPaused, setPaused } from "../../project/queue/control.ts";
import { projectToWorkIn } from "../find-project.ts";
import type { Invocation } from "../table.ts";

function control(command: "pause" | "resume" | "stop", { print }: Invocation): void {
  const project = projectToWorkIn();
  const wasPaused = isPaused(project);
  // A stop lifts a pause, which would otherwise hold the next night too.
  const runners = withQueueLock(project, () => {
    setPaused(project, command === "pause");
    return findRunners(project, { stop: command === "stop" });
  });
  const each = (fate: string): string[] =>
    runners.length === 0
      ? ["Nothing is running."]
      : runners.map(({ command, pid }) => `decree ${command} (pid ${pid}) ${fate}.`);
  const lines = {
    pause: ["Paused: no run starts until `decree resume`.", ...each("finishes any run that is under way, and waits")],
    resume: wasPaused ? ["Resumed.", ...each("goes on")] : ["The project is not paused."],
    stop: [...each("ends after any run that is under way"), ...(wasPaused ? ["The pause is lifted."] : [])],
  };
  print({ paused: command === "pause", runners }, printable(lines[command].join("\n")));
}

export const pause = { run: (invocation: Invocation): void => control("pause", invocation) };
export const resume = { run: (invocation: Invocation): void => control("resume", invocation) };
export const stop = { run: (invocation: Invocation): void => control("stop", invocation) };
