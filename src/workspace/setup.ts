// What a worktree needs besides the committed files: its dependencies, and the ignored files that the project names.

import { cpSync, existsSync, readFileSync, rmSync } from "node:fs";
import { basename, dirname, relative, resolve } from "node:path";
import { captureChild } from "../os/child.ts";
import { parseJson, readText, statIfReadable } from "../os/files.ts";
import { runGit } from "../os/git.ts";
import { shortSum } from "../os/text.ts";
import { findIgnored, type Repository, toText } from "./repository.ts";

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
  /** Changes when the command or a lockfile does, or the dependencies that a derived command must find there. */
  sum: string;
}

/** The configured setup, or else the one that follows from the nearest lockfiles at or above the project's folder. */
export function findSetup(top: string, dir: string, configured: string | undefined): Setup {
  let folder = dir;
  let names = lockfilesIn(folder);
  while (names.length === 0 && folder.length > top.length) {
    folder = dirname(folder);
    names = lockfilesIn(folder);
  }
  const up = relative(dir, folder);
  // A project that has changed its package manager may still have the old one's lockfile.
  const used = names.filter((name) => LOCKFILES[name] && (!isForNode(name) || name === names.find(isForNode)));
  const derived = [...(up && used.length > 0 ? [`cd ${up}`] : []), ...used.map((name) => LOCKFILES[name])];
  const command = configured?.trim() ?? derived.join(" && ");
  const contents = command ? names.map((name) => Bun.hash(readFileSync(`${folder}/${name}`))) : [];
  const declared = command && configured === undefined && names.some(isForNode) ? [folder, dir].map(declaredIn) : [];
  return {
    command,
    lockfiles: names.map((name) => (up ? `${up}/${name}` : name)),
    sum: shortSum(`${command} ${contents}${declared}`),
  };
}

function lockfilesIn(folder: string): string[] {
  return Object.keys(LOCKFILES).filter((name) => existsSync(`${folder}/${name}`));
}

function declaredIn(folder: string): string {
  const manifest = Object.entries(parseJson(readText(`${folder}/package.json`) ?? "") ?? {});
  return JSON.stringify(manifest.filter(([key]) => /^(d|devD|optionalD)ependencies$/.test(key)));
}

/**
 * The folders of installed dependencies in which a package's file is newer than `stamp`, caches aside; without it, all.
 */
export async function findEditedDependencies(dir: string, { lockfiles }: Setup, stamp?: string): Promise<string[]> {
  const homes = new Set(lockfiles.flatMap((path) => [dir, dirname(resolve(dir, path))]));
  const folders = [...homes].flatMap((home) => [`${home}/node_modules`, `${home}/.venv`]).filter(existsSync);
  if (!stamp) return folders;
  const caches = "( -name __pycache__ -o -name .?* ! -name .bin ! -name .pnpm ) -prune -o".split(" ");
  // A package is a folder, or a link that `npm link` has made.
  const files = "( -path ./*/* ! -type d -o -type l )".split(" ");
  const edited: string[] = [];
  for (const cwd of existsSync(stamp) ? folders : []) {
    const argv = ["find", ".", ...caches, ...files, "-newer", stamp, "-print", "-quit"];
    if ((await captureChild({ argv, cwd, env: process.env })).stdout) edited.push(cwd);
  }
  return edited;
}

/** What a person must do in the checkout once these files have landed there. */
export function installHint(files: string[]): string | undefined {
  const lockfile = files.find((path) => LOCKFILES[basename(path)]);
  const command = lockfile && LOCKFILES[basename(lockfile)];
  return command && `${lockfile} has changed, so your checkout may need \`${command}\`.`;
}

/** The checkout's ignored files that a `.worktreeinclude` names, at the repository's top or in the project's folder. */
export async function listIncluded(repo: Repository): Promise<string[]> {
  const { top, prefix } = repo;
  const folders = [...new Set(["", prefix])].filter((folder) => existsSync(`${top}/${toText(folder)}.worktreeinclude`));
  if (folders.length === 0) return [];
  const list = ["ls-files", "-z", "--others", "--ignored", "--exclude-per-directory=.worktreeinclude"];
  const named = (await runGit(top, list)).split("\0").filter(Boolean);
  return (await findIgnored(repo, named)).map(toText).filter((path) => !/(^|\/)\.decree\/|\/$/.test(path));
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
