import { describe, expect, test } from "bun:test";
import { rmSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { makeBoardProject } from "../support/board.ts";
import { isRunning, makeProject, message, toolsPath, waitFor } from "../support/project.ts";

const WORK = { routines: { work: "true" }, migrations: { "01-a.md": message({ routine: "work" }) } };
const CLAUDE = { claude: '[ "$*" = --version ] || touch called; echo "2.1.0 (Claude Code)"' };
const NOT_READY = 'if [ "$DECREE_PRE_CHECK" = true ]; then echo "no database" >&2; exit 1; fi\n';

/** The exit code, and each finding that is not ok as `level subject place: cause`. */
async function troubles(project) {
  const { code, stdout } = await project.run("doctor", "--json");
  const found = JSON.parse(stdout).findings.filter(({ level }) => level !== "ok");
  expect(found.filter(({ level, next }) => level === "fail" && !next)).toEqual([]);
  const text = ({ level, subject, file, line, cause }) =>
    `${level} ${subject}${file ? ` ${file}` : ""}${line ? `:${line}` : ""}: ${cause}`;
  return [code, ...found.map(text)];
}

const starting = (text) => expect.stringMatching(`^${RegExp.escape(text)}`);

test("a project of plain shell routines is healthy without an AI, and nothing of it runs", async () => {
  const project = makeProject({ ...WORK, files: { ".decree/routines/no-pre-check.sh": "touch ran\r\n" } });
  const { code, stdout } = await project.run("doctor");
  expect(stdout).toMatch(/^OK +bash +bash \d+\.\d+.*\nOK +git +git \d+\.\d+[\s\S]*\n\n0 failures, 0 warnings\.\n$/);
  expect([code, project.exists("ran"), project.runs(), project.read(".decree/config.yml")]).toEqual([0, false, [], ""]);
});

test("a failure is shown with its fix, and exits 1", async () => {
  const { code, stdout } = await makeProject({ bare: true }).run("doctor");
  expect(stdout).toMatch(/^FAIL +project +not inside a decree project.*\n {20}Run `decree init`/m);
  expect(code).toBe(1);
});

test.each([
  ["bash", {}, [1, "fail bash: bash is not on PATH"]],
  ["git", {}, [0, "warn git: git is not on PATH"]],
  ["git", { config: "hooks:\n  afterAll: git-push\n", routines: { "git-push": "" } }, [1, starting("fail git")]],
])("without %s in %j", async (program, spec, wanted) => {
  const project = makeProject(spec);
  const other = program === "git" ? "bash" : "git";
  symlinkSync(join(toolsPath, other), join(project.bin, other));
  project.env.PATH = project.bin;
  expect(await troubles(project)).toEqual(wanted);
});

test.each([
  ["a misspelt key", { config: "max_retrys: 2" }, 0, "warn config .decree/config.yml:1: unknown key"],
  [
    "a missing hook",
    { config: "hooks:\n  afterAll: tidy" },
    1,
    "fail hooks .decree/config.yml: afterAll hook: routine not",
  ],
  [
    "a hook that is not ready",
    { config: "hooks:\n  beforeEach: db", files: { ".decree/routines/db.sh": NOT_READY } },
    1,
    "fail hooks .decree/routines/db.sh: beforeEach hook: the pre-check failed: no database",
  ],
  [
    "a routine that is not ready",
    { files: { ".decree/routines/db.sh": NOT_READY } },
    1,
    "fail routines .decree/routines/db.sh: the pre-check failed: no database",
  ],
  ["bad syntax below a pre-check", { routines: { work: "fi" } }, 1, "fail routines .decree/routines/work.sh:7: syntax"],
  [
    "a misspelt routine",
    { migrations: { "01-a.md": message({ routine: "wrok" }) } },
    1,
    "fail routines .decree/migrations/01-a.md:2: routine not found: wrok",
  ],
  ["no default routine", { inbox: { "a.md": "Do it." } }, 1, "fail routines .decree/inbox/a.md: it names no routine"],
  [
    "a broken inbox file",
    { inbox: { "a.md": message({ a: "[" }) } },
    1,
    "fail inbox .decree/inbox/a.md:2: invalid YAML",
  ],
  [
    "a draft",
    { migrations: { "01-a.md": message({ routine: "work", draft: true }) } },
    0,
    "warn migrations .decree/migrations/01-a.md:3: this migration is a draft",
  ],
  ["an old dead letter", { files: { ".decree/inbox/dead/a.md": "" } }, 0, "warn dead-letters: 1 dead letter"],
  [
    "a schedule with no daemon",
    { files: { ".decree/cron/a.md": message({ cron: '"0 9 * * *"', routine: "work" }) } },
    0,
    "warn cron: no daemon is running",
  ],
  ["a bad schedule", { files: { ".decree/cron/a.md": message({ cron: "junk" }) } }, 1, "fail cron .decree/cron/a.md:2"],
  [
    "a check that is red",
    { config: "check: echo 2 red; exit 3" },
    0,
    "warn check: `echo 2 red; exit 3` exited with code 3: 2 red",
  ],
  ["a check that is not installed", { config: "check: pytest -q" }, 1, "fail check: `pytest -q` exited with code 127"],
  [
    "a check with bad syntax",
    { config: "routines:\n  work:\n    check: if" },
    1,
    "fail check: `if` exited with code 2",
  ],
  ["a check that never ends", { config: "check: sleep 99\ntimeout_s: 0.2" }, 1, "fail check: `sleep 99` had not ended"],
])("it finds %s", async (_, spec, code, finding) => {
  expect(await troubles(makeProject({ ...WORK, ...spec }))).toEqual([code, starting(finding)]);
});

test("one run names a bad config and every broken migration", async () => {
  const broken = message({ a: "[" });
  expect(
    await troubles(makeProject({ config: "max_retries: 0", migrations: { "1.md": broken, "2.md": broken } })),
  ).toEqual([
    1,
    starting("fail config .decree/config.yml:1: max_retries"),
    starting("fail migrations .decree/migrations/1.md:2"),
    starting("fail migrations .decree/migrations/2.md:2"),
    starting("warn routines: not examined"),
  ]);
});

test("a file that cannot be read hides no later subject", async () => {
  const project = makeProject({ config: "check: exit 1", files: { ".decree/processed.sum": "\0" } });
  const found = await troubles(project);
  expect([found[1], found.at(-1)]).toEqual([starting("fail ledger .decree/processed.sum"), starting("warn check")]);
});

test("an edited migration is a warning, and a rename that stops the queue a failure", async () => {
  const project = makeProject(WORK);
  await project.run("process");
  project.write(".decree/migrations/01-a.md", "Edited.");
  expect(await troubles(project)).toEqual([0, starting("warn ledger: edited since it was processed")]);
  rmSync(project.path(".decree/migrations/01-a.md"));
  project.write(".decree/migrations/01-b.md", WORK.migrations["01-a.md"]);
  expect(await troubles(project)).toEqual([1, starting("fail migrations")]);
});

test("the Rust decree's git hooks get a warning, which its fix clears", async () => {
  const routines = { work: "", "git-baseline": 'git stash push -m "decree-baseline: $message_id"' };
  const project = makeProject({ config: "hooks:\n  beforeEach: git-baseline\n", routines });
  const aboutHooks = async () => (await troubles(project)).filter((line) => / hooks /.test(line));
  expect(await aboutHooks()).toEqual([starting("warn hooks .decree/routines/git-baseline.sh: these are the Rust")]);
  await project.sh('git init && rm .decree/routines/git-baseline.sh && "$DECREE" init');
  expect(await aboutHooks()).toEqual([]);
});

test("a dead follow-up that holds the queue is a failure", async () => {
  const project = makeProject({ ...WORK, routines: { work: "decree send --routine dies x", dies: "false" } });
  await project.run("process");
  expect(await troubles(project)).toEqual([1, expect.stringMatching(/^fail dead-letters: .* a follow-up of 01-a.md/)]);
});

describe("the check", () => {
  test("runs once, in the root, with CI set", async () => {
    const project = makeProject({ ...WORK, config: 'check: echo "$CI" >>checked', files: { "src/a": "" } });
    expect((await project.start(["doctor"], { cwd: "src" }).done).stdout).toMatch(/^OK +check .* passes$/m);
    expect(project.lines("checked")).toEqual(["true"]);
  });

  test("is left alone when it needs a run's variables, or a run is under way", async () => {
    expect(await troubles(makeProject({ config: 'check: test -f "$message_dir/out"' }))).toEqual([0]);
    const project = makeProject({
      ...WORK,
      config: "check: touch checked",
      routines: { work: "touch began; sleep 99" },
    });
    project.start(["process"]);
    await waitFor(() => project.exists("began"));
    expect([await troubles(project), project.exists("checked")]).toEqual([[0], false]);
  });

  test("is ended by Ctrl-C", async () => {
    const project = makeProject({ config: "check: echo $$ >pid; exec sleep 99" });
    const doctor = project.start(["doctor"]);
    const pid = await waitFor(() => project.lines("pid")[0]);
    doctor.kill("SIGINT");
    expect([(await doctor.done).code, isRunning(pid)]).toEqual([130, false]);
  });
});

describe("the AI CLI", () => {
  async function initialised(spec) {
    const project = makeProject({ bare: true, ...spec });
    await project.run("init", "--ai", "claude");
    return project;
  }

  test("is shown with its version, and is asked nothing", async () => {
    const project = await initialised({ programs: CLAUDE });
    const { code, stdout } = await project.run("doctor");
    expect([code, project.exists("called")]).toEqual([0, false]);
    expect(stdout).toMatch(/^OK +ai +claude 2\.1\.0 /m);
  });

  test("missing, it fails a new project, with the command that installs it", async () => {
    const { code, stdout } = await (await initialised()).run("doctor");
    expect(stdout).toMatch(/^FAIL +ai +claude is not on PATH\n.*npm install -g @anthropic-ai\/claude-code/m);
    expect(code).toBe(1);
  });

  test("missing, it fails a project with plain routines only once a message needs it", async () => {
    const project = await initialised(WORK);
    expect((await troubles(project))[0]).toBe(0);
    project.write(".decree/migrations/02-b.md", message({ routine: "develop" }));
    expect(await troubles(project)).toContain("fail ai: claude is not on PATH");
  });

  test("a key that changes its billing is named, and its value is not", async () => {
    const project = await initialised({ programs: CLAUDE, env: { ANTHROPIC_API_KEY: "made-up-value" } });
    expect(await troubles(project)).toContainEqual(starting("warn ai: ANTHROPIC_API_KEY is set"));
    expect((await project.run("doctor")).output).not.toContain("made-up-value");
  });

  test.each([
    ['cat "$message_file" | opencode run', {}, [1, "fail ai: opencode is not on PATH"]],
    ['pi=3; echo "ask claude about it" # or pi', {}, [0]],
    ["decree ai hi", {}, [1, starting("fail ai: a routine calls `decree ai`, but no AI CLI")]],
    ["decree ai hi", { programs: CLAUDE }, [0]],
    [
      "decree ai hi",
      { config: "ai:\n  command: A=1 mytool -x" },
      [1, "fail ai .decree/config.yml: mytool is not on PATH"],
    ],
    ["decree ai hi", { config: `ai:\n  command: "cd . && cat # it's bash"` }, [0]],
    ["decree ai hi", { config: "ai:\n  command: $HOME/mytool" }, [0]],
    [
      'decree ai --tool "$tool" hi',
      { programs: CLAUDE, migrations: { "01-a.md": message({ routine: "work", tool: "codex" }) } },
      [1, "fail ai: codex is not on PATH"],
    ],
    [
      "pi -p hi",
      { programs: { pi: "echo 'SyntaxError: old Node' >&2; echo Node.js v20; exit 1" } },
      [1, "fail ai: `pi --version` exited with code 1: SyntaxError: old Node"],
    ],
    [
      "codex exec hi",
      { programs: { codex: "echo 1.0" }, config: "budget:\n  max_cost: 5" },
      [0, starting("warn ai .decree/config.yml: codex reports no cost")],
    ],
  ])("for the routine %j with %j", async (work, spec, wanted) => {
    expect(await troubles(makeProject({ ...WORK, routines: { work }, ...spec }))).toEqual(wanted);
  });
});

describe("a letsdo project with no .decree", () => {
  const files = { "backlog/config.yml": "project_name: x\n", "agents/dev.md": "Work.\n" };
  const programs = { pi: "echo 1.11.0", backlog: "echo 1.52.0" };

  test("is healthy, from any folder in it, and is left as it was", async () => {
    const agent = message({ check: '"true"' });
    const project = makeProject({ bare: true, programs, files: { ...files, "agents/dev.md": agent } });
    const { code, stdout } = await project.start(["doctor"], { cwd: "agents" }).done;
    expect(stdout).toMatch(/agents +dev\n[\s\S]*backlog 1\.52\.0[\s\S]*pi 1\.11\.0[\s\S]*`true` passes/);
    expect([code, project.list(".")]).toEqual([0, ["agents", "backlog"]]);
  });

  test.each([
    ["no pi", { programs: { backlog: "" } }, 1, "fail ai: pi is not on PATH"],
    ["no backlog CLI", { programs: { pi: "" } }, 1, "fail agents: backlog was not found"],
    ["another pi", { env: { LETSDO_PI_COMMAND: "my-pi" } }, 1, "fail ai: my-pi is not on PATH"],
    ["a bad setting", { env: { LETSDO_BACKEND: "x" } }, 1, "fail agents: LETSDO_BACKEND must be pi"],
    ["no board", { files: { "agents/dev.md": "" } }, 1, "fail agents: there is no Backlog.md board"],
    ["no agent", { files: { "backlog/config.yml": "" } }, 0, "warn agents: there is no file in agents/"],
    [
      "a bad done_status",
      { files: { ...files, "agents/dev.md": message({ done_status: "Shipped" }) } },
      1,
      "fail agents agents/dev.md:2: done_status",
    ],
    [
      "an unreadable task",
      { files: { ...files, "backlog/tasks/task-1 - A.md": message({ id: "[" }) } },
      0,
      "warn agents backlog/tasks/task-1 - A.md",
    ],
  ])("with %s", async (_, spec, code, finding) => {
    expect(await troubles(makeProject({ bare: true, files, programs, ...spec }))).toEqual([code, starting(finding)]);
  });
});

test("a folder named agents does not fail a project of migrations that has no board", async () => {
  const project = makeProject({ ...WORK, files: { "agents/notes.md": "" } });
  expect(await troubles(project)).toEqual([0, starting("warn agents: there is no Backlog.md board")]);
});

test("a task's field that Backlog.md ignores is pointed out", async () => {
  const project = makeBoardProject({ 1: { assignee: undefined, Assignee: "dev" } });
  expect((await project.run("doctor")).stdout).toMatch(/WARN +agents .*ignores the field "Assignee"/);
});
