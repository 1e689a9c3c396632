import { accessSync, constants, existsSync, lstatSync, mkdirSync, realpathSync } from "node:fs";
import { homedir } from "node:os";
import { basename, dirname, isAbsolute, join, relative } from "node:path";
import { ifExists, listNames, sortByBytes, statOf } from "../os/files.ts";
import { findGitFolder } from "../os/git.ts";
import { withFolderLock } from "../os/lock.ts";
import { shortSum } from "../os/text.ts";
import { orProblem, type Problem, UserError } from "../os/user-error.ts";

/** The absolute paths of one project. Any of them but `root` may be missing. */
export interface Project {
  root: string;
  dir: string;
  config: string;
  router: string;
  ledger: string;
  sums: string;
  receipts: string;
  migrations: string;
  cron: string;
  prompts: string;
  routines: string;
  inbox: string;
  dead: string;
  outbox: string;
  refused: string;
  skipped: string;
  runs: string;
  /** Private, and outside the working tree, where no routine tidies it away. */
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
    receipts: `${dir}/receipts`,
    migrations: `${dir}/migrations`,
    cron: `${dir}/cron`,
    prompts: `${dir}/prompts`,
    routines: `${dir}/routines`,
    inbox: `${dir}/inbox`,
    dead: `${dir}/inbox/dead`,
    outbox: `${dir}/outbox`,
    refused: `${dir}/outbox/dead`,
    skipped: `${dir}/inbox/skipped`,
    runs: `${dir}/runs`,
    state: stateFolder(root),
  };
}

/** In git's folder if there is one. State that was begun outside it stays there, since a run may call `git init`. */
function stateFolder(root: string): string {
  const { DECREE_JOURNAL } = process.env;
  // A routine may change HOME, and its `decree` commands must still find their run.
  if (DECREE_JOURNAL && checkoutOfRun() === root) return dirname(dirname(DECREE_JOURNAL));
  const outside = `${stateHome()}/projects/${shortSum(root)}`;
  const git = existsSync(outside) ? undefined : findGitFolder(root);
  if (!git) return outside;
  return `${git.gitDir}/decree${git.top === root ? "" : `-${shortSum(relative(git.top, root))}`}`;
}

export function stateHome(): string {
  const { XDG_STATE_HOME: named = "" } = process.env;
  return `${isAbsolute(named) ? named : `${homedir()}/.local/state`}/decree`;
}

/** The root of the project whose run started this process, if one did. */
export function checkoutOfRun(): string | undefined {
  return process.env.DECREE_CHECKOUT || process.env.DECREE_PROJECT_ROOT || undefined;
}

/** What `init` writes in `.decree/`. A project's first landing commits these. */
export const STARTER_FILES: string[] = [
  ...[".gitignore", ".gitattributes", "config.yml", "processed.md", "router.md"],
  ...["migration", "routine", "sow"].map((name) => `prompts/${name}.md`),
  ...["develop", "rust-develop", "git-baseline", "git-stash-changes"].map((name) => `routines/${name}.sh`),
];

/** Choosing a job, and every change to the queue or the ledger by a command, happens inside this. */
export function withQueueLock<T>(project: Project, change: () => T): T {
  if (!existsSync(project.state)) makeStateFolder(project);
  return withFolderLock(project.state, change);
}

export function makeStateFolder({ state }: Project): void {
  const { problem } = orProblem(() => {
    mkdirSync(state, { recursive: true, mode: 0o700 });
    accessSync(state, constants.W_OK);
  });
  if (!problem) return;
  const next = state.includes("/decree/projects/")
    ? "Set XDG_STATE_HOME to a folder that you can write to."
    : problem.next;
  throw new UserError({ file: state, cause: `the private state cannot be kept here: ${problem.cause}`, next });
}

/** The nearest folder, from `start` upward, that holds `.decree/`. */
export function findProject(start: string = process.cwd()): Project | undefined {
  for (let root = start; ; root = dirname(root)) {
    // Inside a run's worktree, commands act on the real project.
    if (root === process.env.DECREE_PROJECT_ROOT && process.env.DECREE_CHECKOUT)
      return projectAt(process.env.DECREE_CHECKOUT);
    const dir = join(root, ".decree");
    // In the home folder, `.decree/` may hold nothing but shared routines.
    if (statOf(dir)?.isDirectory() && (existsSync(`${dir}/config.yml`) || !isHome(root))) return projectAt(root);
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

/** Whether a path lies in the `.decree/` of any project. */
export const isInDecreeFolder = (path: string): boolean => /(^|\/)\.decree\//.test(path);
