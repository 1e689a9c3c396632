// Where features meet: commands that come at an awkward point of a chain, a wait or a task.
import { expect, test } from "bun:test";
import { sharesBeforeRestart } from "../../src/ai/fallback.ts";
import { FINISH, makeBoardProject } from "../support/board.ts";
import { fakeAi } from "../support/fake-ai.ts";
import { message, waitFor } from "../support/project.ts";
import { FAR, forRoutine, HOLD, makeRepo, passes, startHeld, stop } from "../support/repo.ts";
import { makeTeamRepo } from "../support/team.ts";
import { makeWorktreeRepo, shell } from "../support/worktrees.ts";

test("a task that was set aside is still a task after `prune` and `retry`", async () => {
  const project = makeBoardProject({ 1: {} }, { agent: message({ max_retries: 1 }) });
  fakeAi(project, [{}, FINISH], "pi");
  await project.run("agent", "dev", "--once");
  await project.run("skip", "TASK-1");
  expect((await project.json("prune", "--older-than", "0s")).deleted).toEqual([]);
  expect((await project.run("retry", "TASK-1")).stdout).toContain("decree agent dev");
});

test("a call that only waited for a known limit does not resume the session that Ctrl-C cut off before it", () => {
  const calls = [["old"], []].map((sessions) => ({ tool: "claude", outcome: "running", prompt_sum: "a", sessions }));
  const shares = (session) =>
    sharesBeforeRestart("a", { tool: "claude", previous: { promptSum: "a", session } }, calls);
  expect([shares(undefined), shares("old")]).toEqual([[], [{ call: calls[0] }]]);
});

test("a retry counts the work that a kill in the last attempt left in the checkout", async () => {
  const write = { "done.txt": "x" };
  const project = makeRepo({ turns: [{ write, run: 'kill -9 "$DECREE_RUNNER_PID"; sleep 5' }, passes({ write })] });
  await project.run("send", "--routine", "develop", "--set", "max_retries=1", "Do it.");
  await project.run("process");
  await project.run("process");
  expect([project.dead().length, project.exists("done.txt")]).toEqual([1, true]);
  await project.run("retry");
  await project.exits(0, "process");
  expect(project.dead()).toEqual([]);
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

const CHAIN = `touch first; decree send --routine sh 'touch second; ${HOLD}'`;
const WAYS_TO_STOP = {
  "a budget": (project) => project.exits(4, "process", "--max-runs", "1"),
  "Ctrl-C": async (project) => stop(await startHeld(project)),
  "a kill": async (project) => stop(await startHeld(project), "SIGKILL"),
};

test.each(Object.keys(WAYS_TO_STOP))("`skip` ends a migration's chain that %s has stopped", async (way) => {
  const project = makeWorktreeRepo({ migrations: { "01.md": shell(CHAIN), "02.md": shell("touch next") } });
  await WAYS_TO_STOP[way](project);
  project.release();
  await project.exits(0, "skip", "01");
  await project.exits(0, "process");
  expect([project.subjects(), project.landed()]).toEqual([["touch next"], ["next"]]);
  expect(await project.json("status")).toMatchObject({ inbox: [], interrupted: [], advice: [] });
  await project.exits(0, "prune", "--older-than", "1d");
  expect(project.linesOf("git worktree list")).toHaveLength(1);
});

test("`skip` leaves the queued steps of a chain in the checkout to run", async () => {
  const first = "---\nworkspace: checkout\nroutine: sh\n---\ntouch first; decree send --routine sh 'touch second'\n";
  const project = makeWorktreeRepo({ migrations: { "01.md": first } });
  await project.exits(4, "process", "--max-runs", "1");
  await project.exits(0, "skip", "01");
  await project.exits(0, "process");
  expect([project.exists("second"), project.ledger()]).toEqual([true, ["01.md"]]);
});

test.each(["a budget", "Ctrl-C"])("a chain that is cancelled after %s and retried lands all its work", async (way) => {
  const project = makeWorktreeRepo();
  await project.exits(0, "send", "--routine", "sh", "--set", "workspace=worktree", CHAIN);
  await WAYS_TO_STOP[way](project);
  project.release();
  const { cancelled } = await project.json("cancel", project.inbox()[0]);
  await project.exits(0, "prune", "--older-than", "0s");
  await project.exits(0, "retry", cancelled);
  await project.exits(0, "process");
  expect(project.landed()).toEqual(["first", "second"]);
});

test("work that conflicts once its chain's last step is skipped says so, and its way out works", async () => {
  const line = `echo work >>app; mkdir "$HOME/once" && decree send --routine sh false; true`;
  const project = makeWorktreeRepo({ config: "max_attempts: 1", migrations: { "01.md": shell(line) } });
  await project.exits(1, "process");
  project.must("echo mine >app; git add app; git commit -qm mine");
  await project.exits(0, "skip", "01");
  const output = await project.exits(1, "process");
  const [, id] = /conflict in app.*`decree skip (\S+)` drops its work, and then `decree retry 01.md`/.exec(output);
  await project.exits(0, "skip", id);
  await project.exits(0, "retry", "01.md");
  await project.exits(0, "process");
  expect(project.lines("app")).toEqual(["mine", "work"]);
});

test("a chain that is cancelled and then skipped lands nothing, and frees its worktree", async () => {
  const project = makeWorktreeRepo();
  await project.exits(0, "send", "--routine", "sh", "--set", "workspace=worktree", CHAIN);
  await project.exits(4, "process", "--max-runs", "1");
  const { cancelled } = await project.json("cancel", project.inbox()[0]);
  expect(await project.exits(0, "skip", cancelled)).toStartWith("Dropped");
  await project.exits(0, "process");
  await project.exits(0, "prune", "--older-than", "0s");
  expect([project.subjects(), project.linesOf("git worktree list").length]).toEqual([[], 1]);
});

test("a cancelled migration's dead step goes too, so that it starts afresh", async () => {
  const line = `touch first; decree send --routine sh 'test -e "$HOME/go"'; decree send --routine sh 'touch third'`;
  const project = makeWorktreeRepo({ config: "max_attempts: 1", migrations: { "01.md": shell(line) } });
  await project.exits(1, "process");
  await project.exits(0, "cancel", "01");
  project.release();
  expect(await project.exits(0, "retry")).toBe("No dead letters.\n");
  await project.exits(0, "process");
  expect([project.ledger(), project.landed()]).toEqual([["01.md"], ["first", "third"]]);
});

test("a ledger line with no receipt is taken out after a branch switch too, unless that branch has it", async () => {
  const project = makeRepo({
    routines: { forge: "git switch -q side; echo forged.md >>.decree/processed.md" },
    migrations: { "01.md": forRoutine("note", "one") },
  });
  await project.exits(0, "process");
  project.commit("one");
  project.must("git switch -qc side; echo theirs.md >>.decree/processed.md; git commit -qam theirs; git switch -q -");
  await project.exits(0, "send", "--routine", "forge", "Go.");
  await project.run("process");
  expect(project.ledger()).toEqual(["01.md", "theirs.md"]);
});

test("status says that a task which waits in the checkout belongs on another branch", async () => {
  const project = makeTeamRepo({ 1: {} }, "", { agent: message({ workspace: "checkout" }), turn: { limit: FAR } });
  const running = project.start(["agent", "dev"]);
  const { id } = await project.waiting();
  await stop(running);
  project.git("switch", "-qc", "side");
  expect((await project.run("status")).stdout).toContain(`If its work belongs here, run \`decree retry ${id}\``);
});

test.each([
  ["it is back", (project) => project.must("git stash pop -q; git checkout -q app"), 1],
  ["its run is cancelled", (project) => project.exits(0, "cancel", project.runs()[0]), 0],
])("passed work waits for a migration that a stash has taken, until %s", async (_, wayOut, landed) => {
  const project = makeWorktreeRepo({ files: { app: "" }, migrations: { "1.md": shell("echo work >app") } });
  project.must("echo mine >app");
  await project.exits(4, "process");
  project.must("git stash -uq");
  expect(await project.exits(4, "process")).toContain("1.md has gone into a stash");
  await project.exits(1, "status", "--check");
  await wayOut(project);
  await project.exits(0, "process");
  expect([project.starts(), project.subjects().length]).toEqual([1, landed]);
});

test("skipping a retry that died leaves the migration done, although a later landing has taken its receipt", async () => {
  const first = "---\nroutine: sh\n---\ntest ! -e a && touch a\n";
  const project = makeWorktreeRepo({ migrations: { "1.md": first } });
  await project.exits(0, "process");
  const receipt = project.receipt("1.md");
  await project.exits(0, "retry", "1");
  project.write(".decree/migrations/2.md", "---\nroutine: sh\nneeds: []\n---\ntouch b\n");
  await project.exits(1, "process", "--keep-going");
  expect(await project.exits(0, "skip", "1")).toContain("as done");
  expect(project.receipt("1.md")).toEqual(receipt);
  await project.exits(0, "undo", "1");
  await project.exits(0, "retry", "1");
  await project.exits(0, "skip", "1");
  expect(project.receipt("1.md").outcome).toBe("undone");
});

test("skipping a migration that was cut off does not end a `process` that waits", async () => {
  const project = makeWorktreeRepo({ migrations: { "1.md": shell(HOLD), "2.md": shell("touch b") } });
  await stop(await startHeld(project));
  await project.exits(0, "pause");
  const waiting = project.start(["process"]);
  await waitFor(() => `${waiting.seen.stdout}${waiting.seen.stderr}`.includes("paused"), "the pause");
  await project.exits(0, "skip", "1");
  await project.exits(0, "resume");
  expect([(await waiting.done).code, project.landed()]).toEqual([0, ["b"]]);
});
