import { existsSync } from "node:fs";
import { orProblem, UserError } from "../os/user-error.ts";
import { findProject, type Project, requireProject } from "../project/layout.ts";

/** A letsdo project has no `.decree/` until an agent has run. The board's code is loaded only then. */
export function projectToReport(): Project {
  return upgraded(findProject() ?? loadAgentRoot().requireAnyProject());
}

/** For the commands that need `.decree/`. */
export function projectToWorkIn(): Project {
  const project = findProject();
  if (project) return upgraded(project);
  const { listAgents } = require("../project/messages/agents.ts") as typeof import("../project/messages/agents.ts");
  const { findBoard } = require("../sources/backlog/board.ts") as typeof import("../sources/backlog/board.ts");
  const ofAgents = loadAgentRoot().findAgentProject();
  if (listAgents(ofAgents).length === 0 || !findBoard(ofAgents.root)) return requireProject();
  throw new UserError({
    cause: "this project has agents and a Backlog.md board, but no .decree/ yet",
    next: "Run `decree agent` to list them, and `decree agent NAME` to start one. For migrations too, run `decree init`.",
  });
}

/** Where 1.0's state cannot be moved yet, a runner refuses to start, and other commands do without it. */
export function upgraded(project: Project): Project {
  if (!existsSync(`${project.dir}/state`)) return project;
  const { upgradeState } = require("../runs/upgrade.ts") as typeof import("../runs/upgrade.ts");
  orProblem(() => upgradeState(project));
  return project;
}

function loadAgentRoot(): typeof import("../sources/backlog/root.ts") {
  return require("../sources/backlog/root.ts");
}
