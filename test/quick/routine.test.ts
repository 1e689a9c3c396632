import { expect, test } from "bun:test";
import { symlinkSync } from "node:fs";
import { COMMANDS } from "../../src/cli/table.ts";
import { makeProject, routine, startInTerminal, waitFor } from "../support/project.ts";

const GREET = `#!/usr/bin/env bash
# Greet
#
# Greets someone,
# 100%s politely.
set -eu
if [ "\${DECREE_PRE_CHECK:-}" = true ]; then [ ! -e broken ] || { echo "no pen" >&2; exit 1; }; exit 0; fi
message_file="\${message_file:-}"
who="\${who:-world}"
# Where the greeting goes.
place="\${place:-$HOME}"
printf '%s|%s\\n' "$who" "$place" >> greeted
`;
const withGreet = (spec = {}) => makeProject({ ...spec, files: { ".decree/routines/greet.sh": GREET, ...spec.files } });

test("the list has active routines only, linked and nested ones too", async () => {
  const project = withGreet({
    config: "routines:\n  off:\n    enabled: false\n  gone:\n    enabled: true\n",
    routines: { off: "true", "deploy/staging": "true" },
    files: { "elsewhere.sh": routine("true", "Lives elsewhere.") },
  });
  symlinkSync(project.path("elsewhere.sh"), project.path(".decree/routines/linked.sh"));
  expect((await project.run("routine")).stdout).toBe(`  deploy/staging  Does a test's work.
  greet           Greets someone, 100%s politely.
  linked          Lives elsewhere.
`);
  expect((await project.json("routine")).map(({ name }) => name)).toEqual(["deploy/staging", "greet", "linked"]);
  expect((await project.run("verify")).stdout).toMatch(/linked +PASS\n\n3 of 3 routines ready\.\n$/);
  expect(await project.run("routine", "off")).toMatchObject({ code: 1, stderr: expect.stringContaining("disabled") });
});

test("with no routines, the list and verify say so and succeed", async () => {
  const project = makeProject();
  for (const command of ["routine", "verify"])
    expect(await project.run(command)).toMatchObject({ code: 0, stdout: expect.stringContaining("No routines found") });
  expect(await project.json("verify")).toEqual({ routines: [], hooks: [], failures: 0 });
});

test("the detail shows every parameter and runs nothing", async () => {
  const project = withGreet({ files: { broken: "" } });
  expect(await project.run("routine", "greet.sh")).toMatchObject({
    code: 0,
    stdout: `greet (.decree/routines/greet.sh)

Greets someone,
100%s politely.

Parameters:
  who: [default: "world"]
  place: [default: "$HOME"]
`,
  });
  expect((await project.json("routine", "greet")).parameters[0]).toEqual({ name: "who", default: "world" });
  expect(project.exists("greeted")).toBe(false);
});

test("an unknown name gets the nearest, or the list", async () => {
  const project = withGreet();
  const near = "error: unknown routine 'great'\n  Did you mean 'greet'?\n";
  expect(await project.run("routine", "great")).toMatchObject({ code: 1, stderr: near });
  expect((await project.run("routine", "../../zzzzz")).stderr).toEndWith("Available routines:\n    greet\n");
});

test("verify gives each verdict, and checks a hook that the registry has disabled", async () => {
  const project = withGreet({
    config: "hooks:\n  beforeEach: prepare\nroutines:\n  prepare:\n    enabled: false\n",
    routines: { prepare: "touch worked", develop: "touch worked" },
  });
  expect((await project.run("verify")).code).toBe(0);
  project.write("broken", "");
  expect(await project.run("verify")).toMatchObject({
    code: 3,
    stdout: `Routine pre-checks:
  develop  PASS
  greet    FAIL: no pen

1 of 2 routines ready.

Hook pre-checks:
  prepare (beforeEach)  PASS
`,
  });
  expect(project.exists("worked")).toBe(false);
});

test("a missing hook script fails verify", async () => {
  const project = withGreet({ config: "hooks:\n  afterAll: lost\n" });
  const { code, stdout } = await project.run("verify", "--json");
  const hooks = [{ name: "lost", hook: "afterAll", ready: false, failure: "routine not found: lost" }];
  expect([code, JSON.parse(stdout)]).toEqual([
    3,
    { routines: [{ name: "greet", ready: true, has_pre_check: true }], hooks, failures: 1 },
  ]);
});

test("SIGINT ends verify in the middle of a pre-check", async () => {
  const project = makeProject({
    files: { ".decree/routines/slow.sh": ": $DECREE_PRE_CHECK; touch started; sleep 50" },
  });
  const verify = project.start(["verify"]);
  await waitFor(() => project.exists("started"));
  verify.kill("SIGINT");
  expect(await verify.done).toMatchObject({ code: 130, stdout: "Routine pre-checks:\n" });
});

test("routine-sync reports both registries, and saves the entries of --source but not its path", async () => {
  const config = "# mine\nroutines:\n  gone:\n    enabled: true\n";
  const project = withGreet({ config, files: { "sub/common/lint.sh": routine("true") } });
  const { stdout } = await project.start(["routine-sync", "--source", "common"], { cwd: "sub" }).done;
  expect(stdout).toMatch(
    /^Project routines.*\n +gone +deprecated\n +greet +enabled\n\nShared routines.*\n +lint +disabled\n$/,
  );
  expect(project.read(".decree/config.yml")).toBe(
    `${config}    deprecated: true\n  greet:\n    enabled: true\n\nshared_routines:\n  lint:\n    enabled: false\n`,
  );
  expect((await project.run("routine-sync")).stdout).not.toContain("Shared routines");
  const missing = await project.run("routine-sync", "--source", "nowhere");
  expect([missing.code, missing.stderr]).toEqual([1, expect.stringContaining("nowhere: there is no such folder")]);
});

async function answer(terminal, steps) {
  for (const [question, keys] of steps) {
    await terminal.sees(question);
    terminal.type(keys);
  }
  return terminal.exited;
}

test("at a terminal, one message is asked for and run, with the per-attempt hooks and nothing else", async () => {
  const hooks = ["beforeAll", "beforeEach", "afterEach", "afterAll"].map((hook) => `  ${hook}: a-hook\n`).join("");
  const project = withGreet({
    config: `hooks:\n${hooks}`,
    routines: { "a-hook": 'echo "$DECREE_HOOK" >> hooks' },
    migrations: { "01-a.md": "A" },
    inbox: { "other.md": "x" },
  });
  const terminal = startInTerminal(project, ["routine"]);
  const code = await answer(terminal, [
    ["Which routine?", "\r"],
    ['◆  who [default: "world"]', "a: $(b) #c\r"],
    ["◆  place", "\r"],
    ["an empty line ends it", "one\rtwo\r\r"],
    ["Run greet now?", "\r"],
  ]);
  expect(code).toBe(0);
  await terminal.sees("-greet-0 is done");
  expect(project.lines("greeted")).toEqual([`a: $(b) #c|${project.home}`]);
  expect(project.lines("hooks")).toEqual(["beforeEach", "afterEach"]);
  expect(project.read(`${project.runDir("-greet-0")}/message.md`)).toEndWith("---\none\ntwo\n");
  expect([project.inbox(), project.ledger()]).toEqual([["other.md"], []]);
});

test("a failed pre-check asks first, and declining or Ctrl-C runs nothing", async () => {
  const project = withGreet({ files: { broken: "" } });
  const declining = startInTerminal(project, ["routine", "greet"]);
  expect(await answer(declining, [["Continue anyway?", "\r"]])).toBe(0);
  expect(declining.text()).toContain("Pre-check: FAIL: no pen");
  const steps = [
    ["Continue anyway?", "y"],
    ["◆  who", "\x03"],
  ];
  expect(await answer(startInTerminal(project, ["routine", "greet"]), steps)).toBe(130);
  expect(project.runs()).toEqual([]);
});

test("a script with no pre-check block runs only once confirmed, and its death exits 1", async () => {
  const project = makeProject({
    config: "max_retries: 1",
    files: { ".decree/routines/a/b.sh": "echo x >> ran; exit 5" },
  });
  const steps = [
    ["it has no pre-check", ""],
    ["an empty line ends it", "\r"],
    ["Run a/b now?", "y"],
  ];
  expect(await answer(startInTerminal(project, ["routine", "a/b"]), steps)).toBe(1);
  expect([project.lines("ran"), project.dead()]).toEqual([["x"], [expect.stringMatching(/-a-b-0\.md$/)]]);
});

test("the manual needs no project, and has every heading and command", async () => {
  const project = makeProject({ bare: true });
  const { code, stdout } = await project.run("help");
  const headings = `Core workflow:|Commands:|Message Format:|Processing Pipeline:|Environment Variables:|Defining Routines:|Routine Registry|Lifecycle Hooks|Cron Scheduling:|Getting Started:`;
  expect(code).toBe(0);
  for (const text of [...headings.split("|"), ...COMMANDS.map(({ name }) => `decree ${name} `)])
    expect(stdout).toContain(text);
  expect((await project.run("help", "log")).stdout).toBe((await project.run("log", "--help")).stdout);
  expect((await project.json("help", "log")).flags).toHaveProperty("follow");
  expect((await project.run("help", "lgo")).code).toBe(2);
});

test("the manual's routine works as printed", async () => {
  const project = makeProject({ config: "ai:\n  command: tail -n 1", migrations: { "01-a.md": "Bees\n" } });
  const [script] = /^ {4}#!.*?"\$output"$/ms.exec((await project.run("help")).stdout);
  project.write(".decree/routines/develop.sh", script.replace(/^ {4}/gm, ""));
  expect((await project.run("verify")).code).toBe(0);
  expect((await project.run("process")).code).toBe(0);
  expect(project.read("summary.md")).toBe("Bees\n");
});
