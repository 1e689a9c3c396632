// What a worktree needs besides the committed files: its dependencies, and the ignored files that the project names.
import { cpSync, existsSync, readFileSync, rmSync } from "node:fs";
import { dirname, relative } from "node:path";
import { statIfReadable } from "../os/files.ts";
import { runGit } from "../os/git.ts";
import { shortSum } from "../os/text.ts";
import { type Repository, toText } from "./repository.ts";

/** Each lockfile's install command. The builds of cargo and go fetch what they need by themselves. */
const LOCKFILES: Record<string, string> = {
  "pnpm-lock.yaml": "pnpm install --frozen-lockfile",
  "yarn.lock": "yarn install --frozen-lockfile",
  "bun.lock": "bun install --frozen-lockfile",
  "bun.lockb": "bun install --frozen-lockfile",
  "npm-shrinkwrap.json": "npm ci",
  "package-lock.json": "npm ci",
  "uv.lock": "uv sync --frozen",
  "poetry.lock": "poetry install",
  "Gemfile.lock": "bundle install",
  "composer.lock": "composer install",
  "Cargo.lock": "",
  "go.sum": "",
};
const isForNode = (name: string): boolean => /^(pnpm|yarn|bun|npm)/.test(LOCKFILES[name] ?? "");

export interface Setup {
  /** A shell command for the project's folder. Empty for none. */
  command: string;
  /** From the project's folder. */
  lockfiles: string[];
  /** Changes when the command or a lockfile does. */
  sum: string;
}

/** The configured setup, or else the one that follows from the nearest lockfiles at or above the project's folder. */
export function findSetup(top: string, dir: string, configured: string | undefined): Setup {
  let folder = dir;
  const namesIn = (): string[] => Object.keys(LOCKFILES).filter((name) => existsSync(`${folder}/${name}`));
  while (namesIn().length === 0 && folder.length > top.length) folder = dirname(folder);
  const [names, up] = [namesIn(), relative(dir, folder)];
  // A project that has changed its package manager may still have the old one's lockfile.
  const used = names.filter((name) => LOCKFILES[name] && (!isForNode(name) || name === names.find(isForNode)));
  const derived = [...(up && used.length > 0 ? [`cd ${up}`] : []), ...used.map((name) => LOCKFILES[name])];
  const command = configured?.trim() ?? derived.join(" && ");
  const contents = command ? names.map((name) => Bun.hash(readFileSync(`${folder}/${name}`))) : [];
  return {
    command,
    lockfiles: names.map((name) => (up ? `${up}/${name}` : name)),
    sum: shortSum(`${command} ${contents}`),
  };
}

/** The checkout's ignored files that a `.worktreeinclude` names, at the repository's top or in the project's folder. */
export async function listIncluded({ top, prefix }: Repository): Promise<string[]> {
  const folders = [...new Set(["", prefix])].filter((folder) => existsSync(`${top}/${toText(folder)}.worktreeinclude`));
  if (folders.length === 0) return [];
  const named = await runGit(top, [
    "ls-files",
    "-z",
    "--others",
    "--ignored",
    "--exclude-per-directory=.worktreeinclude",
  ]);
  // It exits 1 if none of them is ignored.
  const ignored = await runGit(top, ["check-ignore", "-z", "--stdin"], named).catch(() => "");
  return toText(ignored)
    .split("\0")
    .filter((path) => path && !/(^|\/)\.decree\/|\/$/.test(path));
}

/** Copies, since through a link a run would change the person's own file. */
export function copyIncluded(from: string, to: string, paths: string[], earlier: string[]): void {
  const wanted = new Set(paths);
  for (const path of earlier.filter((each) => !wanted.has(each)))
    rmSync(`${to}/${path}`, { recursive: true, force: true });
  for (const path of paths) {
    const [original, copy] = [statIfReadable(`${from}/${path}`), statIfReadable(`${to}/${path}`)];
    if (!original || (copy?.size === original.size && Math.abs(copy.mtimeMs - original.mtimeMs) < 1)) continue;
    rmSync(`${to}/${path}`, { recursive: true, force: true });
    cpSync(`${from}/${path}`, `${to}/${path}`, { recursive: true, dereference: true, preserveTimestamps: true });
  }
}
