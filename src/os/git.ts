/** The checked-out branch, `HEAD` when detached, or undefined outside git. */
export function currentBranch(cwd: string): string | undefined {
  if (!Bun.which("git")) return undefined;
  const git = Bun.spawnSync(["git", "branch", "--show-current"], { cwd });
  return git.success ? git.stdout.toString().trim() || "HEAD" : undefined;
}
