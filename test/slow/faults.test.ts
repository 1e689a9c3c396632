import { expect, test } from "bun:test";
import { statSync, truncateSync } from "node:fs";
import { sleepUntil } from "../../src/os/time.ts";
import { problemOf } from "../../src/os/user-error.ts";
import { FINISH, makeBoardProject } from "../support/board.ts";
import { fakeAi } from "../support/fake-ai.ts";
import { isRunning, makeProject, message, waitFor } from "../support/project.ts";

const oneMigration = (develop, spec = {}) =>
  makeProject({ migrations: { "1.md": "Do it.\n" }, ...spec, routines: { develop, ...spec.routines } });
const commitAll = (project) =>
  project.sh("printf 'inbox/\\noutbox/\\nruns/\\n' >.decree/.gitignore; git init -q; git add -A; git commit -qm start");
const UNTIL_GO = 'until [ -e "$HOME/go" ]; do sleep 0.02; done';

test("a pipe or a huge file in the inbox becomes a dead letter without being read", async () => {
  const project = oneMigration("true", { inbox: { "huge.md": "" } });
  truncateSync(project.path(".decree/inbox/huge.md"), 11 << 20);
  await project.sh("mkfifo .decree/inbox/pipe.md");
  const { code, stderr } = await project.run("process");
  expect(code).toBe(1);
  expect(stderr).toContain("huge.md: the file is over the limit of 10 MiB");
  expect(stderr).toContain("pipe.md: this is not a plain file");
  expect(project.list(project.runDir("huge-0"))).toEqual(["run.json"]);
  expect(statSync(project.path(`.decree/inbox/dead/${project.dead()[0]}`)).size).toBe(11 << 20);
  expect(project.ledger()).toEqual(["1.md"]);
});

test.each([
  ["an alias inside itself", "check: &a [*a]", "*a is inside the value that it stands for"],
  ["deep nesting", `check: ${"[".repeat(300)}${"]".repeat(300)}`, "it is nested too deeply"],
  ["a flood of aliases", `check: [&a x, ${"*a,".repeat(1001)}]`, "there are over 1000 aliases"],
  ["a repeated key", "a: { b: 1, b: 2 }", 'the key "b" is there twice'],
])("YAML with %s is refused by file and line", async (_, yaml, cause) => {
  const header = await oneMigration("true", { migrations: { "1.md": `---\n${yaml}\n---\n` } }).run("process");
  expect(header.stderr).toStartWith(`error: .decree/migrations/1.md:2: invalid YAML: ${cause}\n`);
  const config = await oneMigration("true", { config: yaml }).run("process");
  expect(config.stderr).toStartWith(`error: .decree/config.yml:1: invalid YAML: ${cause}\n`);
});

test("under nohup, the work outlives a hang-up", async () => {
  const project = oneMigration(`kill -HUP "$DECREE_RUNNER_PID"; sleep 0.2`);
  expect((await project.sh(`trap '' HUP; "$DECREE"`)).code).toBe(0);
  expect(project.ledger()).toEqual(["1.md"]);
  await project.run("retry", "1");
  expect((await project.run("process")).code).toBe(129);
});

test("the time that a stalled reader holds a routine up does not count towards its timeout", async () => {
  const project = oneMigration("head -c 3000000 /dev/zero", { config: "timeout_s: 1.5\n" });
  await project.sh('"$DECREE" | { sleep 2.5; cat >/dev/null; }');
  expect(project.record("-0")).toMatchObject({ outcome: "done", attempts: 1 });
});

test("a routine that prints without end still times out", async () => {
  const project = oneMigration("yes", { config: "timeout_s: 0.3\nmax_retries: 1\n" });
  await project.sh('"$DECREE" | cat >/dev/null');
  expect(project.record("-0").reason).toStartWith("timed out");
});

test("with stdin, stdout and stderr closed, the work and its log go on", async () => {
  const project = oneMigration("echo said");
  expect((await project.sh('"$DECREE" <&- >&- 2>&-')).code).toBe(0);
  expect(project.read(`${project.runDir("-0")}/routine.log`)).toContain("\nsaid\n");
});

test("a migration that is done is not called FAILED when something after it fails", async () => {
  const project = oneMigration("true", { config: "hooks:\n  afterAll: tidy\n", routines: { tidy: "false" } });
  const { code, stderr } = await project.run("process");
  expect(code).toBe(1);
  expect(stderr).toBe("error: afterAll hook failed: tidy exited with code 1\n");
});

test.each([
  ["back", -3_600_000, 60_000],
  ["forward", 3_600_000, 2000],
])("a wait gets no longer when the clock jumps %s", async (_, jump, wanted) => {
  let slept = 0;
  const clock = {
    now: () => slept + (slept > 0 ? jump : 0),
    async sleep(ms) {
      slept += ms;
    },
  };
  await sleepUntil(clock, 60_000);
  expect(slept).toBe(wanted);
});

test("any failed system call is the machine's fault, and not shown as a bug", () => {
  const error = Object.assign(new Error("EIO: i/o error, write"), { code: "EIO", syscall: "write" });
  expect(problemOf(error)).toEqual({ cause: "EIO: i/o error, write" });
  expect(problemOf(new TypeError("ours"))).toBeUndefined();
});

test("after git clean -fdx in beforeEach, the routine has its message and its outbox", async () => {
  const project = oneMigration('grep -q "Do it" "$message_file"; test -d .decree/outbox', {
    config: "hooks:\n  beforeEach: tidy\n",
    routines: { tidy: "git clean -qfdx" },
  });
  await commitAll(project);
  expect((await project.run("process")).code).toBe(0);
});

test("a routine can call decree straight after git clean -fdx", async () => {
  const project = oneMigration('git clean -qfdx; [ "$seq" = 1 ] || decree send next');
  await commitAll(project);
  expect((await project.run("process")).code).toBe(0);
  expect(project.record("-1").outcome).toBe("done");
});

test("kill -9 after git clean -fdx ends the orphan, counts the attempt and keeps the ledger", async () => {
  const develop = `echo "$DECREE_MIGRATION $DECREE_ATTEMPT" >>"$HOME/ran"
    [ "$DECREE_MIGRATION $DECREE_ATTEMPT" = "2.md 1" ] || exit 0
    git clean -qfdx; echo $$ >"$HOME/pid"; ${UNTIL_GO}`;
  const project = oneMigration(develop, { migrations: { "1.md": "One.\n", "2.md": "Two.\n" } });
  await commitAll(project);
  const first = project.start(["process"]);
  await waitFor(() => project.exists("../home/pid"));
  first.kill("SIGKILL");
  await first.done;
  expect((await project.run("process")).code).toBe(0);
  expect(isRunning(Number(project.read("../home/pid")))).toBe(false);
  expect(project.lines("../home/ran")).toEqual(["1.md 1", "2.md 1", "2.md 2"]);
});

test("a second daemon is refused while a routine that has run git clean -fdx goes on", async () => {
  const project = makeProject({ routines: { develop: `git clean -qfdx; touch gone; ${UNTIL_GO}` } });
  await commitAll(project);
  await project.run("send", "work");
  const first = project.start(["daemon"]);
  await waitFor(() => project.exists("gone"));
  const second = await project.run("daemon");
  expect(second.code).toBe(1);
  expect(second.stderr).toContain(`a daemon is already running in this project (pid ${first.pid}`);
});

test("a routine's own progress.json is neither read nor removed", async () => {
  const project = oneMigration(`echo '{"step":1}' >"$message_dir/progress.json"; [ "$DECREE_ATTEMPT" = 2 ]`);
  expect((await project.run("process")).code).toBe(0);
  expect(project.read(`${project.runDir("-0")}/progress.json`)).toBe('{"step":1}\n');
});

test("a config, a migration and a routine whose lines end in a lone CR work as usual", async () => {
  const project = oneMigration("false", {
    config: "# Settings\rcheck: touch checked\r",
    migrations: { "1.md": "---\rroutine: other\r---\rDo it.\r" },
    files: { ".decree/routines/other.sh": "#!/bin/bash\r# Other\rtouch ran\r" },
  });
  expect((await project.run("process")).code).toBe(0);
  expect([project.exists("ran"), project.exists("checked")]).toEqual([true, true]);
});

test.each([
  [
    "a routine without .sh",
    { ".decree/routines/note": "true" },
    "Rename .decree/routines/note, so that it ends in .sh.",
  ],
  ["a no-break space", { ".decree/config.yml": "check:\u00a0true\nmax_depth: 3\n" }, "has a no-break space"],
  [
    "too many fields",
    { ".decree/migrations/1.md": `---\n${Array.from({ length: 5001 }, (_, n) => `k${n}: "a"\n`).join("")}---\n` },
    "over the limit of 5,000 fields",
  ],
])("%s is named as the cause, and nothing is called done", async (_, files, cause) => {
  const project = makeProject({ migrations: { "1.md": "---\nroutine: note\n---\n" }, files });
  expect(await project.run("process")).toMatchObject({ code: 1, stderr: expect.stringContaining(cause) });
  expect(project.ledger()).toEqual([]);
});

test.each([
  ["routine: other\n---\nDo it.\n", true],
  ["# Title\n\n---\nroutine: other\n---\nDo it.\n", true],
  ["Write this:\n```\n---\nroutine: other\n---\n```\n", false],
])("front matter that is out of place gets a warning (%j)", async (text, warned) => {
  const { stderr } = await oneMigration("true", { migrations: { "1.md": text } }).run("process");
  expect(stderr.includes("this looks like front matter")).toBe(warned);
});

test.each([
  ["a link to itself", "ln -s x.md x.md", "this link leads to no file"],
  ["a link to nothing", "ln -s nothing x.md", "this link leads to no file"],
  // macOS refuses to make such a name.
  ...(process.platform === "linux" ? [["a Latin-1 name", "touch $'caf\\xe9.md'", "this name is not UTF-8"]] : []),
])("%s in the inbox or the outbox gets a warning, and holds nothing up", async (_, make, cause) => {
  const project = oneMigration("true");
  await project.sh(`for box in inbox outbox routines; do (mkdir -p .decree/$box; cd .decree/$box; ${make}); done`);
  const { code, stderr } = await project.run("process");
  expect(stderr.split(cause)).toHaveLength(3);
  expect([code, project.ledger()]).toEqual([0, ["1.md"]]);
});

test("the steps that wait behind one that runs git clean -fdx outlive a stop", async () => {
  const project = oneMigration(`tail -1 "$message_file" >>"$HOME/ran"
    if [ "$seq" = 0 ]; then for step in a b c; do echo $step >.decree/outbox/$step.md; done; else git clean -qfdx; fi`);
  await commitAll(project);
  expect((await project.run("process", "--max-runs", "2")).code).toBe(4);
  expect((await project.run("process")).code).toBe(0);
  expect(project.lines("../home/ran")).toEqual(["Do it.", "a", "b", "c"]);
});

test("a dead follow-up that is mistyped while being mended still holds up later migrations", async () => {
  const project = oneMigration('[ "$seq" = 0 ]; echo next >.decree/outbox/next.md', {
    migrations: { "1.md": "One.\n", "2.md": "Two.\n" },
  });
  await project.run("process");
  const letter = `.decree/inbox/dead/${project.dead()[0]}`;
  project.write(letter, project.read(letter).replace("---\n", "---\nnote: [\n"));
  expect((await project.run("process")).stderr).toContain("a follow-up of 1.md, is a dead letter");
  await project.run("retry", "1");
  expect((await project.run("process")).stderr).toContain("invalid YAML");
  expect(project.ledger()).toEqual([]);
  expect(project.read(letter)).toContain("note: [");
});

test("an empty routine passes, with a warning", async () => {
  const project = oneMigration("true", { files: { ".decree/routines/develop.sh": "" } });
  expect(await project.run("process")).toMatchObject({ code: 0, stderr: expect.stringContaining("routine is empty") });
});

test("a registry sync never takes the config past its limit", async () => {
  const config = `#${"-".repeat((1 << 20) - 10)}\n`;
  const project = oneMigration("true", { config });
  expect((await project.run("process")).stderr).toContain("would pass its limit of 1 MiB");
  expect(project.read(".decree/config.yml")).toBe(config);
});

test("a second process for an agent is refused while a check that has run git clean -fdx goes on", async () => {
  const agent = message({ check: JSON.stringify(`git clean -qfdx; touch gone; ${UNTIL_GO}`) });
  const project = makeBoardProject({ 1: {} }, { agent });
  fakeAi(project, [FINISH], "pi");
  await commitAll(project);
  project.start(["agent", "dev", "--once"]);
  await waitFor(() => project.exists("gone"));
  expect((await project.run("agent", "dev", "--once")).stderr).toContain("agent dev is already running");
});

test("a NUL in a failure's reason does not keep the next attempt from starting", async () => {
  const project = oneMigration(`echo "[\${DECREE_PREVIOUS_FAILURE:-}]" >>notes; printf 'error: a\\0b\\n'; exit 1`);
  await project.run("process");
  expect(project.lines("notes")).toEqual(["[]", "[a\\x00b]", "[a\\x00b]"]);
});
