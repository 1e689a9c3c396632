// A worktree shares its repository with the checkout. What a run does there is in no diff, and no gate can take it
// back, since a person may have done it. So it is flagged, even if the attempt fails.
import { relative, resolve } from "node:path";
import { mayBeAfter, readText } from "../os/files.ts";
import { askGit } from "../os/git.ts";
import { someOf } from "../os/text.ts";
import { orProblem } from "../os/user-error.ts";
import type { Journal } from "../runs/journal.ts";
import { lstatOf, type Repository, splitLines, tipOf, toBytes } from "../workspace/repository.ts";
import type { Worktree } from "../workspace/worktree.ts";
import { gitFolderOf } from "../workspace/worktree-folders.ts";

const textOf = (path: string): string => orProblem(() => readText(path)).value ?? "";

/** Starts before the routine. The result is called after it. */
export function watchOutside({ repo, dir, state: { top } }: Worktree, journal: Journal): () => Promise<void> {
  const settings = (): Record<string, string> => ({
    "git's core.hooksPath": `${textOf(`${repo.commonDir}/config`).match(/^\s*hooksPath\b.*/gim)}`,
    // Some AI CLIs list their own folders here.
    ".git/info/exclude": `${textOf(`${repo.commonDir}/info/exclude`).match(/^(?!#|.*\.claude\/).+/gm)}`,
  });
  const reflog = `${gitFolderOf(repo, top)}/logs/HEAD`;
  const before = settings();
  const logged = textOf(reflog).length;
  const stashes = listStashes(repo);
  const earlierCalls = journal.state.calls.length;
  const startedAt = Date.now();
  return async () => {
    const { branch } = journal.state;
    const calls = journal.state.calls.slice(earlierCalls).filter((call) => !call.read_only);
    if (calls.length === 0) return;
    const flag = (text: string): void => journal.append({ type: "flag", flag: { kind: "outside_worktree", text } });
    const changed = Object.entries(settings()).flatMap(([name, now]) => (now === before[name] ? [] : name));
    if (changed.length > 0) flag(`${changed.join(" and ")} changed during the run, for your checkout too.`);
    const written = calls
      .flatMap((call) => call.files_changed ?? [])
      .map((path) => resolve(dir, path))
      .flatMap((path) => (path.startsWith(`${top}/`) ? [] : relative(repo.top, path)))
      .filter((path) => !/^\.\.\/|(^|\/)\.decree\//.test(path));
    if (written.length > 0) flag(`The AI edited your checkout, where no gate judges it: ${someOf(written)}`);
    for (const stash of stashes.difference(listStashes(repo))) {
      if (wasAppliedInCheckout(repo, stash, startedAt)) continue;
      const back = `git stash store -m restored ${stash.slice(0, 12)}`;
      flag(
        `A stash of yours went during the run. If the AI popped it, it is in the run's work. To get it back: ${back}`,
      );
    }
    const newEntries = textOf(reflog).slice(logged);
    const own = [...newEntries.matchAll(/^\w+ (\w+) [^\t\n]*\tcommit\b/gm)].map(([, commit]) => commit);
    const tip = own.length > 0 ? await tipOf(repo, branch).catch(() => "") : "";
    if (own.includes(tip)) flag(`The run put a commit of its own on ${branch}, past the gates: ${tip.slice(0, 7)}`);
  };
}

/** All worktrees share one stash list, so an AI's `git stash pop` may take the person's. */
function listStashes({ commonDir }: Repository): Set<string> {
  return new Set(splitLines(textOf(`${commonDir}/logs/refs/stash`)).map((line) => line.split(" ")[1] ?? ""));
}

function wasAppliedInCheckout(repo: Repository, stash: string, since: number): boolean {
  const paths = askGit(repo.top, "stash", "show", "--name-only", "-z", "--include-untracked", stash)?.split("\0") ?? [];
  return paths.some((path) => path && mayBeAfter(lstatOf(repo, toBytes(path))?.ctimeMs ?? 0, since));
}
