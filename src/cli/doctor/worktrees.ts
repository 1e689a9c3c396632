import { probeSandbox } from "../../os/bubblewrap.ts";
import { currentBranch, hasAnyCommit } from "../../os/git.ts";
import { count, someOf } from "../../os/text.ts";
import { gateSettingsIn } from "../../project/config/gate-settings.ts";
import type { Config } from "../../project/config/schema.ts";
import { isInDecreeFolder, type Project } from "../../project/layout.ts";
import { isAgentFile } from "../../project/messages/agents.ts";
import { whyCheckoutIsBusy } from "../../workspace/landing.ts";
import { findRepository, fromRoot, listUncommitted, toText } from "../../workspace/repository.ts";
import { findSetup } from "../../workspace/setup.ts";
import { boardFolders } from "../../workspace/snapshot.ts";
import { listWorktrees } from "../../workspace/worktree-folders.ts";
import { type Examination, type Finding, fail, ok, warn } from "./examination.ts";

const TURN_ON = "in .decree/config.yml";

/** Where runs work, and whether a worktree has what it needs. */
export async function examineWorkspace(project: Project, config: Config): Promise<Finding[]> {
  const entries: { workspace?: string; review?: unknown }[] = [config, ...Object.values(config.routines)];
  const wanted = entries.some(({ workspace }) => workspace === "worktree");
  const inGit = currentBranch(project.root) !== undefined;
  const hint = (cause: string, next: string): Finding => ({ ...ok(cause), next });
  const review = entries.some((entry) => entry.review !== undefined)
    ? []
    : [hint("no review of the AI's work", `To have a second session judge it, put \`review: true\` ${TURN_ON}.`)];
  if (!wanted) {
    const next = `To land each migration as one checked commit, ${inGit ? "" : "use git and "}put \`workspace: worktree\` ${TURN_ON}.`;
    return [hint("runs work in the checkout, and commit nothing", next), ...review];
  }
  if (!inGit || !hasAnyCommit(project.root)) {
    const cause = `${inGit ? "the repository has no commit" : "this is not a git repository"}, so runs get no worktree and commit nothing`;
    return [warn({ cause, next: `${inGit ? "Make" : "Run `git init`, and make"} the first commit.` }), ...review];
  }
  const repo = findRepository(project.root);
  const [made, busy] = [listWorktrees(project), whyCheckoutIsBusy(repo)];
  const files = [...(await listUncommitted(repo, [])).keys()].map((path) => fromRoot(repo, path));
  // An agent's worktree gets a copy of the board, committed or not.
  const boards = boardFolders(project.root).map((folder) => `${folder}/`);
  const unseen = files.filter(
    (path) => !isInDecreeFolder(path) && !isAgentFile(path) && !boards.some((board) => path.startsWith(board)),
  );
  const cause = `a worktree lacks these uncommitted files: ${someOf(unseen)}`;
  const next = "Commit those that the work needs. A private one belongs in .gitignore, and then in .worktreeinclude.";
  return [
    ok(`runs work in a worktree, and land as commits; ${count(made.length, "worktree")} made so far`),
    examineSetup(repo.top, `${repo.top}/${toText(repo.prefix)}`.replace(/\/$/, ""), config.setup),
    ...(busy ? [warn(busy)] : []),
    ...(unseen.length > 0 ? [warn({ cause, next })] : []),
    ...review,
  ];
}

/** Says nothing unless the config, a waiting message or an agent asks for the sandbox. */
export function examineSandbox({ config, waiting, agents }: Examination): Finding[] {
  const messages = [...waiting, ...agents.flatMap(({ file }) => file ?? [])];
  const entries = [config, ...Object.values(config.routines), ...Object.values(config.shared_routines)];
  const settings = [...entries, ...messages.map((message) => gateSettingsIn(message, () => {}))];
  if (!settings.some(({ sandbox }) => sandbox)) return [];
  const problem = probeSandbox();
  return [problem ? fail(problem) : ok("bubblewrap starts, and holds the runs that work in a worktree")];
}

function examineSetup(top: string, dir: string, configured: string | undefined): Finding {
  const { command, lockfiles } = findSetup(top, dir, configured);
  if (!command) return ok("no setup command");
  if (configured !== undefined) return ok(`setup: ${command}`);
  const programs = command.split(" && ").map((part) => part.split(" ")[0] ?? "");
  const missing = programs.find((program) => program !== "cd" && !Bun.which(program));
  const found = `setup: ${command}, for ${someOf(lockfiles)}`;
  if (!missing) return ok(found);
  return fail({ cause: `${found}; but ${missing} is not on PATH`, next: `Install it, or set \`setup\` ${TURN_ON}.` });
}
