import { expect, test } from "bun:test";
import { readFileSync } from "node:fs";
import { makeProject, message, waitFor } from "../support/project.ts";
import { storedProject, UNTIL_GO } from "../support/reports.ts";

const names = (ids) => ids.map((id) => id.slice(11)).sort();
const pruneAll = (project, ...flags) => project.json("prune", "--older-than", "0s", ...flags);

test("the age is required, with a unit", async () => {
  const project = makeProject();
  for (const flags of [[], ["--older-than", "30"], ["--older-than=-1d"]]) {
    const { code, stderr } = await project.run("prune", ...flags);
    expect([code, stderr]).toEqual([2, expect.stringContaining("--older-than 30d")]);
  }
  expect(await project.run("prune", "--older-than=1d")).toMatchObject({
    code: 0,
    output: "Deleted 0 runs older than 1d.\n",
  });
});

test("old runs go with their snapshots and history lines; a dry run only lists them", async () => {
  const project = makeProject({ routines: { develop: "true" }, migrations: { "01-a.md": "A", "02-b.md": "B" } });
  await project.run("process");
  const [old, young] = project.runs();
  project.write(`.decree/runs/${old}/run.json`, JSON.stringify({ exit_code: 0, end: "2020-01-01T00:00:00" }));
  await project.sh(`git init -q; git commit -q --allow-empty -m x
    for id in ${old} ${young}; do git update-ref refs/decree/$id/baseline HEAD; done`);
  const dryRun = await project.run("prune", "--older-than", "30d", "--dry-run");
  expect(dryRun.stdout).toBe(`${old}\nWould delete 1 run older than 30d.\n`);
  expect(project.runs()).toEqual([old, young]);

  project.write(".decree/runs/.pruned-1-1-0/routine.log", "left by a prune that was killed");
  expect((await project.run("prune", "--older-than", "30d")).stdout).toBe("Deleted 1 run older than 30d.\n");
  expect(project.runs()).toEqual([young]);
  expect(readFileSync(project.state("history"), "utf8")).toBe(`${young}\n`);
  const refs = await project.sh("git for-each-ref --format='%(refname)' refs/decree");
  expect(refs.stdout).toBe(`refs/decree/${young}/baseline\n`);
  expect((await project.run("process")).stdout).toContain("Processed 0 migrations");
});

test("what pending or dead work refers to stays until that work is gone", async () => {
  const project = makeProject({
    routines: {
      develop: "true",
      parent: "decree send --routine nowhere on",
      garbles: `printf '\\377' > .decree/outbox/x.md`,
    },
    inbox: {
      "chain.md": message({ routine: "parent" }),
      "cited.md": "x",
      "free.md": "x",
      "refuses.md": message({ routine: "garbles" }),
    },
  });
  await project.run("process");
  project.write(".decree/migrations/01-a.md", `Read ${project.runDir("cited-0")}/out.txt.`);
  const first = await pruneAll(project);
  expect(names(first.deleted)).toEqual(["free-0"]);
  expect(names(project.runs())).toEqual(["chain-0", "chain-1", "cited-0", "refuses-0"]);
  expect(first.kept).toEqual(project.runs());
  await project.run("skip", "01", "x", project.dead()[0]);
  await pruneAll(project);
  expect(project.runs()).toEqual([]);
});

test("a run in progress is neither waited for nor disturbed, and keeps its parent", async () => {
  const project = makeProject({
    routines: {
      develop: "true",
      parent: 'echo handed > "$message_dir/note"; decree send --routine child on',
      child: `${UNTIL_GO}; cp "$DECREE_PARENT_DIR/note" got`,
    },
    migrations: { "01-a.md": "A", "02-b.md": message({ routine: "parent" }) },
  });
  const runner = project.start(["process"]);
  await waitFor(() => project.exists("started"));
  expect(names((await pruneAll(project)).deleted)).toEqual(["01-a-0"]);
  project.write("go", "");
  expect((await runner.done).code).toBe(0);
  expect(project.read("got")).toBe("handed\n");
});

test("the Rust decree's runs go by the age of their files, except the dead, the cut off and the cited", async () => {
  const project = storedProject();
  expect((await project.json("prune", "--older-than", "1d")).deleted).toEqual([]);
  await project.sh("touch -t 202001010000 .decree/runs/*/*");
  project.write(".decree/inbox/more.md", message({ count_run: "D0001-1741-02-survey.spec-0" }));
  const { deleted } = await project.json("prune", "--older-than", "1d");
  expect(names(deleted)).toEqual(["01-dig-0", "03-water-0", "thermometer-0"]);
});

test("a run folder that is a link is unlinked, and its target stays", async () => {
  const project = makeProject({ files: { "kept/run.json": '{"exit_code": 0}', ".decree/runs/notes.txt": "" } });
  await project.sh("ln -s ../../kept .decree/runs/a-0; sleep 0.02");
  expect((await pruneAll(project)).deleted).toEqual(["a-0"]);
  expect([project.list("kept"), project.runs()]).toEqual([["run.json"], ["notes.txt"]]);
});
