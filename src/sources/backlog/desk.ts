import type { Runner } from "../../runner/runner.ts";
import type { Settings } from "./settings.ts";
import type { Task, Tasks } from "./tasks.ts";
import type { Worker } from "./worker.ts";

/** What an agent works with during one run. */
export interface Desk {
  runner: Runner;
  settings: Settings;
  worker: Worker;
  /** Reads the board as it is now. */
  readTasks(): Tasks;
  onSuccess(): void;
}

/** A task as it is now. The CLI writes in place, so a file that cannot be read gets a moment to become whole. */
export async function lookUp({ runner, readTasks }: Desk, key: string): Promise<{ tasks: Tasks; task?: Task }> {
  for (let looks = 1; ; looks++) {
    const tasks = readTasks();
    const task = tasks.byKey.get(key)?.[0];
    if (task || tasks.unreadable.length === 0 || looks === 3) return { tasks, task };
    await runner.clock.sleep(100);
  }
}
