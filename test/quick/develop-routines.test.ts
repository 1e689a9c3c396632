import { expect, test } from "bun:test";
import { fakeAi } from "../support/fake-ai.ts";
import { lacksOldScripts, oldScript } from "../support/old-scripts.ts";
import { makeProject, message, waitFor } from "../support/project.ts";
import { unreviewed } from "../support/repo.ts";

const PASS = 'echo "VERDICT: PASS"';

/** A project from `init`, whose AI is `script`. It sees its call's number in `$n`, and its prompts are kept. */
async function developed(script, { edit = (config) => config, ...spec } = {}) {
  const project = makeProject({ bare: true, folder: "it's a project", migrations: { "01-a.md": "Do A." }, ...spec });
  project.program("fake-ai", `echo >>~/calls; n=$(($(wc -l <~/calls))); cat >~/prompt-$n\n${script}`);
  await project.run("init", "--ai", "claude");
  const config = project
    .read(".decree/config.yml")
    .replace("  tool: claude", "  command: fake-ai")
    .replace(/ai_router: .*/, 'ai_router: ""')
    .replace("max_retries: 3", "max_retries: 2");
  project.write(".decree/config.yml", edit(unreviewed(config)));
  return { ...project, prompt: (n) => project.read(`../home/prompt-${n}`) };
}

test("the message reaches the AI as text, and a later migration hears of an earlier one", async () => {
  const body = "# First\nKeep $(touch run) and `touch run` and $HOME.\nPROMPT\n";
  const project = await developed(`echo $n >file-$n.txt; echo "Decision $n."; ${PASS}`, {
    migrations: { "01-a.md": body, "02-b.md": "Second" },
  });
  expect((await project.run("process")).code).toBe(0);
  expect(project.ledger()).toEqual(["01-a.md", "02-b.md"]);
  expect(project.prompt(1)).toContain(body);
  expect(project.exists("run")).toBe(false);
  expect(project.prompt(2)).toContain("- 01-a.md: First\n  Summary: Decision 1.");
});

test.each([
  ["only asks a question", 'echo "Which database?"'],
  ["says that it failed", 'touch half; echo "VERDICT: FAIL"'],
  ["claims success and changes nothing", `mkdir -p __pycache__; touch __pycache__/a; ${PASS}`],
])("an AI that %s is not done", async (_, script) => {
  const project = await developed(script);
  expect((await project.run("process")).code).toBe(1);
  expect(project.ledger()).toEqual([]);
});

test.each([
  ["edits a file", "sleep 0.02; echo more >>old.txt"],
  ["deletes a file", "rm old.txt"],
  ["shows that no change was needed", 'echo "**NO CHANGE NEEDED:** old.txt has it."'],
])("an AI that %s is done", async (_, script) => {
  const project = await developed(`${script}; ${PASS}`, { files: { "old.txt": "" } });
  expect((await project.run("process")).code).toBe(0);
  expect(project.record("01-a-0").attempts).toBe(1);
});

test("each attempt is told the check, and a retry what it printed", async () => {
  const project = await developed(`echo $n >value; ${PASS}`, {
    files: { Makefile: "test:\n" },
    programs: { make: 'echo "value is $(cat value)"; [ "$(cat value)" = 3 ]' },
  });
  expect((await project.run("process")).code).toBe(1);
  expect((await project.run("process")).code).toBe(0);
  expect(project.prompt(1)).toContain("must pass:\n   make test\n");
  expect(project.prompt(1)).not.toContain("The last attempt failed");
  expect(project.prompt(2)).toMatch(/The last attempt failed.*value is 1/s);
  expect(project.prompt(3)).toMatch(/The last attempt failed.*value is 2/s);
});

test("a dead letter that is queued again hears why it died", async () => {
  const project = await developed(`echo "stuck at $n"; [ $n = 3 ] && touch out && ${PASS}`, { migrations: {} });
  await project.run("send", "Do it");
  await project.run("process");
  await project.run("retry");
  expect((await project.run("process")).code).toBe(0);
  expect(project.prompt(3)).toMatch(/The last attempt failed.*stuck at 2/s);
});

test("an attempt that is run again has the same prompt", async () => {
  const project = await developed(
    `[ $n = 2 ] && echo waiting >~/ready && exec sleep 100; [ $n = 3 ] && touch out && ${PASS}`,
  );
  const first = project.start(["process"]);
  await waitFor(() => project.exists("../home/ready"));
  first.kill("SIGINT");
  await first.done;
  expect((await project.run("process")).code).toBe(0);
  expect(project.prompt(3)).toBe(project.prompt(2));
});

/** Stops decree while the AI waits out a limit, and starts it again. Returns the AI's calls. */
async function restartedInWait(turns, spec, duringWait = () => {}) {
  const project = makeProject({ bare: true, ...spec });
  const ai = fakeAi(project, turns);
  await project.run("init");
  project.write(".decree/config.yml", unreviewed(project.read(".decree/config.yml")));
  const first = project.start(["process"]);
  await project.waiting();
  first.kill("SIGINT");
  await first.done;
  duringWait(project);
  await project.endWait();
  expect((await project.run("process")).code).toBe(0);
  expect(project.record("01-a-0").attempts).toBe(1);
  return ai.calls();
}

test("after a restart in a wait the session is resumed, and its earlier edits count", async () => {
  const turns = [{ write: { "a.txt": "a" }, limit: 3600 }, { text: "VERDICT: PASS" }];
  const calls = await restartedInWait(turns, { migrations: { "01-a.md": message({ routine: "develop" }) } });
  expect(calls.map(({ args }) => args.includes("--resume"))).toEqual([false, true]);
});

test("a migration chooses its tool and model", async () => {
  const project = await developed("exit 1", {
    migrations: { "01-a.md": message({ tool: "pi", model: "big one" }) },
    programs: { pi: `printf '%s\\n' "$@" >~/pi-arguments; exit 1` },
  });
  await project.run("process");
  expect(project.read("../home/pi-arguments")).toContain("--model\nbig one\n");
});

test("the pre-checks follow the configured tool, and rust-develop wants cargo too", async () => {
  const project = makeProject({
    bare: true,
    migrations: { "01-a.md": message({ routine: "develop" }), "02-b.md": message({ routine: "rust-develop" }) },
  });
  await project.run("init", "--ai", "codex");
  const dryRun = () => project.run("process", "--dry-run");
  expect((await dryRun()).stdout).toMatch(/01-a.md.*FAIL.*codex/);
  project.program("pi", "exit 0");
  project.write(".decree/config.yml", project.read(".decree/config.yml").replace("tool: codex", "tool: pi"));
  expect((await dryRun()).stdout).toMatch(/01-a.md.*PASS.*\n.*02-b.md.*FAIL.*cargo/);
  project.program("cargo", "exit 0");
  expect((await dryRun()).code).toBe(0);
});

const rust = {
  migrations: { "01-a.md": message({ routine: "rust-develop" }) },
  programs: { cargo: 'echo "cargo $1 saw $(cat lib.rs)"; [ "$1" = build ] || [ "$(cat lib.rs)" = good ]' },
  edit: (config) => config.replace("max_retries: 2", "max_retries: 1"),
};

test("rust-develop has the AI repair what cargo rejects", async () => {
  const project = await developed(`{ [ $n = 1 ] && echo bad || echo good; } >lib.rs; ${PASS}`, rust);
  expect((await project.run("process")).code).toBe(0);
  expect(project.prompt(2)).toMatch(/Do it\..*cargo build saw bad.*cargo test saw bad/s);
  expect(project.read(`${project.runDir("01-a-0")}/build.log`)).toBe("cargo build saw good\n");
  expect(project.read(`${project.runDir("01-a-0")}/test-output.log`)).toBe("cargo test saw good\n");
});

test("rust-develop believes cargo over the AI, and spends no call on a needless repair", async () => {
  const [bad, good] = await Promise.all(
    ["bad", "good"].map((text) => developed(`echo ${text} >lib.rs; ${PASS}`, rust)),
  );
  expect([(await bad.run("process")).code, (await good.run("process")).code]).toEqual([1, 0]);
  expect(good.read("../home/calls")).toBe("\n");
});

test("a repair that met a limit is resumed without implementing again", async () => {
  const turns = [
    { write: { "lib.rs": "bad" }, text: "VERDICT: PASS" },
    { limit: 3600 },
    { write: { "lib.rs": "good" }, text: "VERDICT: PASS" },
  ];
  const calls = await restartedInWait(turns, rust);
  expect(calls.map(({ args }) => args.includes("--resume"))).toEqual([false, false, true]);
});

test.skipIf(lacksOldScripts).each([
  ["develop", [{ write: { "lib.rs": "good" }, limit: 3600 }, { text: "VERDICT: PASS" }]],
  [
    "rust-develop",
    [
      { write: { "lib.rs": "bad" }, text: "VERDICT: PASS" },
      { limit: 3600 },
      { write: { "lib.rs": "good" }, text: "VERDICT: PASS" },
    ],
  ],
])("a wait that 1.0's %s began is resumed by today's, though the prompt has changed", async (routine, turns) => {
  const script = `.decree/routines/${routine}.sh`;
  // The edit makes the old text itself run, until the restart.
  const files = { [script]: oldScript(routine).replaceAll("You are a senior", "You are an old") };
  const spec = { ...rust, files, migrations: { "01-a.md": message({ routine }) } };
  const calls = await restartedInWait(turns, spec, (project) => project.write(script, oldScript(routine)));
  expect(calls.map(({ args }) => args.includes("--resume"))).toEqual(turns.map((turn) => turn === turns.at(-1)));
});

test("the waiting prompt of a routine's own call is not taken for the develop prompt", async () => {
  const develop = { text: "NO CHANGE NEEDED: it is there.\nVERDICT: PASS" };
  const calls = await restartedInWait([develop, { limit: 3600 }, develop, { text: "Fine." }], {
    routines: { both: "decree develop; decree ai Review" },
    migrations: { "01-a.md": message({ routine: "both" }) },
  });
  expect(calls.map(({ args }) => args.includes("--resume"))).toEqual([false, false, false, true]);
});

test("a project's instructions replace the built-in ones, and the message and verdict request stay", async () => {
  const project = await developed(`touch out; echo Summary.; ${PASS}`, {
    files: { ".decree/instructions/develop.md": "Write {context} in verse.\n" },
  });
  const { code, output } = await project.run("process");
  expect([code, output.match(/Summary\./g).length]).toEqual([0, 1]);
  expect(project.prompt(1)).toMatch(/Do A\..*Write \{context\} in verse\..*NO CHANGE NEEDED.*VERDICT: PASS/s);
  expect(project.prompt(1)).not.toContain("How to work");
});

test("when the AI changed no file, the record and status say so", async () => {
  const reason = "the AI reported success, but changed no file and gave no reason why none was needed";
  const project = await developed(PASS);
  await project.run("process");
  expect(project.record("01-a-0").reason).toBe(reason);
  expect((await project.run("status")).stdout).toContain(reason);
});

test.each([
  ["printf '\\033[31mError:\\033[0m no disk\\r\\n\\n' >&2", "no disk"],
  ["echo 'error: passing trouble'; echo recovered", "the routine exited with code 5"],
])("any routine can give its reason in a last line: %s", async (script, reason) => {
  const project = makeProject({ routines: { develop: `${script}; exit 5` }, migrations: { "01-a.md": "A" } });
  await project.run("process");
  expect(project.record("01-a-0")).toMatchObject({ reason, exit_code: 5 });
});
