import { expect, test } from "bun:test";
import { makeProject } from "../support/project.ts";

const routines = { develop: 'echo "$DECREE_MIGRATION" >> notes' };
const migrations = { "01-a.md": "a\n", "02-b.md": "b\n", "03-c.md": "c\n" };

async function processed() {
  const project = makeProject({ routines, migrations });
  await project.run("process");
  project.write("notes", "");
  return project;
}

test.each([
  ["no final newline", "01-a.md"],
  ["CRLF, a BOM, spaces and blank lines", "\ufeff\r\n  01-a.md \r\n\r\n"],
  ["a merge conflict", "<<<<<<< HEAD\n=======\n01-a.md\n>>>>>>> other\n"],
])("a ledger with %s is read as it was meant", async (_, text) => {
  const project = makeProject({ routines, migrations, files: { ".decree/processed.md": text } });
  expect((await project.run("process")).code).toBe(0);
  await project.run("process");
  expect(project.lines("notes")).toEqual(["02-b.md", "03-c.md"]);
  expect(project.ledger().slice(-2)).toEqual(["02-b.md", "03-c.md"]);
});

test("an edited or missing migration is reported and not run; line ends and a BOM are no edit", async () => {
  const project = await processed();
  await project.sh("cd .decree/migrations; echo more >> 01-a.md; rm 02-b.md");
  project.write(".decree/migrations/03-c.md", "\ufeffc\r\n");
  const { code, stderr } = await project.run("process");
  expect([code, project.lines("notes")]).toEqual([0, []]);
  expect(stderr).toMatch(/edited .*: 01-a.md\n[\s\S]*missing .*: 02-b.md\n/);
  await project.run("skip", "1");
  expect((await project.run("process")).stderr).not.toContain("edited");
  expect(project.ledger()).toEqual(["01-a.md", "02-b.md", "03-c.md"]);
});

test("edits are still found when there are too many migrations to hash every time", async () => {
  const names = Array.from({ length: 150 }, (_, n) => `${n + 100}.md`);
  const project = makeProject({ routines, migrations: Object.fromEntries(names.map((name) => [name, name])) });
  await project.run("skip", "249", "--through");
  await Bun.sleep(80);
  expect((await project.run("process")).stderr).toBe("");
  project.write(".decree/migrations/120.md", "120.mD");
  for (const _ of [1, 2]) expect((await project.run("process")).stderr).toContain("not run again: 120.md\n");
});

test.each([
  ["skip", []],
  ["retry", ["02-bee.md"]],
])("process stops before a rename, and %s is a way on", async (command, ran) => {
  const project = await processed();
  await project.sh("cd .decree/migrations; mv 02-b.md 02-bee.md");
  const { code, stderr } = await project.run("process");
  expect([code, project.lines("notes")]).toEqual([4, []]);
  expect(stderr).toContain(`decree ${command} 02-bee.md`);
  await project.run(command, "02-bee.md");
  expect((await project.run("process")).code).toBe(0);
  expect([project.lines("notes"), project.ledger()]).toEqual([ran, ["01-a.md", "03-c.md", "02-bee.md"]]);
});

test("a ledger line typed without its ending does not make the migration run again", async () => {
  const project = makeProject({ routines, migrations, files: { ".decree/processed.md": "01-A\n" } });
  expect([(await project.run("process")).code, project.lines("notes")]).toEqual([4, []]);
});

test("a late migration runs with a note, and so do numbers that sort oddly", async () => {
  const project = await processed();
  await project.sh("cd .decree/migrations; echo x > 01-late.md; echo y > 9-y.md; echo z > 10-z.md");
  expect((await project.run("process")).stderr).toMatch(/late.*: 01-late.md\n.*10-z.md runs before 9-y.md/);
  expect(project.lines("notes")).toEqual(["01-late.md", "10-z.md", "9-y.md"]);
});

test("retry reopens a migration, and skip --through records all before it", async () => {
  const project = makeProject({ routines, migrations });
  expect(await project.json("skip", "02-b", "--through")).toMatchObject({
    recorded: ["01-a.md", "02-b.md"],
    dropped: [],
  });
  expect(await project.json("retry", ".decree/migrations/01-a.md")).toMatchObject({ pending: ["01-a.md"] });
  await project.run("process");
  expect(project.lines("notes")).toEqual(["01-a.md", "03-c.md"]);
});

test("skip --through goes up to a migration whose file is gone, and refuses a dead letter", async () => {
  const files = { ".decree/processed.md": "02-gone.md\n", ".decree/inbox/dead/letter.md": "Do it.\n" };
  const project = makeProject({ routines, migrations, files });
  const refused = await project.run("skip", "letter", "--through");
  expect([refused.code, project.dead()]).toEqual([2, ["letter.md"]]);
  expect(refused.stderr).toContain("--through needs a migration, not a dead letter");
  await project.run("skip", "02-gone", "--through");
  expect(project.ledger()).toEqual(["01-a.md", "02-b.md"]);
});

test("a retry during a run is not mistaken for a lost line", async () => {
  const project = makeProject({
    routines: { develop: `${routines.develop}; [ "$(wc -l < notes)" -ne 2 ] || decree retry 01` },
    migrations,
  });
  await project.run("process");
  expect(project.lines("notes")).toEqual(["01-a.md", "02-b.md", "01-a.md", "03-c.md"]);
});

test("retry and skip change nothing unless every name is understood", async () => {
  const project = makeProject({ routines, migrations });
  expect(await project.run("skip", "01", "02-x")).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("Did you mean '02-b'?"),
  });
  expect((await project.run("skip", "0")).code).toBe(1);
  expect([project.ledger(), (await project.run("retry")).stdout]).toEqual([[], "No dead letters.\n"]);
});

test("a rename is not also called missing and late, and skip says what it did", async () => {
  const project = await processed();
  await project.sh("cd .decree/migrations; mv 02-b.md 02-better.md; echo more >>01-a.md");
  const { stderr } = await project.run("process");
  expect(stderr).toContain("looks like a rename of 02-b.md");
  expect(stderr).not.toMatch(/missing|late,/);
  expect((await project.run("skip", "01", "02")).stdout).toBe(
    "Accepted 01-a.md as it is now; it stays processed.\nRecorded 02-better.md as processed in place of 02-b.md, without running it.\n",
  );
});

test.each([[["process"]], [["skip", "03"]]])("%j resolves a merge conflict by keeping both sides", async (words) => {
  const project = await processed();
  const sums = `${"0".repeat(64)}  01-a.md\n`;
  project.write(".decree/processed.md", "01-a.md\n<<<<<<< HEAD\n02-b.md\n=======\n03-c.md\n>>>>>>> other\n");
  project.write(".decree/processed.sum", `<<<<<<< HEAD\n${sums}=======\n>>>>>>> other\n`);
  expect((await project.run(...words)).code).toBe(0);
  expect(project.ledger()).toEqual(["01-a.md", "02-b.md", "03-c.md"]);
  expect(project.read(".decree/processed.sum")).toBe(sums);
});

test("a migration whose ledger line has gone runs again with a warning, unless retry asked for that", async () => {
  const project = await processed();
  await project.run("retry", "03");
  project.write(".decree/processed.md", "01-a.md\n");
  expect((await project.run("process")).stderr).toContain(
    "no longer in .decree/processed.md, and so pending: 02-b.md\n",
  );
  expect(project.lines("notes")).toEqual(["02-b.md", "03-c.md"]);
});

test("a migration's dead letter goes when it succeeds, and a file that only claims to be one stays", async () => {
  const project = makeProject({
    routines: { develop: "test -e fixed" },
    migrations,
    files: { ".decree/inbox/dead/01-a.md": "---\nmigration: 01-a.md\n---\n" },
  });
  await project.run("process");
  expect(project.dead()).toHaveLength(2);
  project.write("fixed", "");
  await project.run("process");
  expect([project.ledger().length, project.dead()]).toEqual([3, ["01-a.md"]]);
});
