import { UserError } from "../os/user-error.ts";
import type { Project } from "./layout.ts";

/** Deletes what the git hooks keep for these runs. The stash list is the user's, and stays. */
export function deleteSnapshots(project: Project, runIds: readonly string[]): void {
  if (runIds.length === 0 || !Bun.which("git")) return;
  const cwd = project.root;
  const listing = Bun.spawnSync(["git", "for-each-ref", "--format=%(refname)", "refs/decree/"], { cwd });
  const folders = new Set(runIds.map(refFolder));
  // Outside a repository nothing is listed.
  const refs = `${listing.stdout}`.split("\n").filter((ref) => folders.has(ref.split("/")[2] ?? ""));
  if (refs.length === 0) return;
  const stdin = Buffer.from(refs.map((ref) => `delete ${ref}\n`).join(""));
  const deletion = Bun.spawnSync(["git", "update-ref", "--stdin"], { cwd, stdin });
  if (deletion.success) return;
  throw new UserError({
    cause: `git could not delete the snapshots: ${deletion.stderr.toString().split("\n")[0]}`,
    next: "Put that right, then run `decree prune` again.",
  });
}

/** An id without what git forbids in a ref's name, as `keep` in git-baseline.sh writes it. */
function refFolder(id: string): string {
  return id
    .replace(/[^!-~\u0080-\uffff]|[~^:?*[\\{]/g, "_")
    .replaceAll("..", "__")
    .replace(/^\.|\.(?=lock$)/g, "_");
}
