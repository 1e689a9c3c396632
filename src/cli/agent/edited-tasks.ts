import { orProblem } from "../../os/user-error.ts";
import type { Project } from "../../project/layout.ts";
import { requireBoard } from "../../sources/backlog/board.ts";
import { listClaims } from "../../sources/backlog/claims.ts";
import { wasEditedSince } from "../../sources/backlog/give-up.ts";
import { taskReader } from "../../sources/backlog/tasks.ts";
import { readWorker } from "../../sources/backlog/worker.ts";

interface EditedTask {
  task: string;
  /** Its letter's. */
  path: string;
  finished: boolean;
}

/** The tasks edited since they were given up. Their letters no longer count, but stay until their agent next runs. */
export function listEditedTasks(project: Project, folder: string): EditedTask[] {
  const letters = listClaims(project, folder);
  const tasks = letters.length > 0 ? orProblem(() => taskReader()(requireBoard(project.root))).value : undefined;
  if (!tasks) return [];
  return letters
    .filter((letter) => wasEditedSince(letter, tasks))
    .map(({ agent, task, key, path }) => {
      const worker = orProblem(() => readWorker(project, agent, tasks.board)).value;
      return { task, path, finished: tasks.byKey.get(key)?.some((each) => worker?.hasFinished(each)) ?? false };
    });
}
