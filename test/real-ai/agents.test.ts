import { expect, test } from "bun:test";
import { backlogBin, boardFiles, withBacklogCli } from "../support/board.ts";
import { waitFor } from "../support/project.ts";
import { makeRealAiProject } from "../support/real-ai.ts";
import { unreviewed } from "../support/repo.ts";

const MINUTES = 300_000;

const tasksInPrompts = (project) =>
  project.turns().map((turn) => /# Your task: (\S+)/.exec(turn.messages.map(({ text }) => text).join("\n"))[1]);

async function workUntilIdle(project, name) {
  const agent = project.start(["agent", name]);
  await waitFor(() => agent.seen.stdout.includes("Watching the board"), "the agent to run out of tasks", MINUTES);
  agent.kill("SIGTERM");
  const result = await agent.done;
  expect(result.code, result.output).toBe(0);
  return result;
}

test.each([
  ["pi", { bare: true }],
  ["claude", { config: "ai:\n  tool: claude\n" }],
])(
  "the real %s and backlog take five tasks with dependencies to Done, in order, with no `allow`",
  async (tool, spec) => {
    const tasks = {
      1: { dependencies: "[TASK-4, TASK-5]" },
      2: { priority: "medium" },
      3: { priority: "high", dependencies: "[TASK-5]" },
      4: { dependencies: "[TASK-2]" },
      5: { priority: "low" },
    };
    const order = [5, 3, 2, 4, 1];
    const replies = order.flatMap((n) => [
      { shell: `backlog task edit TASK-${n} --status 'In Progress'` },
      { write: { path: `${n}.txt`, content: `${n}\n` } },
      { shell: `backlog task edit TASK-${n} --status Done --final-summary "Wrote ${n}.txt"` },
      { shell: `git add ${n}.txt backlog && git commit -m TASK-${n}` },
      { text: "Done." },
    ]);
    const files = { ...boardFiles(tasks), "agents/dev.md": "Write the file.\n" };
    const env = { LETSDO_MAX_RETRIES: "1" };
    const project = withBacklogCli(await makeRealAiProject(tool, replies, { ...spec, files, env }));
    const { stderr } = await workUntilIdle(project, "dev");
    expect(stderr).toContain("5 done, 0 failed, 0 interrupted, 0 left open");
    expect(tasksInPrompts(project)).toEqual(order.flatMap((n) => Array(5).fill(`TASK-${n}`)));
    for (const n of order) expect(project.task(n)).toMatchObject({ status: "Done", finalSummary: `Wrote ${n}.txt` });
    expect((await project.sh("git log --reverse --format=%s")).stdout).toBe(order.map((n) => `TASK-${n}\n`).join(""));
  },
  MINUTES,
);

test.each(["claude", "codex"])(
  "in a worktree, the real %s finishes its task and creates another, with no git rights",
  async (tool) => {
    // codex runs commands in a login shell, which has the system's PATH.
    const backlog = tool === "codex" ? backlogBin : "backlog";
    const replies = [
      { shell: `${backlog} task create "Found on the way"` },
      { shell: `${backlog} task edit TASK-1 --status Done` },
      { text: "Done." },
    ];
    const files = { ...boardFiles({ 1: {} }), "agents/dev.md": "Do it.\n" };
    files["backlog/config.yml"] = files["backlog/config.yml"].replace("filesystem_only: true\n", "");
    const config = `workspace: worktree\nmax_retries: 1\nai:\n  tool: ${tool}\n`;
    const project = withBacklogCli(await makeRealAiProject(tool, replies, { config, files }));
    await project.sh("git add -A && git commit -qm Start");
    const { code, output } = await project.run("agent", "dev", "--drain");
    expect(code, output).toBe(0);
    expect([project.task(1).status, project.task(2).title]).toEqual(["Done", "Found on the way"]);
    expect((await project.sh("git status --porcelain backlog/tasks")).stdout).toBe("");
  },
  MINUTES,
);

test(
  "agent-team: the analyst's tasks reach the developer, whose check sends a wrong one back",
  async () => {
    const create = (title, more) => ({ shell: `backlog task create "${title}" --assignee @developer ${more}` });
    const edits = { 1: "", 2: "--check-ac 1", 3: '--notes "sort does it"' };
    const finish = (n) => [{ shell: `backlog task edit TASK-${n} --status Done ${edits[n]}` }, { text: "Done." }];
    const replies = [
      create("Count different words", '--ac "--unique prints 1 for: The the"'),
      create("List the commonest words", "--dep TASK-2 --priority high"),
      ...finish(1),
      { write: { path: "tests/unique.sh", content: 'expect 1 "The the" --unique\n' } },
      ...finish(2),
      {
        write: {
          path: "new.sh",
          content: 'if [ "$1" = --unique ]; then tr "A-Z " "a-z\\n" <"$2" | sort -u | grep -c .; exit; fi\n',
        },
      },
      { shell: "cat words.sh >>new.sh && mv new.sh words.sh" },
      ...finish(2),
      ...finish(3),
    ];
    const spec = { bare: true, env: { LETSDO_RETRY_BASE: "0" } };
    const project = withBacklogCli(await makeRealAiProject("pi", replies, spec));
    expect((await project.run("init", "--example", "agent-team")).code).toBe(0);
    project.write(".decree/config.yml", unreviewed(project.read(".decree/config.yml")));
    await project.sh("git add -A && git commit -qm Start");
    expect((await project.run("agent", "analyst", "--once")).code).toBe(0);
    expect(await project.json("agent", "developer", "--dry-run")).toMatchObject({
      ready: [{ id: "TASK-2" }],
      skipped: [{ id: "TASK-3" }],
    });
    const { output } = await project.run("agent", "--all", "--drain");
    expect(output).toContain("the check failed");
    expect(output).toContain("2 done, 0 failed");
    expect(project.record("developer-task-2-0").attempts).toBe(2);
    expect((await project.sh("bash test.sh")).code).toBe(0);
    expect(JSON.stringify(project.turns()[4].messages)).toContain("--unique prints 1 for: The the");
  },
  MINUTES,
);
