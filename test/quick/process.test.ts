import { expect, test } from "bun:test";
import { chmodSync, cpSync, renameSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { makeProject, message, repoRoot } from "../support/project.ts";

const note = 'tail -n 1 "$message_file" >> notes';

test("migrations run in byte order, once, with the lines and files that scripts rely on", async () => {
  const project = makeProject({
    routines: { develop: `echo out; echo err >/dev/stderr; ${note}` },
    migrations: { "02-b.md": "b\n", "01-a.spec.md": "a\n", "Z.md": "Z\n", "a.md": "last\n", "notes.txt": "x" },
  });
  const { code, stdout, stderr } = await project.run();
  expect({ code, stderr }).toEqual({ code: 0, stderr: "" });
  expect(stdout).toMatch(
    /^\[Migration 1\/4: 01-a.spec.md]\nD0001-\d{4}-01-a.spec-0 \(attempt 1\/3\) via develop\nout\nerr\n/,
  );
  expect(stdout).toMatch(/\nProcessed 4 migrations in \d+s\n$/);
  expect(project.lines("notes")).toEqual(["a", "b", "Z", "last"]);
  expect(project.ledger()).toEqual(["01-a.spec.md", "02-b.md", "Z.md", "a.md"]);
  const dir = project.runDir("01-a.spec-0");
  const id = dir.split("/").at(-1);
  expect(project.list(dir)).toEqual(["message.md", "routine.log", "run.json"]);
  expect(project.read(`${dir}/message.md`)).toBe(
    `---\nid: ${id}\nchain: ${id.slice(0, -2)}\nseq: 0\nroutine: develop\nmigration: 01-a.spec.md\ntrigger: inbox\n---\na\n`,
  );
  expect(project.read(`${dir}/routine.log`)).toMatch(
    /^\[decree] start [\d-]+T[\d:]+\nout\nerr\n\[decree] duration \ds end [\d-]+T[\d:]+\n$/,
  );
  expect(project.record("01-a.spec-0")).toMatchObject({
    ...{ message_id: id, routine: "develop", trigger: "inbox", migration: "01-a.spec.md", outcome: "done" },
    ...{ attempts: 1, exit_code: 0, start: expect.stringMatching(/\+00:00$/) },
  });
  expect((await project.run("process")).stdout).toMatch(/^Processed 0 migrations in \ds\n$/);
  expect(project.lines("notes")).toHaveLength(4);
});

test("a project stored by the Rust decree goes on where it stopped", async () => {
  const project = makeProject({ bare: true });
  cpSync(join(repoRoot, "test/fixtures/decree-0.3-project"), project.dir, { recursive: true });
  renameSync(project.path("decree"), project.path(".decree"));
  renameSync(project.path(".decree/gitignore"), project.path(".decree/.gitignore"));
  const logs = [...new Bun.Glob("**/*.log").scanSync(project.path(".decree/runs"))].map((log) => `.decree/runs/${log}`);
  const [stored, config] = [logs.map(project.read), project.read(".decree/config.yml")];
  const result = await project.run("process");
  expect(result).toMatchObject({ code: 0, stderr: "" });
  expect(project.ledger()).toEqual([
    "01-dig.md",
    "02-survey.spec.md",
    "03-water.md",
    "04-pump.md",
    "05-sow.md",
    "06-recount.md",
  ]);
  expect(project.lines("journal.txt").slice(3)).toEqual([
    "east: Pull the weeds.",
    "north: Sow the beans.",
    "any: The survey found 4 beds.",
  ]);
  expect(logs).toHaveLength(10);
  expect(logs.map(project.read)).toEqual(stored);
  expect(project.read(".decree/config.yml")).toBe(config);
  expect(project.dead()).toEqual(["D0001-1841-04-pump-0.md"]);
  expect(project.runs().at(-1) > "D0002-0841").toBe(true);
});

test.each([
  ["always fails", { routines: { develop: note, bad: "exit 7" } }, /max retries exhausted for D\S+ \(exit code: 7\)/],
  ["names a missing routine", { routines: { develop: note } }, /01-a.md:2: routine not found: bad/],
  [
    "names a disabled routine",
    { routines: { develop: note, bad: "" }, config: "routines:\n  bad:\n    enabled: false\n" },
    /routine disabled: bad/,
  ],
  [
    "has a failing beforeEach",
    { routines: { develop: note, bad: note, no: "exit 1" }, config: "hooks:\n  beforeEach: no\n" },
    /beforeEach hook failed/,
  ],
])("a migration that %s stays pending and stops the queue", async (_, spec, complaint) => {
  const project = makeProject({ ...spec, migrations: { "01-a.md": message({ routine: "bad" }), "02-b.md": "b\n" } });
  const { code, stderr } = await project.run("process");
  expect(code).toBe(1);
  expect(stderr).toMatch(complaint);
  expect(stderr).toContain("[Migration 1/2: 01-a.md] FAILED");
  expect([project.ledger(), project.lines("notes"), project.inbox()]).toEqual([[], [], []]);
  expect(project.dead()).toEqual([`${project.record("01-a-0").message_id}.md`]);
});

test("a dead migration runs again by itself, and its dead letter goes when it succeeds", async () => {
  const project = makeProject({
    config: "max_retries: 1\n",
    routines: { develop: "test -f fixed" },
    migrations: { "01-a.md": "a" },
  });
  await project.run("process");
  await project.run("process");
  expect(project.dead()).toHaveLength(1);
  project.write("fixed", "");
  expect((await project.run("process")).code).toBe(0);
  expect([project.ledger(), project.dead(), project.runs().length]).toEqual([["01-a.md"], [], 3]);
});

test("a broken migration stops the queue before anything runs", async () => {
  const project = makeProject({
    config: "hooks:\n  beforeAll: develop\n",
    routines: { develop: "touch ran" },
    migrations: { "01-a.md": "a", "02-b.md": "---\nroutine: develop\na: [\n---\nb" },
    inbox: { "x.md": "x" },
  });
  const { code, stderr } = await project.run("process");
  expect(code).toBe(1);
  expect(stderr).toStartWith("error: .decree/migrations/02-b.md:3: invalid YAML");
  expect([project.exists("ran"), project.runs()]).toEqual([false, []]);
});

test("a failing check overrules the routine, and the next attempt can read why", async () => {
  const project = makeProject({
    config: `check: 'echo "CI=$CI, no file"; test -f out'\n`,
    routines: { develop: 'if grep -q "CI=true, no file" "${DECREE_PREVIOUS_LOG:-/dev/null}"; then touch out; fi' },
    migrations: { "01-a.md": "a" },
  });
  expect((await project.run("process")).code).toBe(0);
  expect(project.record("01-a-0")).toMatchObject({
    attempts: 2,
    attempt_log: [{ reason: expect.stringContaining("the check failed") }, { exit_code: 0 }],
  });
});

test("the nearest check wins, and an empty one turns it off", async () => {
  const project = makeProject({
    config: "check: echo config >> notes\nroutines:\n  own:\n    check: echo entry >> notes\n  none:\n    check:\n",
    routines: { develop: "", own: "", none: "" },
    migrations: {
      "1.md": "",
      "2.md": message({ routine: "own" }),
      "3.md": message({ routine: "own", check: "echo message >> notes" }),
      "4.md": message({ routine: "none" }),
      "5.md": message({ check: "" }),
    },
  });
  await project.run("process");
  expect(project.lines("notes")).toEqual(["config", "entry", "message"]);
});

test("attempts and delays can be set for one routine, and max_attempts wins", async () => {
  const project = makeProject({
    config: "max_retries: 5\nroutines:\n  develop:\n    max_retries: 4\n    max_attempts: 2\n    retry_delay_s: 0.2\n",
    routines: { develop: "kill -TERM $$" },
    migrations: { "01-a.md": "a" },
  });
  const { stdout } = await project.run("process", "--json");
  const events = stdout
    .trim()
    .split("\n")
    .map((line) => JSON.parse(line));
  expect(events.map(({ type }) => type)).toEqual([
    ...["migration_started", "run_started", "attempt_started", "attempt_failed", "wait_started", "wait_ended"],
    ...["attempt_started", "attempt_failed", "run_finished", "stopped", "summary"],
  ]);
  expect(project.record("01-a-0")).toMatchObject({ attempts: 2, exit_code: 143, outcome: "dead" });
});

test("budgets stop before the next attempt, and dead-letter nothing", async () => {
  const project = makeProject({
    routines: { develop: "", slow: "sleep 1.1; exit 1" },
    migrations: { "1.md": "", "2.md": "" },
  });
  expect(await project.run("process", "--max-runs", "1")).toMatchObject({
    code: 4,
    stderr: expect.stringContaining("budget of 1 run"),
  });
  expect((await project.run("process", "--max-runs", "1")).code).toBe(0);
  project.write(".decree/migrations/3.md", message({ routine: "slow" }));
  project.write(".decree/config.yml", "budget:\n  max_time: 1s\n");
  expect((await project.run("process")).code).toBe(4);
  expect([project.ledger(), project.dead(), project.inbox().length]).toEqual([["1.md", "2.md"], [], 1]);
  expect((await project.run("process")).stdout).toContain("(attempt 2/3)");
  expect((await project.run("process", "--max-time", "soon")).code).toBe(2);
});

test("process stops before a draft, with exit 4", async () => {
  const project = makeProject({
    routines: { develop: "" },
    migrations: { "1.md": "", "2.md": message({ Draft: "Yes" }), "3.md": "" },
  });
  expect(await project.run("process")).toMatchObject({
    code: 4,
    stderr: expect.stringContaining("2.md:2: this migration is a draft"),
  });
  expect(project.ledger()).toEqual(["1.md"]);
});

test("a migration that a routine adds runs in the same process", async () => {
  const project = makeProject({
    routines: { develop: "echo b > .decree/migrations/2.md" },
    migrations: { "1.md": "a" },
  });
  await project.run("process");
  expect(project.ledger()).toEqual(["1.md", "2.md"]);
});

test("linked, shared, nested, CRLF and unexecutable routines all run, from a subfolder, under an odd path", async () => {
  const project = makeProject({
    folder: `it's "é" $HOME`,
    config: "routine_source: ~/shared\nshared_routines:\n  far:\n    enabled: true\n",
    routines: { "deploy/staging": "echo nested >> notes" },
    files: { "real.sh": "echo linked >> notes", "../home/shared/far.sh": "echo shared >> notes", "sub/x": "" },
    migrations: Object.fromEntries(
      ["link", "far", "deploy/staging.sh", "Windows"].map((routine, n) => [`${n}.MD`, message({ routine })]),
    ),
  });
  project.write(
    ".decree/routines/windows.sh",
    '\ufeff#!/bin/bash\r\nset -eu\r\nif true; then\r\n  basename "$0" >> notes\r\nfi\r\n',
  );
  symlinkSync(project.path("real.sh"), project.path(".decree/routines/link.sh"));
  chmodSync(project.path("real.sh"), 0o644);
  expect(await project.start(["process"], { cwd: "sub" }).done).toMatchObject({ code: 0, stderr: "" });
  expect(project.lines("notes")).toEqual(["linked", "shared", "nested", "windows.sh"]);
});

test("outside a project, and under a home folder that only holds shared routines, the advice is init", async () => {
  const project = makeProject({ bare: true, files: { "../home/.decree/routines/a.sh": "", "../home/work/x": "" } });
  for (const cwd of [".", "../home/work"]) {
    expect(await project.start([], { cwd }).done).toMatchObject({
      code: 1,
      stderr: expect.stringContaining("decree init"),
    });
  }
});

test("a dry run checks each routine once, shows the inbox too, and changes nothing", async () => {
  const config = "routines:\n  off:\n    enabled: false\n";
  const project = makeProject({
    config,
    routines: { off: "" },
    files: {
      ".decree/routines/develop.sh": '[ "$DECREE_PRE_CHECK" ] && echo x >> checked',
      ".decree/routines/picky.sh": '[ "$DECREE_PRE_CHECK" ] && echo no cargo >&2; exit 1',
    },
    migrations: { "1.md": "", "2.md": "", "3.md": message({ routine: "picky" }), "4.md": message({ routine: "off" }) },
    inbox: { "note.md": "x" },
  });
  const { code, stdout } = await project.run("process", "--dry-run");
  expect(code).toBe(3);
  expect(stdout).toMatch(/Dry run.*\nInbox:\n {2}note.md → develop {2}PASS\nMigrations:\n {2}1.md → develop {2}PASS\n/);
  expect(stdout).toMatch(
    /3.md → picky {2}FAIL: no cargo.*\n {2}4.md → off {2}FAIL: routine disabled: off\nPre-check failures: 2 of 5\n$/,
  );
  expect([project.lines("checked"), project.runs(), project.ledger(), project.read(".decree/config.yml")]).toEqual([
    ["x"],
    [],
    [],
    config,
  ]);
  expect((await makeProject().run("process", "--dry-run")).stdout).toContain("No unprocessed migrations.");
});

test("the day counter follows runs that were copied in since decree's own last run", async () => {
  const project = makeProject({ routines: { develop: 'echo "$message_id" >>ids' }, migrations: { "1.md": "Do it." } });
  await project.run("process");
  await Bun.sleep(20);
  project.write(".decree/runs/D0041-0900-old-0/routine.log", "[decree] start 2020-01-01T09:00:00\n");
  project.write(".decree/migrations/2.md", "Do more.");
  await project.run("process");
  expect(project.lines("ids").map((id) => id.slice(0, 5))).toEqual(["D0001", "D0042"]);
});
