// Where features meet: each of these is a fault that a random night found.
import { expect, test } from "bun:test";
import { FINISH, makeBoardProject } from "../support/board.ts";
import { fakeAi } from "../support/fake-ai.ts";
import { message } from "../support/project.ts";
import { FAR, forRoutine, makeRepo, passes } from "../support/repo.ts";

test("a task that was set aside is still a task after `prune` and `retry`", async () => {
  const project = makeBoardProject({ 1: {} }, { agent: message({ max_retries: 1 }) });
  fakeAi(project, [{}, FINISH], "pi");
  await project.run("agent", "dev", "--once");
  await project.run("skip", "TASK-1");
  expect((await project.json("prune", "--older-than", "0s")).deleted).toEqual([]);
  expect((await project.run("retry", "TASK-1")).stdout).toContain("decree agent dev");
});

test("a follow-up that a fallback tool sends again runs once", async () => {
  const send = (word) => `decree send --routine note ${word} >&2`;
  const project = makeRepo({
    configure: (text) => text.replace("  tool: claude\n", "$&  fallback: [pi]\n"),
    migrations: { "01.md": forRoutine("develop", "Do it.") },
    turns: [{ run: send("one"), limit: FAR }],
  });
  fakeAi(project, [passes({ write: { app: "x" }, run: `${send("one")}; ${send("two")}` })], "pi");
  await project.exits(0, "process");
  expect(project.ran()).toEqual(["one", "two"]);
});
