import { findProject, type Project } from "../project/layout.ts";

/** A letsdo project has no `.decree/` until an agent has run. The board's code is loaded only then. */
export async function projectToReport(): Promise<Project> {
  return findProject() ?? (await import("../sources/backlog/root.ts")).requireAnyProject();
}
