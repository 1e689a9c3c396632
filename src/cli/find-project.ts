import { existsSync } from "node:fs";
import { orProblem, UserError } from "../os/user-error.ts";
import { findProject, type Project, requireProject } from "../project/layout.ts";

/** Finds the project for `status` and `log`. A letsdo project counts, though it may have no `.decree/` yet. */
export function projectToReport(): Project {
  return upgraded(findProject() ?? loadBoard().requireAnyProject());
}

/** Finds the project for the commands that need `.decree/`. */
export function projectToWorkIn(): Project {
  const project = findProject();
  if (project) return upgraded(project);
  const { listAgents } = require("../project/messages/agents.ts") as typeof import("../project/messages/agents.ts");
  const { findAgentProject, findBoard } = loadBoard();
  const ofAgents = findAgentProject();
  if (listAgents(ofAgents).length === 0 || !findBoard(ofAgents.root)) return requireProject();
  throw new UserError({
    cause: "this project has agents and a Backlog.md board, but no .decree/ yet",
    next: "Run `decree agent` to list them, and `decree agent NAME` to start one. For migrations too, run `decree init`.",
  });
}

/** Moves 1.0's state to its new place. A failure is ignored here: a runner tries again, and then refuses to start. */
export function upgraded(project: Project): Project {
  orProblem(() => upgradeIfOld(project));
  return project;
}

export function upgradeIfOld(project: Project): void {
  if (!existsSync(`${project.dir}/state`)) return;
  (require("../runs/upgrade.ts") as typeof import("../runs/upgrade.ts")).upgradeState(project);
}

/** Loaded on demand, since only a folder without `.decree/` needs the code for task boards. */
function loadBoard(): typeof import("../sources/backlog/board.ts") {
  return require("../sources/backlog/board.ts");
}
