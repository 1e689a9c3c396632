import { expect, test } from "bun:test";
import { FINISH, makeBoardProject, taskPath, tasksGiven } from "../support/board.ts";
import { fakeAi } from "../support/fake-ai.ts";
import { makeProject, message, waitFor } from "../support/project.ts";
import { UNTIL_GO } from "../support/reports.ts";

const routines = { develop: 'echo "$DECREE_MIGRATION" >>notes' };

async function processed() {
  const project = makeProject({ routines, migrations: { "01-dig.md": "a\n", "02-sow.md": "b\n" } });
  await project.run("process");
  return project;
}

const firing = (name, time) => {
  const chain = `D0001-${time}-${name}`;
  return [`.decree/inbox/dead/${chain}-0.md`, message({ id: `${chain}-0`, chain, seq: 0, trigger: `cron:${name}` })];
};

test("skip accepts that a processed migration was deleted", async () => {
  const project = await processed();
  await project.sh("rm .decree/migrations/01-dig.md");
  expect((await project.run("status")).stdout).toContain("accept that it is gone with `decree skip 01-dig.md`.\n");
  expect((await project.run("skip", "01")).stdout).toStartWith("Took 01-dig.md out of the ledger.");
  expect(project.ledger()).toEqual(["02-sow.md"]);
  expect(project.list(".decree/receipts")).toEqual(["02-sow.md.json"]);
  expect((await project.json("status")).advice).toEqual([]);
});

test("skipping a renamed migration by its old name does not make it run again", async () => {
  const project = await processed();
  await project.sh("cd .decree/migrations; mv 01-dig.md 03-dig.md");
  expect(await project.json("skip", "01-dig")).toMatchObject({ renamed: { "03-dig.md": "01-dig.md" }, forgotten: [] });
  expect((await project.run("process")).code).toBe(0);
  expect(project.lines("notes")).toEqual(["01-dig.md", "02-sow.md"]);
});

test("a missing migration beside a pending one may have been renamed and rewritten", async () => {
  const project = await processed();
  await project.sh("cd .decree/migrations; rm 01-dig.md; echo Other words. >03-plough.md");
  expect((await project.run("process", "--dry-run")).stderr).toContain("If a pending one is its new name");
});

test("an unrelated short name is not offered in place of an unknown one", async () => {
  const project = makeProject({ migrations: { "01-dig.md": "a\n" } });
  expect((await project.run("skip", "03-ui")).stderr).toContain("Run `decree status`");
});

test("a cron job's dead letters are told of together, and dropped by its name", async () => {
  const letters = [firing("tick", "0100"), firing("tick", "0200"), firing("tock", "0100"), firing("tock", "0200")];
  const project = makeProject({ files: Object.fromEntries(letters), migrations: { "tick-tock.md": "a\n" } });
  const { stdout } = await project.run("status");
  expect(stdout).toMatch(/the cron job tick has left 2 dead letters.*\n.*`decree skip cron:tick`/);
  expect(await project.json("skip", "cron:tick")).toMatchObject({
    recorded: [],
    dropped: ["D0001-0100-tick-0", "D0001-0200-tick-0"],
  });
  expect((await project.json("skip", "tock")).dropped).toHaveLength(2);
  expect(project.dead()).toEqual([]);
});

test("retry says who takes the work up", async () => {
  const project = await processed();
  project.write(...firing("tick", "0100"));
  project.write(".decree/routines/develop.sh", "sleep 600");
  const daemon = project.start(["daemon"]);
  await waitFor(() => daemon.seen.stdout.includes("decree daemon"));
  expect((await project.run("retry", "01")).stdout).toEndWith("\nRun `decree process` to go on.\n");
  expect((await project.run("retry", "tick")).stdout).toEndWith("\nThe daemon is running, and will take it up.\n");
});

test("an empty migration is warned of beforehand, and still runs", async () => {
  const migrations = {
    "1.md": "\n",
    "2.md": message({ routine: "develop" }, " \n"),
    "3.md": "# A title is enough\n",
    "4.md": message({ draft: true }, ""),
  };
  const project = makeProject({ routines, migrations });
  for (const args of [["status"], ["process", "--dry-run"], ["process"]]) {
    expect((await project.run(...args)).output).toContain("empty, so its routine gets no instructions: 1.md, 2.md\n");
  }
  expect(project.ledger()).toEqual(["1.md", "2.md", "3.md"]);
});

async function failedOnce(afterwards = routines.develop) {
  const project = makeProject({
    config: "max_retries: 1",
    routines: { develop: `[ -e failed ] || { touch failed; exit 1; }\n${afterwards}` },
    migrations: { "01-dig.md": "a\n" },
  });
  expect((await project.run("process")).code).toBe(1);
  return project;
}

test("a migration that is skipped after its dead letter was queued again does not run", async () => {
  const project = await failedOnce();
  await project.run("retry");
  expect(await project.json("skip", "01")).toMatchObject({ recorded: ["01-dig.md"], dropped: project.runs() });
  expect((await project.run("process")).code).toBe(0);
  expect(project.lines("notes")).toEqual([]);
});

test("skip keeps a person's own message that names the migration", async () => {
  const inbox = { "D0001-0100-mine-0.md": message({ migration: "01-dig.md" }) };
  const project = makeProject({ migrations: { "01-dig.md": "a\n" }, inbox });
  await project.run("skip", "01");
  expect(project.inbox()).toEqual(Object.keys(inbox));
});

test.each(["running", "SIGTERM", "SIGKILL"])("retry does not queue a migration a second time: %s", async (state) => {
  const project = await failedOnce(`${UNTIL_GO}\n${routines.develop}`);
  const [letter] = project.dead();
  const second = project.start(["process"]);
  await waitFor(() => project.exists("started"));
  if (state === "running") {
    expect((await project.run("retry", letter)).stderr).toContain("01-dig.md is running now");
  } else {
    second.kill(state);
    await second.done;
  }
  expect(await project.json("retry")).toMatchObject({ queued: [], pending: ["01-dig.md"] });
  expect(project.dead()).toEqual([letter]);
});

test("a name in full is not taken for the start of another migration's", async () => {
  const project = await processed();
  await project.sh("cd .decree/migrations; rm 01-dig.md; echo c >01-digest.md; echo d >tick-tock.md");
  project.write(...firing("tick", "0100"));
  expect((await project.run("retry", "01-dig")).stderr).toContain("01-dig.md cannot run again: its file is gone");
  expect(await project.json("skip", "01-dig", "tick")).toMatchObject({
    recorded: [],
    forgotten: ["01-dig.md"],
    dropped: ["D0001-0100-tick-0"],
  });
});

test.each(["skip", "retry"])("%s does not take a processed migration for a missing one's new name", async (command) => {
  const project = makeProject({ routines, migrations: { "01-tidy.md": "a\n", "02-tidy.md": "a\n" } });
  await project.run("process");
  await project.sh("rm .decree/migrations/01-tidy.md");
  await project.run(command, "02");
  expect(project.ledger()).toContain("01-tidy.md");
});

async function givenUp() {
  const project = makeBoardProject({ 1: {} }, { env: { LETSDO_MAX_RETRIES: "1" } });
  const ai = fakeAi(project, [{ text: "Which one?" }, FINISH], "pi");
  await project.run("agent", "dev", "--once");
  return { project, ai };
}

test("skip does not promise that an agent passes over a task that has been edited since", async () => {
  const { project } = await givenUp();
  project.write(taskPath(1), `${project.read(taskPath(1))}\nNot now.\n`);
  const { stdout, stderr } = await project.run("skip", "TASK-1");
  expect(stdout).not.toContain("passes over");
  expect(stderr).toContain("TASK-1 has been edited since it was given up, so its agent no longer passes over it");
  expect((await project.json("agent", "dev", "--dry-run")).ready).toHaveLength(1);
});

test("a bare retry does not set the AI on a task that a person has finished meanwhile", async () => {
  const { project, ai } = await givenUp();
  project.backlog("task", "edit", "1", "-s", "Done");
  expect((await project.run("retry")).stdout).toBe("TASK-1 has been finished meanwhile, so it is not queued.\n");
  await project.run("agent", "dev", "--once");
  expect(tasksGiven(ai)).toEqual(["TASK-1"]);
  expect(project.dead()).toEqual([]);
});

test("a given-up task that a person has archived needs nobody, and a bare retry leaves it", async () => {
  const { project } = await givenUp();
  await project.sh(`mkdir -p backlog/archive/tasks; mv "${taskPath(1)}" backlog/archive/tasks`);
  expect((await project.run("status", "--check")).code).toBe(0);
  expect((await project.json("retry")).queued).toEqual([]);
});

test("a given-up task that its own AI deleted still needs a person", async () => {
  const project = makeBoardProject({ 1: {} }, { env: { LETSDO_MAX_RETRIES: "1" } });
  fakeAi(project, [{ run: `rm "${taskPath(1)}"` }], "pi");
  await project.run("agent", "dev", "--once");
  expect((await project.run("status", "--check")).code).toBe(1);
});

test("retry queues a dead letter by its short name while a namesake runs", async () => {
  const project = makeProject({
    config: "max_retries: 1\n",
    routines: { develop: `[ -e second ] || exit 1; ${UNTIL_GO}` },
    inbox: { "foo.md": "a\n" },
  });
  await project.run("process");
  const [letter] = project.dead();
  project.write("second", "");
  project.write(".decree/inbox/foo.md", "b\n");
  const runner = project.start(["process"]);
  await waitFor(() => project.exists("started"));
  const { output } = await project.run("retry", "foo");
  project.write("go", "");
  await runner.done;
  expect(output).toContain(`Queued ${letter.replace(".md", "")} again.`);
});
