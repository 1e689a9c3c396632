import { expect, test } from "bun:test";
import { makeProject, message } from "../support/project.ts";
import { fails, makeRepo, passes } from "../support/repo.ts";
import { makeWorktreeRepo } from "../support/worktrees.ts";

const NOTE = 'echo "$DECREE_MIGRATION$message_id" | cut -c1-2 >>ran';
const routines = { develop: NOTE, flop: `${NOTE}; test -e fixed` };
/** `specs` has each migration's fields, from 01 on. */
const projectOf = (specs, more = {}) =>
  makeProject({
    config: "max_retries: 1",
    routines,
    migrations: Object.fromEntries(
      specs.map((spec, n) => [`0${n + 1}-m.md`, message({ routine: "develop", ...spec })]),
    ),
    ...more,
  });
const ran = (project) => project.lines("ran").join(" ");
const NIGHT = [
  {},
  { routine: "flop" },
  { needs: "[01]" },
  { needs: "[02]" },
  {},
  { needs: "[]" },
  { needs: "[3, 06-m]" },
];

test("--keep-going passes a dead migration and runs those whose needs are met; without it nothing does", async () => {
  const project = projectOf(NIGHT);
  expect([(await project.run("process")).code, ran(project)]).toEqual([1, "01 02"]);
  expect((await project.run("status")).stdout).toContain("the needs of 03-m.md, 06-m.md, 07-m.md are met");
  const { code, stderr } = await project.run("process", "--keep-going");
  expect([code, ran(project)]).toEqual([1, "01 02 02 03 06 07"]);
  expect(stderr).toContain("failed and still pending: 02-m.md; not started: 04-m.md, 05-m.md");
  expect(stderr).toContain("02-m.md failed in the checkout with no rollback");
  project.write("fixed", "");
  const last = await project.run("process");
  expect([last.code, last.stderr, ran(project)]).toEqual([0, "", "01 02 02 03 06 07 02 04 05"]);
});

test("a dead follow-up holds only its own chain and what needs it", async () => {
  const fork = "decree send --routine flop a; decree send --routine develop b";
  const project = projectOf([{ routine: "fork" }, {}, { needs: "[]" }], { routines: { ...routines, fork } });
  expect([(await project.run("process", "--keep-going")).code, project.ledger()]).toEqual([1, ["03-m.md"]]);
  expect([(await project.run("process", "--keep-going")).code, ran(project)]).toEqual([1, "01 03"]);
});

test("named migrations run alone, in order, if their needs are met", async () => {
  const project = projectOf(NIGHT, { inbox: { "note.md": "x" } });
  const dry = await project.json("process", "--dry-run", "07", "06");
  expect(dry).toMatchObject({ inbox: [], migrations: [{ file: "06-m.md" }, { stop: { line: 3 } }] });
  const unmet = await project.run("process", "07", "06");
  expect([unmet.code, ran(project)]).toEqual([4, "06"]);
  expect(unmet.stderr).toContain("07-m.md:3: this migration needs 03-m.md, which has not run");
  const met = await project.run("process", "7", "06", ".decree/migrations/03-m.md", "01");
  expect([met.code, ran(project), project.inbox()]).toEqual([0, "06 01 03 07", ["note.md"]]);
  expect(met.stdout).toMatch(/06-m.md is already processed[\s\S]*\[Migration 3\/3: 07-m.md\]/);
  expect((await project.run("process", "05")).stderr).toContain("needs all before it, and so 02-m.md, 04-m.md");
  const unknown = await project.run("process", "02", "99");
  expect([unknown.code, unknown.stderr, ran(project)]).toEqual([1, expect.stringContaining("'99'"), "06 01 03 07"]);
});

test("an undone migration meets no explicit need, and a skipped one does", async () => {
  const project = projectOf([{}, {}, { needs: "02" }, {}, { needs: "01, 02" }, { needs: "04" }]);
  await project.run("process", "01");
  await project.run("skip", "02");
  const receipt = ".decree/receipts/01-m.md.json";
  project.write(receipt, project.read(receipt).replace('"done"', '"undone"'));
  const { code, stderr } = await project.run("process");
  expect([code, ran(project)]).toEqual([4, "01 03 04"]);
  for (const text of [stderr, (await project.run("status")).stdout, (await project.run("doctor")).stdout])
    expect(text).toContain("needs 01-m.md, which was undone");
  expect([(await project.run("process", "--keep-going")).code, ran(project)]).toEqual([4, "01 03 04 06"]);
});

test.each(["[09]", "[03]", "[02]", "{a: b}", "docker"])("needs: %s only warns, and means all before", async (needs) => {
  const project = projectOf([{ routine: "flop" }, { needs }, {}]);
  const { code, stderr } = await project.run("process", "--keep-going");
  expect([code, ran(project)]).toEqual([1, "01"]);
  expect(stderr).toMatch(/02-m.md:3: needs names .* so this migration waits for all before it/);
});

const overtaking = {
  migrations: {
    "01.md": message({ routine: "develop", max_retries: 1 }),
    "02.md": message({ routine: "develop", needs: "[]", review: false }),
  },
  turns: [fails({ write: { half: "x" } }), passes({ write: { whole: "x" } })],
};

test("in a worktree, only the later migration's work lands", async () => {
  const project = makeWorktreeRepo(overtaking);
  await project.exits(1, "process", "--keep-going");
  expect([project.ledger(), project.landed(), project.exists("half")]).toEqual([["02.md"], ["whole"], false]);
  expect(project.dirty()).toEqual(["?? .decree/migrations/01.md"]);
});

test.each([true, false])("in the checkout, failed work that stays is flagged on the next (git: %p)", async (git) => {
  const project = makeRepo({ ...overtaking, git });
  await project.exits(1, "process", "--keep-going");
  const flags = project.receipt("02.md").flags.filter(({ kind }) => kind === "unfinished_work");
  expect(flags.map(({ text }) => text.endsWith("left in half."))).toEqual(git ? [] : [true]);
  expect(project.exists("half")).toBe(!git);
});
