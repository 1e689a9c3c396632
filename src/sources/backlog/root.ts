import { mkdirSync, realpathSync } from "node:fs";
import { resolve } from "node:path";
import { statOf } from "../../os/files.ts";
import { UserError } from "../../os/user-error.ts";
import { writeAtomic } from "../../os/writes.ts";
import { findProject, type Project, projectAt, requireProject } from "../../project/layout.ts";
import { listAgents } from "../../project/messages/agents.ts";
import { findBoard } from "./board.ts";

/** The project that agents work in. A letsdo project has no `.decree/`, and is known by its board. */
export function findAgentProject(): Project {
  const named = process.env.LETSDO_ROOT;
  if (named) {
    if (statOf(named)?.isDirectory()) return projectAt(realpathSync(named));
    throw new UserError({ cause: `LETSDO_ROOT is not a folder: ${resolve(named)}`, next: "Correct it, or unset it." });
  }
  const here = projectAt(process.cwd());
  const [project, board] = [findProject(), findBoard(here.root)];
  const ofBoard = board && `${here.root}/`.startsWith(`${board.root}/`) ? projectAt(board.root) : undefined;
  const inner = [here, ofBoard].find(
    (each) => board && each && each.root.length > (project?.root.length ?? 0) && listAgents(each).length > 0,
  );
  return inner ?? project ?? ofBoard ?? here;
}

/** The project, which may be a letsdo project with no `.decree/`. */
export function requireAnyProject(): Project {
  const project = findAgentProject();
  const hasAgents = process.env.LETSDO_ROOT || listAgents(project).length > 0 || findBoard(project.root);
  return hasAgents ? project : requireProject();
}

/** Gives a project that never ran `decree init` a place for its runs, which git does not see. */
export function ensureRunFolders(project: Project): void {
  if (statOf(project.dir)) return;
  mkdirSync(project.dir, { recursive: true });
  writeAtomic(`${project.dir}/.gitignore`, "inbox/\noutbox/\nruns/\n.gitignore\n");
}
