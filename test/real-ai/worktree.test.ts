import { describe, expect, test } from "bun:test";
import { AI_TOOLS } from "../../src/project/config/ai-tools.ts";
import { message, routine, waitFor } from "../support/project.ts";
import { makeRealAiProject } from "../support/real-ai.ts";

const write = (path) => ({ write: { path, content: "written\n" } });
const pass = { text: "Added the files.\nCOMMIT: Add a and b\nVERDICT: PASS" };
const SLOW = 180_000;

/** A newcomer's project: only its own file is committed, and `init` has been run. */
async function newProject(tool, replies, spec = {}) {
  const project = await makeRealAiProject(tool, replies, { bare: true, files: { "app.txt": "" }, ...spec });
  expect((await project.sh(`git add -A && git commit -qm Start && "$DECREE" init --ai ${tool}`)).code).toBe(0);
  project.write(".decree/config.yml", project.read(".decree/config.yml").replace(/review: true/g, "review: false"));
  return project;
}

describe.each(AI_TOOLS)("the real %s in a worktree", (tool) => {
  test(
    "resumes there after a limit and a restart, and lands one commit",
    async () => {
      const replies = [write("a.txt"), { error: "usage-limit", resetIn: 7200 }, write("b.txt"), pass];
      const project = await newProject(tool, replies);
      project.write(".decree/migrations/01-a.md", message({ routine: "develop" }, "# Add a\n\nCreate a.txt.\n"));
      const waiting = project.start(["process"]);
      await waitFor(() => waiting.seen.stderr.includes("Usage limit reached. Waiting"), "the wait", 90_000);
      waiting.kill("SIGINT");
      expect((await waiting.done).code).toBe(130);
      expect(project.exists("a.txt")).toBe(false);

      const [{ pause }] = await project.json("log");
      await project.endWait();
      const run = await project.run("process");
      expect(run.code, run.output).toBe(0);
      expect(project.record("")).toMatchObject({
        attempts: 1,
        workspace: "worktree",
        ai: { sessions: [pause.session] },
      });
      expect(project.record("").flags ?? []).toEqual([]);
      const { stdout } = await project.sh("git log --format=%s; git ls-files '*.txt'; git status --porcelain");
      expect(stdout).toBe("Add a and b\nStart\na.txt\napp.txt\nb.txt\n");
    },
    SLOW,
  );

  test(
    "may write in its run's folder, which is in the checkout",
    async () => {
      const project = await newProject(tool, (dir) => [write(`${dir}/.decree/runs/notes-0/plan.md`), pass]);
      project.write(".decree/routines/plan.sh", routine('decree ai "Write a plan."'));
      project.write(".decree/inbox/a.md", message({ routine: "plan", workspace: "worktree", chain: "notes", seq: 0 }));
      const run = await project.run("process");
      expect(run.code, run.output).toBe(0);
      expect(project.record("").workspace).toBe("worktree");
      expect(project.lines(".decree/runs/notes-0/plan.md"), run.output).toEqual(["written"]);
    },
    SLOW,
  );
});
