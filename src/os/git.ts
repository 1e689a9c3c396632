/** The checked-out branch, `HEAD` when detached, or undefined outside git. */
export function currentBranch(cwd: string): string | undefined {
  const name = askGit(cwd, "branch", "--show-current");
  return name === "" ? "HEAD" : name;
}

/** What git prints, trimmed, or undefined if it fails or is not installed. */
export function askGit(cwd: string, ...args: string[]): string | undefined {
  if (!Bun.which("git")) return undefined;
  const git = Bun.spawnSync(["git", ...args], { cwd });
  return git.success ? git.stdout.toString().trim() : undefined;
}
