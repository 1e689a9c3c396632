import * as fs from "node:fs";
import { boardConfig, makeBoardProject, setField } from "./board.ts";
import { fakeAi } from "./fake-ai.ts";

/** Bash for a fake AI: finishes its task with the real CLI. */
export const DONE = 'backlog task edit "$task" --status Done >/dev/null';
/** Bash: notes that this point is reached, and waits until so many AIs have reached it. */
export const meet = (count, place = "met") =>
  `mkdir -p "$HOME/${place}"; touch "$HOME/${place}/$task"; until [ "$(ls "$HOME/${place}" | wc -l)" -ge ${count} ]; do sleep 0.05; done`;
/** Bash: true the first time that a task's AI gets here. */
export const FIRST = 'mkdir "$HOME/first-$task" 2>/dev/null';
export const WRITE = 'echo "$task" >"$task.txt"';

/**
 * A git repository with a board, whose agents work in worktrees. `run` is the AI's bash. `spec` is makeBoardProject's,
 * with `uncommitted`, a path that the first commit leaves out.
 */
export function makeTeamRepo(tasks, run, { uncommitted, config = "", board = "", turn, ...spec } = {}) {
  const settings = boardConfig(board).replace("filesystem_only: true\n", "");
  const project = makeBoardProject(tasks, {
    ...spec,
    config: `workspace: worktree\nai:\n  tool: claude\n${config}`,
    files: {
      "backlog/config.yml": /auto_commit: true/.test(board) ? settings.replace("auto_commit: false\n", "") : settings,
      ".decree/.gitignore": "inbox/\noutbox/\nruns/\n",
      ...spec.files,
    },
  });
  const git = (...args) => {
    const child = Bun.spawnSync(["git", ...args], { cwd: project.dir, env: project.env });
    if (!child.success) throw new Error(`git ${args.join(" ")}: ${child.stderr}`);
    return child.stdout.toString().split("\n").filter(Boolean);
  };
  git("init", "-qb", "main");
  // The CLI fills in a config the first time that it runs.
  if (/backlog task/.test(run)) project.backlog("task", "list", "--plain");
  git("add", "--all", "--", ".", ...(uncommitted ? [`:!${uncommitted}`] : []));
  git("commit", "-qm", "start");
  return Object.assign(project, {
    git,
    ai: fakeAi(project, [{ run, ...turn }]),
    drain: (...more) => project.run("agent", "dev", "--drain", ...more),
    /** The task of each commit that decree has landed, oldest first. */
    landed: () => git("log", "--reverse", "--format=%(trailers:key=Decree-Task,valueonly)"),
    dirty: () => git("status", "--porcelain"),
    inHome: (name) => fs.existsSync(`${project.home}/${name}`),
    touch: (name) => fs.writeFileSync(`${project.home}/${name}`, ""),
  });
}

/** Many times sooner than the CLI, for tests that are not about the board's files. */
export const FINISH = setField("status", "Done");
export const TAKEN = { status: "In Progress" };
export const HOLD = 'touch "$HOME/at-$task"; until [ -e "$HOME/go" ]; do sleep 0.05; done';
export const succeeds = async (running) => {
  const result = await running;
  if (result.code !== 0) throw new Error(`exit ${result.code}\n${result.output}`);
  return result;
};
