import { existsSync, realpathSync } from "node:fs";
import { dirname, isAbsolute, join, relative, resolve } from "node:path";
import { ifExists, MIB, statOf, writeAtomic } from "../../os/files.ts";
import { singleSpaced } from "../../os/text.ts";
import { UserError } from "../../os/user-error.ts";
import { readUserText } from "../../os/user-text.ts";
import { findProject, type Project, projectAt, requireProject } from "../../project/layout.ts";
import { listAgents } from "../../project/messages/agents.ts";

/** Where a Backlog.md board is. */
interface BoardLocation {
  /** The project's folder, where the `backlog` CLI finds it. */
  root: string;
  /** The folder that holds `tasks/`. */
  dir: string;
  config: string;
}

export interface Board extends BoardLocation {
  /** In order. */
  statuses: string[];
  /** The one named Done, or else the last. */
  doneStatus: string;
  /** That one and those after it, as plain names. A task that has one is not worked, and meets a dependency. */
  closed: Set<string>;
  /** The status of work under way. */
  activeStatus: string;
  /** Highest first. */
  priorities: string[];
  /** In lower case, as file names have it. */
  prefix: string;
  /** The CLI commits each edit. */
  autoCommit: boolean;
}

/** Looks where the `backlog` CLI would, if it were started in `start`. */
export function findBoard(start: string): BoardLocation | undefined {
  for (let root = resolve(start, process.env.BACKLOG_CWD?.trim() ?? ""); ; root = dirname(root)) {
    const place = boardAt(root);
    if (place || root === dirname(root)) return place;
  }
}

export function requireBoard(start: string): Board {
  const place = findBoard(start);
  if (!place) {
    const cause = `there is no Backlog.md board in ${resolve(start, process.env.BACKLOG_CWD ?? "")} or above it`;
    throw new UserError({ cause, next: "Run `backlog init` in your project's folder." });
  }
  const text = readConfig(place.config);
  const statuses = listIn(text, "statuses", place.config) ?? ["To Do", "In Progress", "Done"];
  const [initial, named] = [scalarIn(text, "default_status"), indexOfName(statuses, "Done")];
  const doneAt = named < 0 ? statuses.length - 1 : named;
  // Some boards list Done before the statuses that lead to it.
  const leadsToDone = (status: string): boolean =>
    ACTIVE.test(plainName(status)) || indexOfName([initial], status) === 0;
  const isEarly = doneAt === 0 || statuses.slice(doneAt + 1).some(leadsToDone);
  const closed = new Set(statuses.slice(doneAt, isEarly ? doneAt + 1 : undefined).map(plainName));
  const open = statuses.filter((status) => !closed.has(plainName(status)));
  return {
    ...place,
    statuses,
    doneStatus: statuses[doneAt] ?? "",
    closed,
    activeStatus: activeAmong(open, initial),
    autoCommit: scalarIn(text, "auto_?[cC]ommit").toLowerCase() === "true",
    priorities: listIn(text, "priorities", place.config) ?? ["High", "Medium", "Low"],
    prefix: scalarIn(text, "task_prefix").toLowerCase() || "task",
  };
}

/** Statuses, priorities, types and labels are the same whatever their letter case and spacing. */
export function plainName(name: string): string {
  return singleSpaced(name.trim().toLowerCase());
}

export function indexOfName(names: string[], name: string): number {
  const wanted = plainName(name);
  return names.findIndex((each) => plainName(each) === wanted);
}

function boardAt(root: string): BoardLocation | undefined {
  const folders = [join(root, "backlog"), join(root, ".backlog")] as const;
  const rootConfig = join(root, "backlog.config.yml");
  const text = readConfig(rootConfig);
  if (scalarIn(text, "project_name")) {
    const named = scalarIn(text, "backlog_?[dD]irectory");
    const inside = !isAbsolute(named) && !/^(\.\.(\/|$)|$)/.test(relative(root, join(root, named)));
    const dir = inside ? resolve(root, named) : (folders.find((folder) => existsSync(folder)) ?? folders[0]);
    return { root, dir, config: rootConfig };
  }
  const configs = folders.flatMap((folder) => [`${folder}/config.yml`, `${folder}/config.yaml`]);
  const config = configs.find((path) => statOf(path)?.isFile());
  if (config) return { root, dir: dirname(config), config };
  if (!existsSync(join(root, "backlog.json"))) return undefined;
  return { root, dir: folders[0], config: `${folders[0]}/config.yml` };
}

function readConfig(path: string): string {
  return ifExists(() => readUserText(path, path, MIB)) ?? "";
}

/** One value of the config. The CLI reads it a line at a time, so the file as a whole need not be valid YAML. */
function scalarIn(text: string, key: string): string {
  const lines = [...text.matchAll(new RegExp(`^[ \\t]*${key}[ \\t]*:(.*)`, "gm"))];
  return (lines.at(-1)?.[1] ?? "").replace(/['"]/g, "").trim();
}

function listIn(text: string, key: string, file: string): string[] | undefined {
  const block = [...text.matchAll(new RegExp(`^${key}[ \\t]*:(.*(?:\\r?\\n(?![A-Za-z_]).*)*)`, "gm"))].at(-1);
  if (!block) return undefined;
  let list: unknown;
  try {
    list = (Bun.YAML.parse(`list: ${block[1]}`) as { list: unknown }).list ?? [];
  } catch {
    // Reported below, as any other value that is not a list.
  }
  if (!Array.isArray(list) || list.some((item) => typeof item === "object")) {
    const line = text.slice(0, block.index).split("\n").length;
    const next = `Write it as ${key}: ["First", "Second"].`;
    throw new UserError({ file, line, cause: `${key} is not a list`, next });
  }
  const names = list.map((item) => String(item).trim()).filter(Boolean);
  return names.length > 0 ? names : undefined;
}

const ACTIVE = /^(in[-_ ]?progress|doing|active|started|wip)$/;

/** The status of work under way. The config names none: one like "In Progress", else the one after `initial`. */
function activeAmong(open: string[], initial: string): string {
  const named = open.find((status) => ACTIVE.test(plainName(status)));
  const first = Math.max(0, indexOfName(open, initial));
  return named ?? open[first + 1] ?? open[first] ?? initial;
}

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
  writeAtomic(`${project.dir}/.gitignore`, "inbox/\noutbox/\nruns/\n.gitignore\n");
}
