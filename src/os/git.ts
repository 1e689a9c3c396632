import { existsSync } from "node:fs";
import { dirname, resolve } from "node:path";
import { readText, statIfReadable } from "./files.ts";
import { UserError } from "./user-error.ts";

/** The top of the working tree that holds `start`, and its git folder. Reading is far cheaper than asking git. */
export function findGitFolder(start: string): { top: string; gitDir: string } | undefined {
  for (let top = start; ; top = dirname(top)) {
    const stat = existsSync(`${top}/.git`) ? statIfReadable(`${top}/.git`) : undefined;
    // In a linked worktree or a submodule, `.git` is a file that names the folder.
    const name = stat?.isFile() ? /^gitdir: (.+)/.exec(readText(`${top}/.git`) ?? "")?.[1] : stat && ".git";
    if (name && statIfReadable(resolve(top, name, "HEAD"))) return { top, gitDir: resolve(top, name) };
    if (top === dirname(top)) return undefined;
  }
}

/** The git folder that all the worktrees of a repository share. */
export function commonGitDir(gitDir: string): string {
  return resolve(gitDir, readText(`${gitDir}/commondir`)?.trim() ?? "");
}

/** The checked-out branch, `HEAD` when detached, or undefined outside git. */
export function currentBranch(cwd: string): string | undefined {
  const git = findGitFolder(cwd);
  const name = git && (/^ref: refs\/heads\/(.+)/.exec(readText(`${git.gitDir}/HEAD`) ?? "")?.[1] ?? "HEAD");
  // A repository in the reftable format keeps a placeholder in that file.
  return name === ".invalid" ? askGit(cwd, "branch", "--show-current") || "HEAD" : name;
}

/** What git prints, trimmed, or undefined if it fails or is not installed. */
export function askGit(cwd: string, ...args: string[]): string | undefined {
  if (!Bun.which("git")) return undefined;
  const git = Bun.spawnSync(["git", ...args], { cwd });
  return git.success ? git.stdout.toString().trim() : undefined;
}

export const hasAnyCommit = (cwd: string): boolean => askGit(cwd, "rev-parse", "--verify", "HEAD") !== undefined;

type GitOptions = { cmd: string[]; cwd: string; env: NodeJS.ProcessEnv; stdin: Buffer; stderr: "pipe"; detached: true };

const SETTINGS = ["core.hooksPath=/dev/null", "core.safecrlf=false", "core.quotePath=false", "core.ignoreStat=false"];

let ownGit: { argv: string[]; env: NodeJS.ProcessEnv } | undefined;

/** decree's own git commands run no hook, leave the index alone, and need no identity. */
function findOwnGit(): NonNullable<typeof ownGit> {
  const git = Bun.which("git");
  if (!git) throw new UserError({ cause: "git is not installed" });
  // Inherited from a git hook, these would point git at other files than those in its folder.
  const { GIT_DIR, GIT_WORK_TREE, GIT_INDEX_FILE, ...inherited } = process.env;
  const committer = { GIT_COMMITTER_NAME: "decree", GIT_COMMITTER_EMAIL: "decree@localhost" };
  const author = { GIT_AUTHOR_NAME: "decree", GIT_AUTHOR_EMAIL: "decree@localhost" };
  return {
    argv: [git, ...SETTINGS.flatMap((setting) => ["-c", setting])],
    env: { ...inherited, ...committer, ...author, GIT_OPTIONAL_LOCKS: "0", LC_ALL: "C" },
  };
}

function gitOptions(cwd: string, args: string[], input: string, own?: NodeJS.ProcessEnv): GitOptions {
  ownGit ??= findOwnGit();
  const [cmd, env] = [[...ownGit.argv, ...args], own ? { ...ownGit.env, ...own } : ownGit.env];
  // Detached, so that Ctrl-C does not end git in the middle of a snapshot.
  return { cmd, cwd, env, stdin: Buffer.from(input, "latin1"), stderr: "pipe", detached: true };
}

function gitError(stderr: string): UserError {
  return new UserError({ cause: /^(?:fatal|error): (.*)/m.exec(stderr)?.[1] ?? (stderr.trim() || "git failed") });
}

/**
 * Runs git, and throws a `UserError` if it fails. Input and output have one character for each byte, so that any file
 * name or content passes unharmed.
 */
export async function runGit(cwd: string, args: string[], input = "", env?: NodeJS.ProcessEnv): Promise<string> {
  const git = Bun.spawn(gitOptions(cwd, args, input, env));
  const [stdout, stderr, exitCode] = await Promise.all([git.stdout.bytes(), git.stderr.text(), git.exited]);
  if (exitCode !== 0) throw gitError(stderr);
  return Buffer.from(stdout).toString("latin1");
}

export function runGitSync(cwd: string, args: string[], input = ""): string {
  const git = Bun.spawnSync(gitOptions(cwd, args, input));
  if (!git.success) throw gitError(`${git.stderr}`);
  return git.stdout.toString("latin1");
}
