import { expect, test } from "bun:test";
import { makeProject, message } from "../support/project.ts";

const CURRENT = ".decree/runs/D0009-0900-now-0";

/** A project in the middle of migration `now.md`, with these migrations processed before it. */
function inRun(earlier = {}) {
  const project = makeProject({ migrations: earlier });
  project.write(".decree/processed.md", Object.keys(earlier).join("\n"));
  const fields = { id: "D0009-0900-now-0", migration: "now.md", colour: "red", decree_depth: 0 };
  project.write(`${CURRENT}/message.md`, message(fields, "# Paint it\n"));
  const env = { DECREE_PROJECT_ROOT: project.dir, DECREE_RUN_DIR: project.path(CURRENT) };
  return {
    ...project,
    context: async (more) => (await project.start(["context"], { env: { ...env, ...more } }).done).stdout,
    finished(id, record, files = {}) {
      const all = { "run.json": JSON.stringify({ routine: "develop", exit_code: 0, ...record }), ...files };
      for (const [name, text] of Object.entries(all)) project.write(`.decree/runs/${id}/${name}`, text);
    },
  };
}

const answer = (text, call = {}) => ({ "ai/1.json": JSON.stringify(call), "ai/1.answer.md": text });

test("outside a routine it says where it belongs", async () => {
  const { code, stderr } = await makeProject().run("context");
  expect(code).toBe(1);
  expect(stderr).toContain("only inside a routine");
});

test("a first migration gets its message and its own fields", async () => {
  expect(await inRun().context()).toBe(
    "# The message (migration now.md)\n\nIts fields:\n- colour: red\n\n<message>\n# Paint it\n</message>\n",
  );
});

test("earlier migrations come with the AI's summary and the files changed", async () => {
  const project = inRun({ "01-a.md": "# Store\nSpec A", "02-b.md": "# List\nSpec B", "03-c.md": "# Shell\nSpec C" });
  project.finished("D0001-0900-01-a-0", { migration: "01-a.md", exit_code: 1 }, answer("Gave up."));
  project.finished(
    "D0001-0900-01-a_2-0",
    { migration: "01-a.md" },
    {
      ...answer("Items live in store.js.\n\n**VERDICT: PASS**\n"),
      "changes.diff": "diff --git a/store.js b/store.js\n+diff --git a/no b/no\ndiff --git a/a b.txt b/a b.txt\n",
    },
  );
  project.finished("D0001-0901-02-b-0", { migration: "02-b.md" }, answer("Listed.", { files_changed: ["list.js"] }));
  project.finished("D0001-0902-03-c-0", { migration: "03-c.md", routine: "shell" }, answer("shell\n"));
  expect(await project.context()).toContain(`
- 01-a.md: Store
  Summary: Items live in store.js.
  Files changed: store.js, a b.txt
- 02-b.md: List
  Summary: Listed.
  Files changed: list.js
- 03-c.md: Shell
  It asked: Spec C
`);
});

test("a fresh clone still tells what was asked, whatever became of the files", async () => {
  const project = inRun({ "01-a.md": message({ routine: "x" }, "# Store\r\n\r\nUse SQLite.\r\n"), "02-b.md": "\0" });
  expect(await project.context()).toContain("- 01-a.md: Store\n  It asked: Use SQLite.\n- 02-b.md\n");
});

test("the account stays bounded, with the newest in most detail", async () => {
  const names = Array.from({ length: 200 }, (_, index) => `${String(index).padStart(3, "0")}-m.md`);
  const project = inRun(Object.fromEntries(names.map((name) => [name, `# ${"title ".repeat(99)}`])));
  for (const name of names) {
    project.finished(`D0001-0900-${name.slice(0, -3)}-0`, { migration: name }, answer("x".repeat(9000)));
  }
  const text = await project.context();
  expect(text).toContain("after 150 older ones");
  expect(text.match(/x{100,}/g).map(({ length }) => length)).toEqual([...Array(12).fill(600), 2000, 2000, 2000]);
  expect(text.length).toBeLessThan(22_000);
});

test("a retry gets the reason and a bounded, plain tail of the last log", async () => {
  const project = inRun();
  project.write(`${CURRENT}/routine.log`, `START\n${"noise\n".repeat(50_000)}\x1b[31mexpected 2\x1b[0m\0\n`);
  const text = await project.context({
    DECREE_PREVIOUS_LOG: project.path(`${CURRENT}/routine.log`),
    DECREE_PREVIOUS_FAILURE: "the check failed",
  });
  expect(text).toMatch(/Reason: the check failed.*\nexpected 2\\x00\n<\/log>/s);
  expect(text).not.toContain("START");
  expect(text.length).toBeLessThan(10_000);
});

test("a dead migration that runs again under a new id hears of its death, and a reopened one of none", async () => {
  const project = inRun();
  const dead = { migration: "now.md", exit_code: 1, attempts: 2, reason: "no luck" };
  project.finished("D0001-0900-now-0", dead, { "routine.log": "first try", "routine-2.log": "second try" });
  expect(await project.context()).toMatch(/Reason: no luck.*second try/s);
  project.finished("D0002-0900-now-0", { migration: "now.md" });
  expect(await project.context()).not.toContain("failed");
});

test("a migration that failed and was skipped is not passed off as done", async () => {
  const project = inRun({ "01-a.md": "# Store\n<!-- A hint,\nin two lines. -->\nUse SQLite.\n" });
  project.finished("D0001-0900-01-a-0", { migration: "01-a.md", exit_code: 1 }, answer("All stored."));
  expect(await project.context()).toContain(
    "- 01-a.md: Store\n  It was skipped, so do not count on its work.\n  It asked: Use SQLite.\n",
  );
});
