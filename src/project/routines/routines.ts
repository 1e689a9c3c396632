import { realpathSync } from "node:fs";
import { homedir } from "node:os";
import { resolve } from "node:path";
import { selfCommand } from "../../os/child.ts";
import { ifExists, listNames, readHead, sortByBytes, statIfReadable, statOf } from "../../os/files.ts";
import { didYouMean } from "../../os/text.ts";
import { orProblem, UserError } from "../../os/user-error.ts";
import { endsLinesWithCr } from "../../os/user-text.ts";
import type { Config, RegistryEntry } from "../config/schema.ts";
import { isStray, type Project, shown, stemOf } from "../layout.ts";
import { hasDescription, isMarkdownPath } from "./markdown.ts";
import { replacementFor } from "./shipped.ts";

export interface Routine {
  name: string;
  path: string;
  shared: boolean;
  size: number;
  /** Whether it may be listed, routed to or run. A hook runs either way. */
  active: boolean;
  entry?: RegistryEntry;
}

/** The folder of shared routines, if one is set. */
export function sharedFolder(project: Project, config: Config): string | undefined {
  const source = config.routine_source.trim();
  return source ? resolve(project.root, source.replace(/^~(?=\/|$)/, homedir)) : undefined;
}

/** Every script, the project's hiding a shared one of the same name, sorted by name. */
function listRoutines(project: Project, config: Config): Routine[] {
  const shared = sharedFolder(project, config);
  const names = new Set([...listScripts(project.routines), ...(shared ? listScripts(shared) : [])]);
  return sortByBytes([...names]).flatMap((name) => locate(project, config, name) ?? []);
}

export function activeRoutines(project: Project, config: Config): Routine[] {
  return listRoutines(project, config).filter((routine) => routine.active);
}

/** The names of the scripts under a folder, at any depth and through links. */
export function listScripts(dir: string, prefix = "", visited: string[] = []): string[] {
  const real = ifExists(() => realpathSync(dir));
  if (real === undefined || visited.includes(real)) return [];
  return sortByBytes(listNames(dir).filter((name) => !isStray(name))).flatMap((name) => {
    const stat = statIfReadable(`${dir}/${name}`);
    if (stat?.isDirectory()) return listScripts(`${dir}/${name}`, `${prefix}${name}/`, [...visited, real]);
    const isRoutine = name.endsWith(".sh") || (/\.(md|MD)$/.test(name) && hasDescription(`${dir}/${name}`));
    return stat?.isFile() && isRoutine ? [prefix + name.slice(0, -3)] : [];
  });
}

/** Finds a script on disk, active or not, by its name as people type it: with its ending, or in another letter case. */
export function findRoutine(project: Project, config: Config, typed: string): Routine | undefined {
  const name = typed.trim();
  if (!staysInside(name)) return undefined;
  const exact = locate(project, config, name);
  if (exact) return exact;
  const bare = name.replace(/\.(sh|md)$/i, "").toLowerCase();
  const alike = listRoutines(project, config).filter((routine) => routine.name.toLowerCase() === bare);
  return alike.length === 1 ? alike[0] : undefined;
}

/** The active routine of this name, or an error that says why there is none. */
export function requireRoutine(project: Project, config: Config, name: string): Routine {
  const routine = findRoutine(project, config, name);
  if (routine?.active) return routine;
  if (routine) {
    const next = `Set \`enabled: true\` for it under ${routine.shared ? "shared_routines" : "routines"} in .decree/config.yml.`;
    throw new UserError({ cause: `routine disabled: ${name}`, next });
  }
  throw new UserError({ cause: `routine not found: ${name}`, next: adviceForMissing(project, config, name) });
}

function adviceForMissing(project: Project, config: Config, name: string): string {
  if (!staysInside(name)) return "A routine's name cannot lead outside .decree/routines/.";
  const markdown = `${project.routines}/${stemOf(name)}.md`;
  if (statOf(markdown)?.isFile())
    return `${shown(project, markdown)} is a routine once it is UTF-8 and opens with \`---\`, \`description: …\` and \`---\`.`;
  const paths = ["", ".SH", ".bash", ".sh.txt"].map((ending) => `${project.routines}/${name}${ending}`);
  const misnamed = paths.find((path) => statOf(path)?.isFile());
  if (misnamed) return `Rename ${shown(project, misnamed)}, so that it ends in .sh.`;
  const names = activeRoutines(project, config).map((each) => each.name);
  return didYouMean(name, names) ?? "Run `decree routine` to list the routines.";
}

export function defaultRoutine(config: Config): string {
  return config.default_routine.trim() || "develop";
}

/** The command that runs a script. One saved with CRLF, CR or a BOM, which bash would misread, is cleaned first. */
export function scriptCommand(bash: string, path: string): string[] {
  if (isMarkdownPath(path)) return [...selfCommand(), "answer", path];
  const replacement = replacementFor(path);
  if (replacement) return [bash, "-c", replacement, path];
  // If it cannot be read, or an attempt has deleted it, bash will report that.
  const head = orProblem(() => readHead(path, 512)).value?.toString("latin1") ?? "";
  const hasBom = head.startsWith("\xef\xbb\xbf");
  const loneCr = endsLinesWithCr(head);
  if (!hasBom && !loneCr && !head.includes("\r\n")) return [bash, path];
  const tr = loneCr ? "tr '\\r' '\\n'" : "tr -d '\\r'";
  return [bash, "-c", `eval "$(tail -c +${hasBom ? 4 : 1} "$0" | LC_ALL=C ${tr})"`, path];
}

function staysInside(name: string): boolean {
  return name.length < 1000 && name.split("/").every((part) => !/^\.{0,2}$|\0|^.{250}/s.test(part));
}

/** The project's script of this name, or else the shared one. A shared script is active only if its entry says so. */
function locate(project: Project, config: Config, name: string): Routine | undefined {
  const own = fileIn(project.routines, name);
  const shared = !own;
  const file = own ?? fileIn(sharedFolder(project, config), name);
  if (!file) return undefined;
  const registry = shared ? config.shared_routines : config.routines;
  const entry = Object.hasOwn(registry, name) ? registry[name] : undefined;
  return { name, ...file, shared, active: entry?.enabled ?? !shared, entry };
}

/** A script comes before a markdown file of its name, which may be its documentation. */
function fileIn(folder: string | undefined, name: string): Pick<Routine, "path" | "size"> | undefined {
  for (const ending of folder ? [".sh", ".md", ".MD"] : []) {
    const path = `${folder}/${name}${ending}`;
    const stat = statOf(path);
    if (stat?.isFile() && (ending === ".sh" || hasDescription(path))) return { path, size: stat.size };
  }
  return undefined;
}
