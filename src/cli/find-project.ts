import { UserError } from "../os/user-error.ts";
import { findProject, type Project, requireProject } from "../project/layout.ts";

/** A letsdo project has no `.decree/` until an agent has run. The board's code is loaded only then. */
export function projectToReport(): Project {
  return findProject() ?? loadAgentRoot().requireAnyProject();
}

/** For the commands that need `.decree/`. */
export function projectToWorkIn(): Project {
  const project = findProject();
  if (project) return project;
  const { listAgents } = require("../project/agents.ts") as typeof import("../project/agents.ts");
  const { findBoard } = require("../sources/backlog/board.ts") as typeof import("../sources/backlog/board.ts");
  const ofAgents = loadAgentRoot().findAgentProject();
  if (listAgents(ofAgents).length === 0 || !findBoard(ofAgents.root)) return requireProject();
  throw new UserError({
    cause: "this project has agents and a Backlog.md board, but no .decree/ yet",
    next: "Run `decree agent` to list them, and `decree agent NAME` to start one. For migrations too, run `decree init`.",
  });
}

function loadAgentRoot(): typeof import("../sources/backlog/root.ts") {
  return require("../sources/backlog/root.ts");
}
