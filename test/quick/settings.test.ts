import { describe, expect, test } from "bun:test";
import { fakeAi } from "../support/fake-ai.ts";
import { makeProject, message, waitFor } from "../support/project.ts";

const one = { "01-a.md": "one\n" };
const STRICT = 'ai: {tool: claude, allow: [npm]}\nmax_retries: 2\ncheck: "false"\n';
const LOOSEN = `printf 'ai: {tool: claude, allow: [all]}\\nmax_retries: 9\\n' >.decree/config.yml`;
const mayDoAnything = (ai) => ai.calls().map(({ args }) => !args.join(" ").includes("npm"));

describe("a run that rewrites the config", () => {
  test("keeps its check and attempts, and its AI calls keep their permissions", async () => {
    const project = makeProject({ config: STRICT, routines: { develop: `${LOOSEN}; decree ai go` }, migrations: one });
    const ai = fakeAi(project, [{}]);
    expect((await project.run("process")).code).toBe(1);
    expect([project.record("").attempts, mayDoAnything(ai)]).toEqual([2, [false, false]]);
  });

  test.each([
    ["a kill", `${LOOSEN}; kill -9 $PPID`],
    ["a signal", `${LOOSEN}; kill -INT $PPID; sleep 5`],
    ["a logout", `${LOOSEN}; echo "Not logged in · Please run /login"; exit 1`],
  ])("keeps them after %s too, until a person says otherwise", async (_, end) => {
    const develop = `[ -e again ] || { touch again; ${end}; }`;
    const spec = { config: STRICT, routines: { develop }, migrations: one };
    const [kept, freed] = [makeProject(spec), makeProject(spec)];
    for (const project of [kept, freed]) await project.run("process");
    const { code, stdout } = await kept.run("process");
    expect([code, kept.record("").attempts]).toEqual([1, 2]);
    expect(stdout).toContain(`\`decree retry ${kept.runs()[0]}\``);
    await freed.run("retry", "01");
    expect([(await freed.run("process")).code, freed.runs().length]).toEqual([0, 1]);
  });
});

test("a stopped run takes up a config that was saved while it stood still", async () => {
  const project = makeProject({ config: STRICT, routines: { develop: "decree ai go" }, migrations: one });
  const ai = fakeAi(project, [{ deny: { Write: "/elsewhere" } }, {}]);
  expect((await project.run("process")).code).toBe(4);
  await project.sh(`sleep 0.02; ${LOOSEN}`);
  expect([(await project.run("process")).code, mayDoAnything(ai)]).toEqual([0, [false, true]]);
});

test.each(["max_retries", "max_attempts"])("a message's %s and timeout_s win, and reach the routine", async (key) => {
  const project = makeProject({
    config: "routines:\n  develop: {max_retries: 5, timeout_s: 600}\n",
    routines: { develop: `echo "$${key} $timeout_s" >>notes; sleep 30` },
    migrations: { "01-a.md": message({ [key]: 2, timeout_s: 1.2 }) },
  });
  await project.run("process");
  expect([project.lines("notes"), project.record("").reason]).toEqual([["2 1.2", "2 1.2"], "timed out after 1s"]);
});

test("a value of those fields that decree cannot use only warns", async () => {
  const migrations = { "01-a.md": message({ max_retries: "many" }) };
  const project = makeProject({ routines: { develop: '[ "$max_retries" = many ]' }, migrations });
  const { code, stderr } = await project.run("process");
  expect([code, stderr]).toEqual([0, expect.stringContaining("01-a.md:2: max_retries is not a whole number")]);
});

test.each([
  ["beforeAll", 1, []],
  ["beforeEach", 1, []],
  ["afterEach", 0, ["01-a.md"]],
  ["afterAll", 1, ["01-a.md"]],
])("a %s hook that hangs is ended by its entry's timeout_s", async (hook, exitCode, ledger) => {
  const project = makeProject({
    config: `timeout_s: 600\nhooks: {${hook}: hang}\nroutines:\n  hang: {timeout_s: 0.2}\n`,
    routines: { develop: "", hang: "sleep 100" },
    migrations: one,
  });
  const { code, stderr } = await project.run("process");
  expect([code, project.ledger()]).toEqual([exitCode, ledger]);
  expect(stderr).toContain(`${hook} hook failed: hang timed out`);
});

test("a hook does not get the routines' timeout_s", async () => {
  const config = "timeout_s: 1\nhooks: {beforeEach: slow}\n";
  const project = makeProject({ config, routines: { develop: "", slow: "sleep 1.4" }, migrations: one });
  expect((await project.run("process")).code).toBe(0);
});

test("the next runner ends a beforeAll that a killed one left running", async () => {
  const hang = "[ ! -e pid ] || exit 0; echo $$ >pid; sleep 100";
  const project = makeProject({ config: "hooks: {beforeAll: hang}", routines: { hang } });
  const first = project.start(["process"]);
  await waitFor(() => project.lines("pid").length > 0);
  first.kill("SIGKILL");
  await first.done;
  expect((await project.run("process")).stdout).toContain("Ended the processes that a killed decree left running");
});
