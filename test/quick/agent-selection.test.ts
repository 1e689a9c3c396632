import { describe, expect, test } from "bun:test";
import * as fs from "node:fs";
import fc from "fast-check";
import { orProblem } from "../../src/os/user-error.ts";
import { dependenciesOf } from "../../src/sources/backlog/dependencies.ts";
import { parseTask } from "../../src/sources/backlog/tasks.ts";
import { boardConfig, FINISH, makeBoardProject, taskPath, tasksGiven, taskText } from "../support/board.ts";
import { fakeAi } from "../support/fake-ai.ts";
import { makeProject, message } from "../support/project.ts";

async function plan(project) {
  const { ready, skipped } = await project.json("agent", "dev", "--dry-run");
  const number = (id) => id.replace("TASK-", "");
  return {
    order: ready.map(({ id }) => number(id)).join(" "),
    skipped: Object.fromEntries(skipped.map(({ id, reason }) => [number(id), reason])),
  };
}

describe("the order", () => {
  test("is In Progress, priority, ordinal, then id as numbers", async () => {
    const project = makeBoardProject({
      10: {},
      2: {},
      2.1: {},
      3: { ordinal: 2000 },
      4: { ordinal: 500.5 },
      5: { priority: "low" },
      6: { priority: "HIGH", ordinal: 9000 },
      7: { status: "in progress" },
      8: { status: "Done", priority: "high" },
      9: { assignee: "@developer", priority: "high" },
      11: { assignee: "[@qa, ' Dev ']" },
    });
    expect(await plan(project)).toEqual({ order: "7 6 5 4 3 2 2.1 10 11", skipped: {} });
  });

  test("a blocker takes the rank of the agent's task that waits for it, even through another's", async () => {
    const project = makeBoardProject({
      1: { priority: "medium" },
      2: { priority: "high", dependencies: "[3]" },
      3: { assignee: "qa", dependencies: "[4]" },
      4: { priority: "low" },
      5: { priority: "low" },
      6: { assignee: "qa", priority: "high", dependencies: "[5]" },
    });
    expect(await plan(project)).toEqual({ order: "4 1 5", skipped: { 2: "blocked by TASK-3 (To Do, qa)" } });
  });

  test.each([
    ["[To Do, In Progress, Done, Wontfix]", "3 4", {}],
    ["[Done, Wontfix, To Do, In Progress]", "2 3", { 4: "blocked by TASK-2 (Wontfix, @dev)" }],
  ])("among the statuses %s, Done finishes a task and meets a dependency", async (statuses, order, skipped) => {
    const tasks = {
      1: { status: "Done" },
      2: { status: "Wontfix" },
      3: { dependencies: "[1]" },
      4: { dependencies: "[2]" },
    };
    expect(await plan(makeBoardProject(tasks, { board: `statuses: ${statuses}\n` }))).toEqual({ order, skipped });
  });

  test("a parent waits for its subtasks, unless they wait for it; a draft is named as one", async () => {
    const tasks = {
      ...{ 1: {}, 1.1: { parent_task_id: "TASK-1" } },
      ...{ 2: {}, 2.1: { parent_task_id: "task-2", dependencies: "[2]" } },
      3: { dependencies: "[DRAFT-1]" },
    };
    const project = makeBoardProject(tasks, { files: { "backlog/drafts/draft-1 - Idea.md": "" } });
    expect(await plan(project)).toEqual({
      order: "1.1 2",
      skipped: {
        1: "blocked by its subtask TASK-1.1 (To Do, @dev)",
        2.1: "blocked by TASK-2 (To Do, @dev)",
        3: "blocked by DRAFT-1 (a draft, until it is promoted)",
      },
    });
  });

  test("a Claude Code sub-agent's file names no model and claims no task", async () => {
    const header = {
      name: "dev",
      description: "Use it when: code changes",
      model: "inherit",
      skills: "api",
      tools: "Read",
      types: "bug",
    };
    const tasks = { 1: { assignee: "[]", labels: "[api]" }, 2: { assignee: "[]", type: "bug" } };
    const project = makeBoardProject(tasks, { agent: message(header) });
    const ai = fakeAi(project, [FINISH], "pi");
    const { stderr } = await project.run("agent", "dev", "--drain");
    expect(stderr).toContain("agents/dev.md:6: `tools` is not enforced");
    expect(stderr).not.toMatch(/did you mean|ignored/);
    expect(tasksGiven(ai)).toEqual(["TASK-2"]);
    expect(ai.calls()[0].args.join(" ")).not.toContain("inherit");
  });

  test("types and skills add unassigned tasks, and never another's", async () => {
    const none = { assignee: "[]" };
    const tasks = {
      1: { ...none, type: "bug" },
      2: { ...none, labels: "[API]" },
      3: none,
      4: { assignee: "qa", type: "bug" },
    };
    const project = makeBoardProject(tasks, { agent: message({ types: "bug", skills: "[api]" }) });
    expect((await plan(project)).order).toBe("1 2");
  });

  test("statuses, priorities, prefix and folder come from the board's config", async () => {
    const config = `backlog_directory: "ops/bl"\ntask_prefix: web\ndefault_status: Todo\nodd: a: b
statuses:\n- Icebox\n- Todo\n# work\n- Building\n- Done\n- Shipped\npriorities: [Very High, Low]\n`;
    const tasks = [{ status: "Done" }, { priority: "very high" }, { status: "Building" }, { status: "Shipped" }];
    const files = tasks.map((fields, n) => [
      `ops/bl/tasks/web-${n} - x.md`,
      taskText(n, { id: `WEB-${n}`, ...fields }),
    ]);
    const crlf = boardConfig(config).replaceAll("\n", "\r\n");
    const project = makeProject({ bare: true, files: { "backlog.config.yml": crlf, ...Object.fromEntries(files) } });
    expect((await plan(project)).order).toBe("WEB-2 WEB-1");
    project.write("backlog.config.yml", boardConfig("statuses: [a\n"));
    expect((await project.run("agent", "dev", "--dry-run")).stderr).toContain(
      "backlog.config.yml:8: statuses is not a list",
    );
  });
});

test("every task that is passed over has its reason, and stops no other", async () => {
  const project = makeBoardProject({
    1: { dependencies: "[TASK-2]" },
    2: { dependencies: "[task-001]" },
    3: { dependencies: "[3]" },
    4: { dependencies: "[5]" },
    5: { folder: "archive/tasks" },
    6: { dependencies: "[7]" },
    7: { folder: "completed" },
    8: { title: "a: b" },
    9: { dependencies: "[8, 10]" },
    10: {},
    11: { id: "task-010" },
    12: { id: undefined },
  });
  project.write(taskPath(13), taskText(13, { body: "x".repeat(11 << 20) }));
  project.write(taskPath(14), Buffer.from(taskText(14), "utf16le"));
  fs.mkdirSync(project.path(taskPath(15)));
  await project.sh(`mkfifo '${taskPath(16)}'; ln -s nowhere '${taskPath(17)}'`);
  const has = expect.stringContaining;
  expect(await plan(project)).toEqual({
    order: "6",
    skipped: {
      1: "blocked by TASK-2 (To Do, @dev); a dependency cycle never ends: TASK-1 -> TASK-2 -> TASK-1",
      2: has("cycle"),
      3: has("TASK-3 -> TASK-3"),
      4: "blocked by 5 (dangling: no such task)",
      8: has("task-8 - Task.md:3: invalid YAML"),
      9: expect.stringMatching(
        /^blocked by 8 \(its file cannot be read\), TASK-0?10 \(more than one file has that id\)$/,
      ),
      10: has("more than one file has this id"),
      "010": has("task-10 - Task.md"),
      12: has("has no id"),
      13: has("over the limit of 10 MiB"),
      14: has("not UTF-8"),
      15: has("task-15 - Task.md: this is not a plain file"),
      16: has("not a plain file"),
      17: has("no such file"),
    },
  });
});

test("a slip that the CLI would pass in silence is named", async () => {
  const tasks = { 1: { assignee: undefined, Assignee: "dev" }, 2: { dependencies: "TASK-1" } };
  const files = { "backlog/tasks/task-3 - a.MD": taskText(3), "backlog/tasks/TASK-4 - a.md": taskText(4) };
  const project = makeBoardProject(tasks, { files, agent: message({ modle: "a", type: "bug", role: "x" }) });
  const { stdout, stderr } = await project.run("agent", "dev", "--dry-run");
  expect(stdout.match(/does not see a file with this name/g)).toHaveLength(2);
  expect(stderr.match(/did you mean "\w+"|ignores .*/g).sort()).toEqual([
    'did you mean "model"',
    'did you mean "types"',
    "ignores dependencies that are not a list",
    'ignores the field "Assignee"',
  ]);
});

test("a title cannot steer the terminal", async () => {
  const project = makeBoardProject({ 1: { title: '"a\\e[2J\\nb"' } });
  expect((await project.run("agent", "dev", "--dry-run")).stdout).toBe("Ready for @dev:\n  1.  TASK-1  a\\x1b[2J b\n");
});

describe("dependency cycles", () => {
  const graphOf = (edges) => {
    const tasks = edges.map((targets, n) => ({
      id: `TASK-${n}`,
      status: "",
      assignees: [],
      dependencies: targets.map(String),
    }));
    const byKey = new Map(tasks.map((task, n) => [`task-${n}`, [task]]));
    const { whyNotReady } = dependenciesOf(
      { board: { closed: new Set(["done"]), dir: "" }, byKey, unreadable: [] },
      new Set(),
    );
    return tasks.map((task) => whyNotReady(task)?.includes("cycle") ?? false);
  };

  test("are named for exactly the tasks that can never become ready", () => {
    const graphs = fc.array(fc.array(fc.nat(7), { maxLength: 2 }), { minLength: 8, maxLength: 8 });
    const property = fc.property(graphs, (edges) => {
      const stuck = edges.map(() => true);
      for (const _ of edges) for (const n of edges.keys()) stuck[n] = edges[n].some((target) => stuck[target]);
      expect(graphOf(edges)).toEqual(stuck);
    });
    fc.assert(property, { seed: 5, numRuns: 500 });
  });

  test("are found however long they are", () => {
    expect(graphOf(Array.from({ length: 30_000 }, (_, n) => [(n + 1) % 30_000])).every(Boolean)).toBe(true);
  });
});

describe("the task reader", () => {
  const PIECES = [
    "id: TASK-1\n",
    "assignee:",
    "labels:",
    "ordinal:",
    "title:",
    "constructor:",
    "  - ",
    " ",
    "\n",
    "\r\n",
    "'",
    '"',
    "@a",
    "[",
    "]",
    "[]",
    "{",
    ",",
    ": ",
    "#",
    "&a ",
    "*a",
    "<<: ",
    "!!x ",
    "|",
    ">-",
    "---",
    "? ",
    "\t",
    "é",
    "\u2028",
    "1",
    "010",
    "1e3",
    "null",
    "True",
    "a b",
  ];
  const soup = fc.array(fc.constantFrom(...PIECES), { maxLength: 25 }).map((parts) => parts.join(""));

  test("gives a task or a named problem for any text", () => {
    const property = fc.property(fc.oneof(soup, fc.string({ unit: "binary" })), (yaml) => {
      const { value, problem } = orProblem(() => parseTask(`---\nid: TASK-2\n${yaml}\n---\n`, "f.md"));
      if (problem) expect(problem.file).toBe("f.md");
      else
        expect([value.title, ...value.assignees, ...value.labels].every((text) => typeof text === "string")).toBe(true);
    });
    fc.assert(property, { seed: 5, numRuns: 3000 });
  });

  const bomb = Array.from({ length: 30 }, (_, n) => `k${n + 1}: &k${n + 1} [${Array(9).fill(`*k${n}`)}]`).join("\n");
  test.each([
    ["aliases that multiply", `k0: &k0 [x]\n${bomb}\nlabels: *k30\ntitle: *k30`],
    ["deep nesting", `labels: ${"[".repeat(20_000)}${"]".repeat(20_000)}`],
    ["a long run of spaces", `assignee: [${" ".repeat(500_000)}x\ntitle: a${" ".repeat(400_000)}`],
    ["many keys", Array.from({ length: 60_000 }, (_, n) => `k${n}: 1`).join("\n")],
    ["many keys, one repeated", `${Array.from({ length: 60_000 }, (_, n) => `k${n}: 1`).join("\n")}\nk1: 2`],
  ])("comes to an end with %s", (_, yaml) => {
    const { value, problem } = orProblem(() => parseTask(`---\nid: TASK-2\n${yaml}\n---\n`, "f.md"));
    expect(value?.id ?? problem.file).toMatch(/^(TASK-2|f\.md)$/);
  });
});
