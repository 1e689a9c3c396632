// Finds what a migration landed, by the trailers of the branch's commits, and takes it out again in a worktree.
import { readText } from "../os/files.ts";
import { runGit } from "../os/git.ts";
import { chainOf } from "../project/queue/inbox.ts";
import { RUN_TRAILER } from "./landing.ts";
import { makeCommit, parseDifferences, RAW_DIFF, type Repository, splitLines, toText } from "./repository.ts";
import type { Worktree } from "./worktree.ts";

export const MIGRATION_TRAILER = "Decree-Migration";
export const UNDO_TRAILER = "Decree-Undo";

export interface LoggedCommit {
  commit: string;
  subject: string;
  run?: string;
  migration?: string;
  /** The migration whose work it took out. */
  undoes?: string;
  /** It has the work of several runs, as after a squash. */
  isMixed: boolean;
}

/** Newest first, without merges. */
export async function readLog({ top }: Repository, args: string[]): Promise<LoggedCommit[]> {
  const list = ["rev-list", "--no-commit-header", "--topo-order", "--no-merges", "--format=%x00%H%n%s%n%b"];
  const texts = toText(await runGit(top, [...list, ...args])).split("\0");
  return texts.slice(1).map((text) => {
    const [commit = "", subject = ""] = text.split("\n");
    const values = (key: string): string[] => text.match(new RegExp(`(?<=^ *${key}: ).+`, "gm")) ?? [];
    const [run, migration, undoes] = [RUN_TRAILER, MIGRATION_TRAILER, UNDO_TRAILER].map((key) => values(key).at(-1));
    return { commit, subject, run, migration, undoes, isMixed: values(RUN_TRAILER).length > 1 };
  });
}

/**
 * The commits that a migration has landed, newest first, back to the time before that it was undone. `run` is its
 * receipt's, which finds it after a rename. `wasUndone` says that an undo has followed them.
 */
export async function findLandings(
  repo: Repository,
  name: string,
  run?: string,
): Promise<{ commits: LoggedCommit[]; wasUndone: boolean }> {
  const all = [`--grep=${RUN_TRAILER}: `, "HEAD"];
  const named = (await readLog(repo, all)).filter(
    (each) => (each.migration ?? each.undoes)?.normalize() === name.normalize() || isOfChain(each, run),
  );
  const receipts = `:(literal)${toText(repo.prefix)}.decree/receipts`;
  const withReceipts = (...args: string[]): Promise<string> =>
    runGit(repo.top, ["rev-list", "--no-merges", ...args, "--", receipts]);
  // Only these few commits are held against the path, since git compares the whole folder for each.
  const own = named.length > 0 ? await withReceipts("--no-walk", ...named.map(({ commit }) => commit)) : "";
  // Another project in the repository may have a migration of the same name. But git may be ignoring the receipts.
  const keepsReceipts = own !== "" || (await withReceipts("-1", "--full-history", ...all)) !== "";
  const history = keepsReceipts ? named.filter(({ commit }) => own.includes(commit)) : named;
  const landings = history.slice(history.findIndex(({ undoes }) => !undoes));
  const end = landings.findIndex(({ undoes }) => undoes);
  const commits = await withoutNamesakes(repo, name, end < 0 ? landings : landings.slice(0, end));
  return { commits, wasUndone: history[0]?.undoes !== undefined };
}

/** What landed before the file was deleted and written anew is the work of another migration of that name. */
async function withoutNamesakes(repo: Repository, name: string, commits: LoggedCommit[]): Promise<LoggedCommit[]> {
  const [newest, oldest] = [commits[0]?.commit, commits.at(-1)?.commit];
  if (newest === oldest) return commits;
  const file = `:(literal)${toText(repo.prefix)}.decree/migrations/${name}`;
  const range = await runGit(repo.top, ["rev-list", `${oldest}..${newest}`, "--", file]);
  const log = await runGit(repo.top, ["diff-tree", "--stdin", "-r", "--diff-filter=AD", "--", file], range);
  const [, added, deletion, deleted] = /^:0+ \d+ 0+ (\w+) A\t.*\n(\w+)\n:\d+ 0+ (\w+) 0+ D\t/m.exec(log) ?? [];
  // A file that came back as it was had been deleted by mistake.
  const since = added !== deleted && (await runGit(repo.top, ["rev-list", `${deletion}..${newest}`]));
  return since ? commits.filter(({ commit }) => since.includes(commit)) : commits;
}

export function isOfChain(commit: LoggedCommit | undefined, run: unknown): boolean {
  return typeof run === "string" && commit?.run !== undefined && chainOf(commit.run) === chainOf(run);
}

/** Stages the reverse of these commits, apart from the paths that `stays` names. Returns the files that conflict. */
export async function revert(
  worktree: Worktree,
  commits: LoggedCommit[],
  stays: (path: string) => boolean,
): Promise<string[]> {
  for (const { commit } of commits) {
    const differences = parseDifferences(await worktree.git(["diff-tree", "--root", ...RAW_DIFF, commit]));
    const entries = differences.flatMap(({ path, before }): [string, string][] =>
      stays(path) ? [] : [[path, before]],
    );
    const reverse = await makeCommit(worktree.repo, { message: "", parents: [commit], entries });
    const conflicts = await worktree.pick(reverse.commit);
    if (conflicts.length > 0) return conflicts;
  }
  return [];
}

/** The commits at which a shallow clone's history ends. Each looks as if it had added every file. */
export function shallowEdge({ commonDir }: Repository): string[] {
  return splitLines(readText(`${commonDir}/shallow`) ?? "");
}
