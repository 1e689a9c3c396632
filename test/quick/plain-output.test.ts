import { expect, test } from "bun:test";
import { fakeAi } from "../support/fake-ai.ts";
import { makeProject, startInTerminal } from "../support/project.ts";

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
