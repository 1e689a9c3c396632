import { existsSync, lstatSync, realpathSync } from "node:fs";
import { homedir } from "node:os";
import { basename, dirname, join } from "node:path";
import { ifExists, listNames, sortByBytes, statOf } from "../os/files.ts";
import { type Problem, UserError } from "../os/user-error.ts";
import { writeAtomic } from "../os/writes.ts";

/** The absolute paths of one project. Any of them but `root` may be missing. */
export interface Project {
  root: string;
  dir: string;
  config: string;
  router: string;
  ledger: string;
  sums: string;
  migrations: string;
  cron: string;
  prompts: string;
  routines: string;
  inbox: string;
  dead: string;
  outbox: string;
  refused: string;
  runs: string;
  state: string;
}

export function projectAt(root: string): Project {
  const dir = join(root, ".decree");
  return {
    root,
    dir,
    config: `${dir}/config.yml`,
    router: `${dir}/router.md`,
    ledger: `${dir}/processed.md`,
    sums: `${dir}/processed.sum`,
    migrations: `${dir}/migrations`,
    cron: `${dir}/cron`,
    prompts: `${dir}/prompts`,
    routines: `${dir}/routines`,
    inbox: `${dir}/inbox`,
    dead: `${dir}/inbox/dead`,
    outbox: `${dir}/outbox`,
    refused: `${dir}/outbox/dead`,
    runs: `${dir}/runs`,
    state: `${dir}/state`,
  };
}

/** The nearest folder, from `start` upward, that holds `.decree/`. */
export function findProject(start: string = process.cwd()): Project | undefined {
  for (let root = start; ; root = dirname(root)) {
    const project = projectAt(root);
    // In the home folder, `.decree/` may hold nothing but shared routines.
    if (statOf(project.dir)?.isDirectory() && (existsSync(project.config) || !isHome(root))) return project;
    if (root === dirname(root)) return undefined;
  }
}

function isHome(dir: string): boolean {
  return dir === ifExists(() => realpathSync(homedir()));
}

export function requireProject(): Project {
  const project = findProject();
  if (project) return project;
  throw new UserError({
    cause: "not inside a decree project (no .decree/ here or above)",
    next: "Run `decree init` in your project's folder.",
  });
}

/** A path as messages show it: from the project's root. */
export function shown(project: Project, path: string): string {
  return path.startsWith(`${project.root}/`) ? path.slice(project.root.length + 1) : path;
}

/** The path of a private file, after making sure that its folder exists and is ignored by git. */
export function stateFile(project: Project, name: string): string {
  const ignore = `${project.state}/.gitignore`;
  if (!existsSync(ignore)) writeAtomic(ignore, "*\n");
  return `${project.state}/${name}`;
}

/** Hidden files, and what editors and macOS leave beside a real one. */
export function isStray(name: string): boolean {
  return name.startsWith(".") || name.startsWith("~$") || name.endsWith("~") || /^#.*#$/.test(name);
}

export function isMarkdown(name: string): boolean {
  // One test, as it runs on every name of a large folder. Other strays do not end in `.md`.
  return /^(?!\.|~\$).*\.md$/is.test(name);
}

/** The `*.md` names directly in a folder, in byte order. */
export function listMarkdown(dir: string): string[] {
  return sortByBytes(listNames(dir).filter(isMarkdown));
}

/** For a name that a folder lists, but that leads to no file. Undefined too if the file has simply gone. */
export function whyUnopenable(project: Project, path: string): Problem | undefined {
  if (existsSync(path)) return undefined;
  const file = shown(project, path);
  if (basename(path).includes("\ufffd")) return { file, cause: "this name is not UTF-8", next: "Rename the file." };
  if (!lstatSync(path, { throwIfNoEntry: false })) return undefined;
  return { file, cause: "this link leads to no file", next: "Remove the link." };
}

export function stemOf(name: string): string {
  return name.replace(/\.md$/i, "");
}
