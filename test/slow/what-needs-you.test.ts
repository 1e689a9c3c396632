// `status` and `report` say what is so, also of the board, the budget and work that has not begun.
import { expect, test } from "bun:test";
import { setField, taskPath } from "../support/board.ts";
import { flagKinds, makeGated, runs } from "../support/gates.ts";
import { makeProject, message, waitFor } from "../support/project.ts";
import { FAR, forRoutine, HOLD, makeRepo, passes, startHeld, stop } from "../support/repo.ts";
import { FINISH, makeTeamRepo, succeeds, TAKEN, WRITE } from "../support/team.ts";
import { makeWorktreeRepo, shell } from "../support/worktrees.ts";

test("a cron job's message that is only queued was not cut off", async () => {
  const job = message({ routine: "develop", cron: '"0 0 1 1 *"' }, "Work.\n");
  const project = makeProject({ routines: { develop: "true" }, files: { ".decree/cron/new-year.md": job } });
  await project.run("cron", "run", "new-year");
  const [status, report] = [await project.json("status"), await project.json("report")];
  expect([status.interrupted, status.recent[0].state, report.runs]).toEqual([[], "queued", []]);
});

test("a run that the budget has stopped says so", async () => {
  const project = makeWorktreeRepo({ migrations: { "1.md": shell("sleep 1.1; false") } });
  await project.exits(4, "process", "--max-time", "1s");
  expect((await project.json("report")).needs_you[0].text).toContain("the budget of 1s is used up");
});

test("a daemon is not said to take up a migration's step, and a second daemon sends no notice", async () => {
  const project = makeWorktreeRepo({
    config: `notify: 'echo "$DECREE_SUMMARY" >>"$HOME/told"'`,
    routines: { holds: HOLD },
    migrations: { "1.md": shell("decree send --routine holds go") },
  });
  await stop(await startHeld(project));
  const daemon = project.start(["daemon"]);
  await waitFor(() => daemon.seen.stdout.includes("polling"), "the daemon");
  expect(await project.exits(1, "status", "--check")).toContain("Run `decree process` to go on");
  await project.exits(1, "daemon");
  expect(project.exists(project.inHome("told"))).toBe(false);
  await stop(daemon);
});

test("`retry` knows a waiting message by its short name", async () => {
  const project = makeRepo({
    inbox: { "tidy.md": forRoutine("develop", "Tidy.") },
    turns: [{ limit: FAR }, passes({ write: { app: "x" } })],
  });
  const running = project.start(["process"]);
  await waitFor(() => running.seen.stderr.includes("Waiting until"), "a usage-limit wait");
  expect(await project.exits(0, "retry", "tidy")).toContain("stops waiting");
  expect((await running.done).code).toBe(0);
});

test("`skip` names what an interrupted run has left in the checkout", async () => {
  const project = makeGated("checkout", {
    migrations: { "01.md": forRoutine("develop", "Work.") },
    turns: [runs(`touch half; ${HOLD}`)],
  });
  await stop(await startHeld(project));
  expect(await project.exits(0, "skip", "01")).toContain("stays in the working tree: half");
});

test("tasks that can never become ready are listed, with the cause", async () => {
  const needing = (id) => ({ dependencies: `[${id}]` });
  const project = makeTeamRepo({ 1: needing("TASK-2"), 2: needing("TASK-1"), 3: needing("TASK-9"), 4: {} }, "true");
  const { untaken_tasks } = await project.json("status");
  expect(untaken_tasks.map(({ stuck }) => /cycle|dangling/.exec(stuck)[0])).toEqual(["cycle", "cycle", "dangling"]);
});

test("a task that was given up needs nobody once a person has finished it", async () => {
  const project = makeTeamRepo({ 1: TAKEN }, "true", { agent: "---\nmax_retries: 1\n---\nWork.\n" });
  await project.drain();
  expect((await project.run("status", "--check")).code).toBe(1);
  project.backlog("task", "edit", "1", "--status", "Done");
  expect((await project.run("status", "--check")).code).toBe(0);
});

test("the board's copy has its empty folders, and a task that ends with an open subtask is flagged", async () => {
  const script = `${WRITE}; test -d backlog/drafts && backlog task create Rest -p 1 -a @human >/dev/null && ${FINISH}`;
  const project = makeTeamRepo({ 1: TAKEN }, script);
  await project.sh("mkdir -p backlog/drafts");
  await succeeds(project.drain());
  expect([project.landed(), flagKinds(project.record(""))]).toEqual([["TASK-1"], ["open_subtasks"]]);
});

test("the next assignee is told that a hand-over's code has not landed", async () => {
  const script = `${WRITE}; ${setField("assignee", "['@qa']")}`;
  const project = makeTeamRepo({ 1: TAKEN }, script, { config: "check: test ! -e TASK-1.txt\n" });
  await succeeds(project.drain());
  expect(JSON.stringify(project.task(1))).toContain("only the board has landed");
});

test("a task that the person has renamed lands under its new name alone", async () => {
  const project = makeTeamRepo({ 1: TAKEN }, `${WRITE}; ${FINISH}`);
  await project.sh(`mv "${taskPath(1)}" "backlog/tasks/task-1 - New.md"`);
  await succeeds(project.drain());
  expect([project.git("ls-files", "backlog/tasks"), project.dirty()]).toEqual([["backlog/tasks/task-1 - New.md"], []]);
});

test("an agent that has used up the config's budget is not told to start again", async () => {
  const project = makeTeamRepo({ 1: TAKEN, 2: TAKEN }, `${WRITE}; ${FINISH}`, { config: "budget:\n  max_runs: 1\n" });
  expect((await project.drain()).output).toContain("go on tomorrow");
});

test("a failed beforeAll needs a person until it has passed", async () => {
  const project = makeWorktreeRepo({
    routines: { db: 'test -e "$HOME/up"' },
    migrations: { "1.md": shell("touch a") },
  });
  project.must(`sed -i 's/beforeAll: ""/beforeAll: db/' .decree/config.yml`);
  await project.exits(1, "process");
  await project.exits(1, "status", "--check");
  expect(await project.exits(0, "report")).toContain("beforeAll hook failed: db exited with code 1");
  project.must('touch "$HOME/up"');
  await project.exits(0, "process");
  await project.exits(0, "status", "--check");
});

test("a renamed migration is reported once", async () => {
  const project = makeWorktreeRepo({ migrations: { "01-a.md": shell("touch a") } });
  await project.exits(0, "process");
  project.must("git mv .decree/migrations/01-a.md .decree/migrations/01-b.md");
  await project.exits(0, "skip", "01-b.md");
  expect((await project.json("report")).runs).toHaveLength(1);
});

test("a broken message's advice names the file where it now is", async () => {
  const project = makeRepo({ inbox: { "broken.md": "---\nroutine: [\n---\nx\n" } });
  await project.run("process");
  expect(project.exists(/Its file is now (\S+)\./.exec((await project.json("report")).needs_you[0].next)[1])).toBe(
    true,
  );
});

test("an uncommitted agent's file is not said to be out of its run's sight", async () => {
  const project = makeTeamRepo({ 1: TAKEN }, `${WRITE}; ${FINISH}`, { uncommitted: "agents" });
  expect((await succeeds(project.drain())).output).not.toContain("uncommitted");
});
