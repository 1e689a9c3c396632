import { expect, test } from "bun:test";
import { makeProject, message } from "../support/project.ts";

const HOOKS = ["beforeAll", "afterAll", "beforeEach", "afterEach", "onDeadLetter"];
const allHooks = `max_retries: 2\nhooks:\n${HOOKS.map((hook) => `  ${hook}: spy\n`).join("")}`;
const spy = `echo "\${DECREE_HOOK-routine} seq=\${seq-unset} n=\${DECREE_ATTEMPT-}/\${DECREE_MAX_RETRIES-}/\${DECREE_MAX_ATTEMPTS-}" \\
  "exit=\${DECREE_ROUTINE_EXIT_CODE-} final=\${DECREE_FINAL_ATTEMPT-} $DECREE_TRIGGER \${colour-}\${CLAUDECODE-}\${DECREE_PRE_CHECK-}" >> notes`;

test("each hook gets its own variables, and none that were inherited", async () => {
  const project = makeProject({
    config: `${allHooks}routines:\n  spy:\n    enabled: false\n`,
    routines: { spy, develop: `${spy}\nexit 6` },
    env: {
      DECREE_HOOK: "x",
      DECREE_ATTEMPT: "9",
      DECREE_FINAL_ATTEMPT: "true",
      CLAUDECODE: "1",
      DECREE_PRE_CHECK: "true",
      seq: "5",
    },
  });
  await project.run("send", "--set", "colour=red", "x");
  expect((await project.run("process")).code).toBe(1);
  expect(project.lines("notes").map((line) => line.trim())).toEqual([
    "beforeAll seq= n=// exit= final= inbox",
    "beforeEach seq=0 n=1/2/2 exit= final= inbox red",
    "routine seq=0 n=1/2/2 exit= final= inbox red",
    "afterEach seq=0 n=1/2/2 exit=6 final= inbox red",
    "beforeEach seq=0 n=2/2/2 exit= final= inbox red",
    "routine seq=0 n=2/2/2 exit= final= inbox red",
    "afterEach seq=0 n=2/2/2 exit=6 final=true inbox red",
    "onDeadLetter seq=0 n=2/2/2 exit=6 final= inbox red",
    "afterAll seq= n=// exit= final= inbox",
  ]);
});

test.each([
  ["beforeAll", 1, ["beforeAll"], []],
  ["beforeEach", 1, ["beforeAll", "beforeEach"], []],
  ["afterEach", 0, ["beforeAll", "beforeEach", "routine", "afterEach", "afterAll"], ["1.md"]],
  ["afterAll", 1, ["beforeAll", "beforeEach", "routine", "afterEach", "afterAll"], ["1.md"]],
])("when %s fails, process exits %d", async (hook, code, ran, ledger) => {
  const script = `echo "\${DECREE_HOOK:-routine}" >> notes; [ "\${DECREE_HOOK:-}" != ${hook} ]`;
  const project = makeProject({
    config: allHooks,
    routines: { spy: script, develop: script },
    migrations: { "1.md": "" },
  });
  expect(await project.run("process")).toMatchObject({ code, stderr: expect.stringContaining(`${hook} hook failed`) });
  expect([project.lines("notes"), project.ledger()]).toEqual([ran, ledger]);
});

test("a missing routine fires no hook of its own, and beforeAll and afterAll run with nothing to do", async () => {
  const project = makeProject({ config: allHooks, routines: { spy: 'echo "$DECREE_HOOK" >> notes' } });
  await project.run("process");
  await project.run("send", "--routine", "gone");
  await project.run("process");
  expect(project.lines("notes")).toEqual(["beforeAll", "afterAll", "beforeAll", "afterAll"]);
});

test("a hook that prints is marked in the log, and beforeAll prints to stderr", async () => {
  const project = makeProject({
    config: allHooks,
    routines: { spy: 'printf "in $DECREE_HOOK"', develop: "" },
    migrations: { "1.md": "" },
  });
  expect((await project.run("process")).stderr).toContain("in beforeAll");
  expect(project.read(`${project.runDir("-0")}/routine.log`).replace(/ \d[\w:-]+/g, "")).toBe(
    "[decree] hook beforeEach start\nin beforeEach\n[decree] hook beforeEach end\n[decree] start\n[decree] duration end\n" +
      "[decree] hook afterEach start\nin afterEach\n[decree] hook afterEach end\n",
  );
});

test("afterEach sees a failed check as a failure", async () => {
  const project = makeProject({
    config: "max_retries: 1\nhooks:\n  afterEach: spy\n",
    routines: { spy: 'echo "$DECREE_ROUTINE_EXIT_CODE" >> notes', develop: "" },
    migrations: { "1.md": message({ check: "exit 3" }) },
  });
  await project.run("process");
  expect(project.lines("notes")).toEqual(["3"]);
});

test("an alert sent by onDeadLetter runs, and its own death does not loop", async () => {
  const project = makeProject({
    config: "max_retries: 1\nhooks:\n  onDeadLetter: alert\n",
    routines: { alert: "decree send alert", develop: 'tail -n 1 "$message_file" >> notes; exit 1' },
  });
  await project.run("send", "work");
  expect((await project.run("process")).code).toBe(1);
  expect(project.lines("notes")).toEqual(["work", "alert"]);
});
