import { expect, test } from "bun:test";
import { FINISH, makeBoardProject } from "../support/board.ts";
import { fakeAi } from "../support/fake-ai.ts";
import { makeProject, message, startInTerminal } from "../support/project.ts";

function loggedOut() {
  const project = makeProject({
    config: "ai: {tool: claude}",
    routines: { develop: "decree ai go" },
    inbox: { "a.md": "a\n" },
  });
  fakeAi(project, [{ error: "Not logged in · Please run /login" }]);
  return project;
}

test("a logout is told once where stdout and stderr are read together, and stays in the log", async () => {
  const project = loggedOut();
  const { code, stdout } = await project.sh('"$DECREE" process 2>&1');
  expect(code).toBe(4);
  expect(stdout.match(/is logged out/g)).toHaveLength(1);
  expect(stdout).toContain("Stopped: the work is still pending.");
  expect((await project.run("log")).stdout).toContain("is logged out");
  expect((await project.run("process")).stderr).toMatch(/^error: claude is logged out/m);
});

test("a daemon at a terminal does not repeat a logout as a warning", async () => {
  const screen = startInTerminal(loggedOut(), ["daemon"]);
  await screen.sees("Waiting until");
  expect(screen.text()).toContain("error: claude is logged out");
  expect(screen.text()).not.toContain("warning:");
});

/** A turn of claude that ends before it has given its cost. */
const CUT_SHORT = {
  stdout: `${JSON.stringify({ type: "assistant", message: { id: "m1", usage: { input_tokens: 7 } } })}\n`,
  exit: 1,
};

test("a cost that leaves tokens out is shown as a lower bound, and so is every total that holds it", async () => {
  const project = makeProject({
    config: "ai: {tool: claude}",
    routines: { develop: "decree ai go" },
    migrations: { "01-a.md": "a\n", "02-b.md": "b\n" },
  });
  fakeAi(project, [CUT_SHORT, { cost: 0.25 }]);
  for (const command of ["process", "status"]) {
    const { stdout } = await project.run(command);
    expect(stdout.match(/(at least )?\$[\d.]+/g)).toEqual(["at least $0.25", "$0.25", "at least $0.50"]);
  }
});

test("an agent's cost is a lower bound too", async () => {
  const project = makeBoardProject({ 1: {} }, { agent: message({ tool: "claude" }) });
  fakeAi(project, [CUT_SHORT, { ...FINISH, cost: 0.25 }]);
  const { stderr } = await project.run("agent", "dev", "--once");
  expect(stderr.match(/(at least )?\$[\d.]+/g)).toEqual(["at least $0.25", "at least $0.25"]);
});

test("the summary does not count a follow-up with another chain that ran before it", async () => {
  const project = makeProject({
    config: "max_retries: 1",
    routines: { develop: "decree send --routine step next", step: 'test -e "ok-$(echo "$chain" | cut -d- -f3)"' },
    inbox: { "a.md": message({ routine: "develop" }), "b.md": message({ routine: "develop" }) },
  });
  await project.run("process");
  project.write("ok-a", "");
  await project.run("retry");
  expect((await project.run("process")).stdout).toMatch(/Summary:\n +\S+-a-1 +done .*\n +\S+-b-1 +dead /);
});
