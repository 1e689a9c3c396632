import { expect, test } from "bun:test";
import { makeProject, message, waitFor } from "../support/project.ts";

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
  expect(project.read(".decree/processed.sum")).not.toContain("01-dig");
  expect((await project.json("status")).advice).toEqual([]);
});

test("skipping a renamed migration by its old name does not make it run again", async () => {
  const project = await processed();
  await project.sh("cd .decree/migrations; mv 01-dig.md 03-dig.md");
  expect(await project.json("skip", "01-dig")).toMatchObject({ renamed: { "03-dig.md": "01-dig.md" }, forgotten: [] });
  expect((await project.run("process")).code).toBe(0);
  expect(project.lines("notes")).toEqual(["01-dig.md", "02-sow.md"]);
});

test("a missing migration beside a pending one may have been renamed and edited", async () => {
  const project = await processed();
  await project.sh("cd .decree/migrations; mv 01-dig.md 03-dig.md; echo more >>03-dig.md");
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
