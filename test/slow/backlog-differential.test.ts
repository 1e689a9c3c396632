import { expect, test } from "bun:test";
import { join } from "node:path";
import fc from "fast-check";
import { requireBoard } from "../../src/sources/backlog/board.ts";
import { dependenciesOf } from "../../src/sources/backlog/dependencies.ts";
import { taskReader } from "../../src/sources/backlog/tasks.ts";
import { withBacklogCli } from "../support/board.ts";
import { makeProject, repoRoot } from "../support/project.ts";

const set = (key, yaml) => (text) =>
  text.replace(new RegExp(`^${key}:.*\\n(  - .*\\n)*`, "m"), "").replace(/^title:/m, `${key}:${yaml}\ntitle:`);
const title = (yaml) => (text) => text.replace(/^title:.*/m, `title: ${yaml}`);

/** What people and editors do to a task file. None touches the number in its id, so no id comes to be there twice. */
const HAND_EDITS = [
  ...[
    " @dev",
    " dev",
    " [@a, b, '@c']",
    " a, b",
    " '@dev'",
    "",
    " []",
    "\n  - @dev",
    "\n- dev",
    " @dev  ",
    " [@a] # note",
  ].map((yaml) => set("assignee", yaml)),
  ...[" done", " DONE", " 'Done '", " Blocked", " in progress", "", " Done # note", " Do ne"].map((yaml) =>
    set("status", yaml),
  ),
  ...[
    " [1, 2]",
    " [task-003]",
    " TASK-4",
    " [BACK-1]",
    " [1.10]",
    " ['TASK-5', \"TASK-6\"]",
    "",
    " [' TASK-7 ']",
    " ['']",
    "\n  -",
  ].map((yaml) => set("dependencies", yaml)),
  ...[" HIGH", " urgent", " ' Low '", ""].map((yaml) => set("priority", yaml)),
  ...[" 1.5", "", " '12'", " -3", " soon"].map((yaml) => set("ordinal", yaml)),
  ...[" 2026-02-03", " 2026-02-30", " soon", " '2026-02-03 10:00'", "", " 2026-02-03T25:00"].map((yaml) =>
    set("due_date", yaml),
  ),
  ...[" [1, api]", " api", "\n- x", "\n\t- x\n\t- y"].map((yaml) => set("labels", yaml)),
  ...[">-\n  Folded over\n  two lines", "a: b", "12", '"Quoted \\" é"', "Plain # note", "'it''s'", "[draft] x"].map(
    title,
  ),
  set("reporter", " @someone"),
  set("extra", "\n  nested: {a: 1}"),
  (text) => text.replace(/^status:.*\n/m, "$&$&"),
  (text) => text.replace("id: TASK-", "id: task-00"),
  (text) => text.replace("id: TASK-", "id: "),
  (text) => text.replace("---\n", "---\n# A comment\n\n"),
  (text) => text.replace("---\n", "--- \n"),
  (text) => text.replace("\n---\n", "\n---  \n"),
  (text) => text.replace(/\n---\n[\s\S]*/, "\n---"),
  (text) => text.replace("\ntitle", "\n\ttitle"),
  (text) => text.replaceAll("\n", "\r\n"),
  (text) => `\uFEFF${text}`,
];

function generatedBoard(count, seed) {
  const project = withBacklogCli(makeProject({ bare: true }));
  const generator = [process.execPath, join(repoRoot, "test/tools/make-backlog.ts")];
  expect(Bun.spawnSync([...generator, project.dir, String(count), String(seed)]).success).toBe(true);
  return project;
}

const comparable = ({ id, title, status, assignees, labels, priority, type, ordinal }, isReady) => [
  id,
  {
    title,
    status,
    assignees,
    labels,
    priority: priority?.trim().toLowerCase() || null,
    type: type || null,
    ordinal: ordinal ?? null,
    isReady,
  },
];

/** Returns how many tasks both list, and how many of those are ready. */
function expectAgreement(project) {
  const listed = JSON.parse(project.backlog("task", "list", "--json")).tasks;
  const tasks = taskReader()(requireBoard(project.dir));
  // The CLI lets a parent start before its subtasks.
  for (const task of [...tasks.byKey.values()].flat()) task.parent = "";
  const { isOpen, whyNotReady } = dependenciesOf(tasks, new Set());
  const ours = [...tasks.byKey.values()].flat().filter((task) => !task.completed);
  expect(Object.fromEntries(ours.map((task) => comparable(task, isOpen(task) && !whyNotReady(task))))).toEqual(
    Object.fromEntries(listed.map((task) => comparable(task, task.isReady))),
  );
  return {
    listed: listed.length,
    ready: listed.filter((task) => task.isReady).length,
    unreadable: tasks.unreadable.length,
  };
}

test.each([1, 2, 3])("a generated board has the same tasks and readiness as the CLI finds (seed %d)", (seed) => {
  const { listed, ready, unreadable } = expectAgreement(generatedBoard(500, seed));
  expect(ready).toBeWithin(100, listed - 100);
  expect(unreadable).toBe(0);
});

test.each([4, 5, 6, 7, 8])("so does one that has been edited by hand (seed %d)", (seed) => {
  const project = generatedBoard(400, seed);
  const paths = ["tasks", "completed"].flatMap((folder) =>
    project.list(`backlog/${folder}`).map((name) => `backlog/${folder}/${name}`),
  );
  const picks = fc.sample(fc.noBias(fc.subarray(HAND_EDITS, { maxLength: 2 })), { seed, numRuns: paths.length });
  for (const [index, path] of paths.entries())
    project.write(
      path,
      picks[index].reduce((text, edit) => edit(text), project.read(path)),
    );
  for (const stray of [
    "readme.md",
    "TASK-9001 - Upper.md",
    "sub/task-9002 - Deep.md",
    "task-9003 - Copy.md~",
    "._task-9004.md",
  ])
    project.write(`backlog/tasks/${stray}`, "---\nid: TASK-9000\ntitle: Stray\nstatus: To Do\n---\n");
  const { ready, unreadable } = expectAgreement(project);
  expect(ready).toBeGreaterThan(50);
  expect(unreadable).toBeGreaterThan(5);
});

test("so does one that the CLI made, with its own folder, prefix and padding", () => {
  const project = withBacklogCli(makeProject({ bare: true }));
  const { backlog } = project;
  backlog(
    ..."init T --defaults --no-git --integration-mode none --backlog-dir ops/bl --task-prefix web --zero-padded-ids 3".split(
      " ",
    ),
  );
  backlog("task", "create", 'It\'s: #1 "first"', "-a", "@dev,qa", "--priority", "high");
  backlog("task", "create", "A long title ".repeat(12), "--dep", "WEB-001");
  backlog("task", "create", "true", "-p", "1", "--dep", "WEB-002");
  backlog("task", "edit", "1", "-s", "Done");
  backlog("task", "complete", "1");
  expect(expectAgreement(project)).toEqual({ listed: 2, ready: 1, unreadable: 0 });
});
