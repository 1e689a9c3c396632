import { describe, expect, test } from "bun:test";
import * as fs from "node:fs";
import { makeProject } from "../support/project.ts";
import {
  cloneOf,
  FAR,
  forRoutine,
  HOLD,
  makeRepo,
  NOTE,
  passes,
  startHeld,
  startWaiting,
  stop,
} from "../support/repo.ts";

const NAMES = ["01-a.md", "02-b.md", "03-c.md"];
const eachFor = (routine) => Object.fromEntries(NAMES.map((name) => [name, forRoutine(routine, name)]));
/** Bash that does a migration's work: a line in the file that is named after it. */
const WORK = 'echo work >>"${DECREE_MIGRATION%.md}.txt"';
const tracked = { "01-a.txt": "", "02-b.txt": "", "03-c.txt": "" };

test("a finished migration has a receipt, and no line in processed.sum", async () => {
  const project = makeRepo({
    migrations: { "01-a.md": forRoutine("develop", "# Add a store") },
    turns: [passes({ write: { "store.js": "x\n" }, text: "Items live in store.js.\nVERDICT: PASS", cost: 0.25 })],
  });
  await project.exits(0, "process");
  expect(project.receipt("01-a.md")).toMatchObject({
    hash: expect.stringMatching(/[0-9a-f]{64}/),
    outcome: "done",
    title: "Add a store",
    summary: "Items live in store.js.",
    files: ["store.js"],
    flags: [],
    cost_usd: 0.25,
    run: project.runs()[0],
  });
  expect(project.exists(".decree/processed.sum")).toBe(false);
  expect(await project.exits(0, "status")).toContain("Nothing needs you");
});

describe("ledger lines that vanish while a later migration waits", () => {
  const working = passes({ run: WORK });

  /** Runs `command` in the third migration's wait. Its resumed session holds still until that is over. */
  async function afterTidying(command, files) {
    const turns = [working, working, { limit: 1 }, passes({ run: `${HOLD}; ${WORK}` })];
    const project = makeRepo({ migrations: eachFor("develop"), files, turns });
    const running = await startWaiting(project);
    project.must(command);
    project.release();
    return { project, ...(await running.done) };
  }

  test.each(["git reset -q --hard", "git stash -q", "git stash -qu"])(
    "are not put back when `%s` took their work too",
    async (command) => {
      const { project, code, stderr } = await afterTidying(command, tracked);
      expect([code, project.ledger()]).toEqual([4, []]);
      for (const name of NAMES.slice(0, 2)) expect(stderr).toContain(name);
      expect((await project.json("status")).migrations.pending).toEqual(NAMES);
      await project.exits(0, "process");
      expect(project.ledger().toSorted()).toEqual(NAMES);
      expect([project.read("01-a.txt"), project.read("02-b.txt")]).toEqual(["work\n", "work\n"]);
    },
  );

  test("are put back when their work is still there", async () => {
    const { project, code } = await afterTidying("git checkout -q .decree/processed.md", tracked);
    expect([code, project.ledger(), project.ai.calls().length]).toEqual([0, NAMES, 4]);
  });

  test.each(["SIGINT", "SIGKILL"])("with no runner, after %s, never stand for work that is gone", async (signal) => {
    const turns = [working, working, { limit: FAR }, working];
    const project = makeRepo({ migrations: eachFor("develop"), files: tracked, turns });
    await stop(await startWaiting(project), signal);
    project.must("git reset -q --hard");
    await project.endWait();
    // A person may edit the ledger while decree is stopped, so the first start is free to stop or to go on.
    expect([0, 4]).toContain((await project.run("process")).code);
    await project.exits(0, "process");
    expect(project.ledger().toSorted()).toEqual(NAMES);
    expect([project.read("01-a.txt"), project.read("02-b.txt")]).toEqual(["work\n", "work\n"]);
  });
});

test.each([
  ["echo work >>01-a.txt", "git reset -q --hard", 4],
  ["echo work >>01-a.txt", "git stash -q", 4],
  ["echo work >new.txt", "git stash -qu", 4],
  ["echo work >new.txt", "git reset -q --hard", 0],
  ["echo work >>01-a.txt", "git checkout -q .decree/processed.md", 0],
])("without the git hooks, `%s` and then `%s` end in exit %d", async (work, tidy, exitCode) => {
  const project = makeProject({
    routines: { develop: `if [ "$DECREE_MIGRATION" = 1.md ]; then ${work}; else ${tidy}; fi` },
    migrations: { "1.md": "1", "2.md": "2" },
    files: { ...tracked, ".decree/.gitignore": "inbox/\noutbox/\nruns/\n", ".decree/processed.md": "" },
  });
  await project.sh("git init -q && git add -A && git commit -qm start && sleep 0.05");
  const { code, stdout } = await project.run("process");
  expect([code, project.ledger()]).toEqual([exitCode, exitCode ? [] : ["1.md", "2.md"]]);
  expect(stdout).toContain(`Processed ${project.ledger().length} migrations`);
});

test("a migration that ends on another branch is flagged when its own branch records it", async () => {
  const project = makeProject({ routines: { develop: "git switch -qc side" }, migrations: { "1.md": "1" } });
  await project.sh("git init -qb main && git add -A && git commit -qm start");
  expect((await project.run("process")).stderr).toContain("If its work belongs here, run `decree retry 1.md`");
  await project.sh("git switch -q main");
  expect((await project.run("process")).code).toBe(0);
  expect(JSON.parse(project.read(".decree/receipts/1.md.json")).flags).toMatchObject([{ kind: "branch_switched" }]);
});

test.each(["git stash -qu", "git clean -qf .decree/migrations"])(
  "pending migrations that `%s` takes away during a run are named",
  async (command) => {
    const project = makeRepo({ routines: { slow: HOLD }, migrations: { "01-a.md": forRoutine("slow", "one") } });
    for (const name of NAMES.slice(1)) project.write(`.decree/migrations/${name}`, forRoutine("note", name));
    const running = await startHeld(project);
    project.must(command);
    project.release();
    const { code, stderr } = await running.done;
    expect(code).toBe(4);
    for (const name of NAMES.slice(1)) expect(stderr).toContain(name);
  },
);

describe("a name that the ledger keeps although git took its commit out", () => {
  async function withoutTheSecond(command) {
    const project = makeRepo({ routines: { work: `${WORK}; ${NOTE}` }, migrations: eachFor("work") });
    for (const name of NAMES) {
      await project.run("process", "--max-runs", "1");
      project.commit(name);
    }
    project.must(`tip=$(git rev-parse HEAD); ${command}`);
    expect([project.ledger(), project.exists("02-b.txt")]).toEqual([NAMES, false]);
    expect((await project.json("status")).migrations.no_receipt).toEqual(["02-b.md"]);
    const text = await project.exits(0, "status");
    expect(text).toContain("02-b.md");
    expect(text).not.toContain("Nothing needs you");
    return project;
  }

  test("by a revert is flagged until retry runs it", async () => {
    const project = await withoutTheSecond("git revert --no-edit $tip~1");
    await project.exits(0, "process");
    expect((await project.json("status")).migrations.no_receipt).toEqual(["02-b.md"]);
    await project.exits(0, "retry", "02");
    await project.exits(0, "process");
    expect([project.ran(), project.exists("02-b.txt")]).toEqual([[...NAMES, "02-b.md"], true]);
    expect((await project.json("status")).migrations.no_receipt).toEqual([]);
  });

  test("by a cherry-pick is flagged until skip accepts it", async () => {
    const project = await withoutTheSecond("git switch -qc release $tip~3; git cherry-pick $tip~2 $tip");
    await project.exits(0, "skip", "02");
    expect((await project.json("status")).migrations.no_receipt).toEqual([]);
    expect(project.ran()).toEqual(NAMES);
  });
});

test.each([
  ["after it failed", true],
  ["before it ever ran", false],
])("a migration that was skipped %s is shown as skipped in a clone, to people and in prompts", async (_, failed) => {
  const project = makeRepo({
    routines: { broken: "exit 1", asks: 'decree context --json >"$HOME/context.json"' },
    migrations: {
      "01-a.md": forRoutine("broken", "one"),
      "02-b.md": forRoutine("asks", "two"),
      "03-c.md": forRoutine("develop", "three"),
    },
  });
  if (failed) await project.exits(1, "process");
  await project.exits(0, "skip", "01");
  project.commit("skip");
  const clone = cloneOf(project, [passes({ run: WORK })]);
  expect((await clone.json("status")).migrations.skipped).toEqual(["01-a.md"]);
  expect(await clone.exits(0, "status")).toMatch(/skipped/i);
  expect(clone.receipt("01-a.md").outcome).toBe("skipped");
  await clone.exits(0, "process");
  expect(JSON.parse(clone.read(clone.inHome("context.json"))).earlier).toMatchObject([{ skipped: true }]);
  expect(clone.ai.calls()[0].prompt).toMatch(/01-a\.md.*\n?.*skipped/);
});

describe("a processed migration whose file has another name", () => {
  const text = (word) => forRoutine("note", `# Add a login page\n\nAsk for a name and a ${word}.\nKeep the session.`);
  async function processed(name) {
    const project = makeRepo({ migrations: { [name]: text("pasword") } });
    await project.exits(0, "process");
    return project;
  }

  test.each([
    ["01-sign-in.md", "here"],
    ["01-sign-in.md", "in a clone"],
    ["05-login.md", "here"],
  ])("%s, and a typo fixed, stops as a likely rename %s", async (name, where) => {
    const original = await processed("01-login.md");
    original.commit("login");
    const project = where === "here" ? original : cloneOf(original);
    const before = project.ran();
    fs.rmSync(project.path(".decree/migrations/01-login.md"));
    project.write(`.decree/migrations/${name}`, text("password"));
    const output = await project.exits(4, "process");
    for (const part of ["01-login.md", "rename", `decree skip ${name}`]) expect(output).toContain(part);
    await project.exits(0, "skip", name);
    await project.exits(0, "process");
    expect([project.ran(), project.ledger(), project.receipts()]).toEqual([before, [name], [name]]);
  });

  test("does not stop an unrelated new one", async () => {
    const project = await processed("01-login.md");
    fs.rmSync(project.path(".decree/migrations/01-login.md"));
    project.write(".decree/migrations/02-export.md", forRoutine("note", "# Export as CSV"));
    await project.exits(0, "process");
    expect(project.ran().at(-1)).toBe("# Export as CSV");
  });

  // git on macOS composes the names of all files, but never the text of the ledger.
  test.each([
    ["NFD", "NFC", ["migrations"]],
    ["NFD", "NFC", ["migrations", "receipts"]],
    ["NFC", "NFD", ["migrations", "receipts"]],
  ])("only in that %s became %s in %j is the same migration", async (from, to, folders) => {
    const project = await processed("01-café.md".normalize(from));
    for (const folder of folders.map((name) => `.decree/${name}`)) {
      for (const name of project.list(folder)) {
        fs.renameSync(project.path(`${folder}/${name}`), project.path(`${folder}/${name.normalize(to)}`));
      }
    }
    expect(await project.exits(0, "process")).not.toContain("warning");
    expect([project.ran().length, project.ledger().length]).toEqual([1, 1]);
    expect((await project.json("status")).migrations).toMatchObject({ pending: [], missing: [], no_receipt: [] });
  });
});
