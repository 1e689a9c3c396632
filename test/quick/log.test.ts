import { expect, test } from "bun:test";
import { readFileSync } from "node:fs";
import fc from "fast-check";
import { openLogReader } from "../../src/cli/log/reader.ts";
import { openAttemptLog } from "../../src/runs/attempt-log.ts";
import { makeProject, message, scratchDir, startInTerminal, waitFor } from "../support/project.ts";
import { storedProject, UNTIL_GO } from "../support/reports.ts";

const headings = ({ stdout }) => [...stdout.matchAll(/^=== (.*) ===$/gm)].map((match) => match[1]);

test("with no runs there is nothing to show, and an unknown id is an error", async () => {
  const project = makeProject({ config: "a: [" });
  expect(await project.run("log", "--follow", "--json")).toMatchObject({ code: 0, output: "" });
  expect(await project.run("log")).toMatchObject({ code: 0, stdout: "No runs found.\n" });
  expect(await project.json("log")).toEqual([]);
  for (const word of ["nope", "..", ""]) {
    const { code, stderr } = await project.run("log", word);
    expect([code, stderr.split("\n")[0]]).toEqual([1, `error: message not found: ${word}`]);
  }
});

test("a run is found by id, chain, prefix, migration or the name in its id", async () => {
  const project = storedProject();
  const found = async (...words) => headings(await project.run("log", ...words));
  const chain = [0, 1, 2].map((seq) => `D0001-1741-02-survey.spec-${seq}`);
  expect(await found()).toEqual(["D0002-0841-message-0"]);
  expect(await found(chain[1])).toEqual([chain[1]]);
  expect(await found(`.decree/runs/${chain[1]}/`)).toEqual([chain[1]]);
  for (const word of ["D0001-1741-02-survey.spec", "02", "2", "02-survey.spec.md", "02-SUR"])
    expect(await found(word)).toEqual(chain);
  expect(await found("01")).toEqual(["D0001-1741-01-dig-0"]);
  expect(await found("D0002")).toEqual(["D0002-0741-thermometer-0", "D0002-0841-message-0"]);
  expect(await found("thermometer")).toEqual(["D0002-0741-thermometer-0"]);
  const stored = project.read(".decree/runs/D0001-1741-01-dig-0/routine.log");
  expect((await project.run("log", "01")).stdout).toBe(`=== D0001-1741-01-dig-0 ===\n${stored}`);
});

test("a task id finds its runs, and a migration does not find a dropped file of its name", async () => {
  const run = (id, fields) => ({ [`.decree/runs/${id}/message.md`]: message(fields) });
  const project = makeProject({
    migrations: { "01-a.md": "A" },
    files: {
      ...run("D0001-0900-dev-0", { trigger: "agent:dev", task: "TASK-7" }),
      ...run("D0001-0900-dev-1", { trigger: "chain" }),
      ...run("D0001-0901-dev-0", { trigger: "agent:dev", task: "TASK-70" }),
      ...run("D0001-0902-01-a-0", {}),
      ...run("D0001-0902-01-a_2-0", { migration: "01-a.md" }),
    },
  });
  expect(headings(await project.run("log", "task-007"))).toEqual(["D0001-0900-dev-0", "D0001-0900-dev-1"]);
  expect(headings(await project.run("log", "1"))).toEqual(["D0001-0902-01-a_2-0"]);
});

test("attempts come in numeric order, and a routine's own logs are not called attempts", async () => {
  const names = ["routine-10.log", "build.log", "routine-2.log", "routine.log"];
  const project = makeProject({ files: Object.fromEntries(names.map((name) => [`.decree/runs/r-0/${name}`, name])) });
  expect(headings(await project.run("log"))).toEqual([
    "r-0 — Attempt 1 (routine.log)",
    "r-0 — Attempt 2 (routine-2.log)",
    "r-0 — Attempt 10 (routine-10.log)",
    "r-0 — build.log",
  ]);
  const [{ logs }] = await project.json("log");
  expect(logs.map(Object.values)).toEqual([
    ["routine.log", 1, "routine.log"],
    ["routine-2.log", 2, "routine-2.log"],
    ["routine-10.log", 10, "routine-10.log"],
    ["build.log", null, "build.log"],
  ]);
});

test("bytes pass unchanged to a slow reader, and quietly into a closed pipe", async () => {
  const text = `x${"é\n".repeat(400_000)}`;
  const bytes = Buffer.concat([Buffer.from(text), Buffer.from([0xff, 0, 10])]);
  const project = makeProject({ files: { ".decree/runs/r-0/routine.log": bytes } });
  await project.sh(`"$DECREE" log | { sleep 0.1; tail -n +2 > copy; }`);
  expect(readFileSync(project.path("copy")).equals(bytes)).toBe(true);
  const closed = await project.sh(`set -o pipefail; "$DECREE" log | head -1`);
  expect(closed).toMatchObject({ code: 0, stdout: "=== r-0 ===\n", stderr: "" });
  expect((await project.json("log"))[0].logs[0].text === `${text}\ufffd\0\n`).toBe(true);
});

test("a run that died at once shows its reason", async () => {
  const project = makeProject({ migrations: { "01-a.md": message({ routine: "nowhere" }) } });
  await project.run("process");
  expect((await project.run("log")).stdout).toMatch(
    /^=== \S+ ===\nNo log. This run is dead: .*routine not found: nowhere/,
  );
  expect(await project.json("log", "01")).toEqual([{ ...project.record("01-a-0"), state: "dead", logs: [] }]);
});

test("--follow goes on through attempts, truncation and follow-ups, and ends with the chain", async () => {
  const project = makeProject({
    config: "max_log_size: 4000",
    routines: {
      develop: `if [ "$DECREE_ATTEMPT" = 1 ]; then ${UNTIL_GO}; echo first; exit 1; fi
        for n in 1 2 3 4; do seq -f "line %g" $((n * 250 - 249)) $((n * 250)); until grep -q "line $((n * 250))" seen; do sleep 0.02; done; done
        decree send --routine next on`,
      next: "sleep 0.2; echo followed",
    },
    migrations: { "01-a.md": "A" },
  });
  const runner = project.start(["process"]);
  await waitFor(() => project.exists("started"));
  const following = project.sh(`"$DECREE" log 01 --follow > seen`);
  const events = project.start(["log", "-f", "--json"]);
  await waitFor(() => project.lines("seen").length > 1 && events.seen.stdout);
  project.write("go", "");
  expect((await following).code).toBe(0);
  const seen = project.read("seen");
  expect(project.read(`${project.runDir("01-a-0")}/routine-2.log`)).toStartWith("[log truncated");
  expect(seen.match(/^line \d+$/gm)).toEqual(Array.from({ length: 1000 }, (_, n) => `line ${n + 1}`));
  expect(seen).toMatch(
    /first\n[\s\S]*Attempt 2 \(routine-2.log\)[\s\S]*-01-a-1 ===\n.*\nfollowed\n\[decree\] duration/,
  );
  const last = JSON.parse((await events.done).stdout.trim().split("\n").at(-1));
  expect(last).toMatchObject({ type: "run", state: "done", attempts: 2 });
  await runner.done;
});

test("--follow ends when the runner is killed", async () => {
  const project = makeProject({ routines: { develop: UNTIL_GO }, migrations: { "01-a.md": "A" } });
  const runner = project.start(["process"]);
  await waitFor(() => project.exists("started"));
  const following = project.start(["log", "--follow"]);
  await waitFor(() => following.seen.stdout.includes("[decree] start"));
  runner.kill("SIGKILL");
  expect((await following.done).code).toBe(0);
  project.write("go", "");
});

test("a reader that keeps up sees each line once, however often the log is truncated", () => {
  const bursts = fc.array(fc.integer({ min: 1, max: 20 }), { minLength: 1, maxLength: 40 });
  const property = fc.property(fc.integer({ min: 500, max: 3000 }), bursts, (cap, sizes) => {
    const path = `${scratchDir()}/routine.log`;
    const [log, reader] = [openAttemptLog(path, cap), openLogReader(path)];
    let [written, seen, n] = ["", "", 0];
    const drain = () => reader.drain((bytes) => (seen += Buffer.from(bytes)));
    for (const size of sizes) {
      const burst = Array.from({ length: size }, () => `line ${n++}\n`).join("");
      written += burst;
      log.write(Buffer.from(burst));
      log.flush();
      drain();
    }
    log.close(false);
    drain();
    reader.close();
    expect(seen).toBe(written);
  });
  fc.assert(property, { seed: 45, numRuns: 100 });
});

test("--diff prints the patch alone, and says when there is none", async () => {
  const patch = "diff --git a/x b/x\n";
  const files = {
    ".decree/runs/a-0/changes.diff": patch,
    ".decree/runs/b-0/changes.diff": "",
    ".decree/runs/c-0/x": "",
  };
  const project = makeProject({ files });
  expect(await project.run("log", "a", "--diff")).toMatchObject({ code: 0, stdout: patch });
  expect(await project.run("log", "b", "--diff")).toMatchObject({ code: 0, output: "No files were changed.\n" });
  const none = await project.run("log", "c", "--diff");
  expect([none.code, none.stderr]).toEqual([1, expect.stringContaining("no diff was recorded for c-0")]);
});

test("a terminal gets a picker for no name or an ambiguous one", async () => {
  const project = storedProject();
  for (const args of [["log"], ["log", "D0002"]]) {
    const terminal = startInTerminal(project, args);
    await terminal.sees("Which run?");
    terminal.type("\x1b[B\r");
    await terminal.sees("=== D0002-0741-thermometer-0 ===");
    expect(await terminal.exited).toBe(0);
  }
});

test("a migration with no run is told from a word that names nothing", async () => {
  const project = makeProject({ migrations: { "09-later.md": "A" } });
  expect((await project.run("log", "09")).stderr).toContain("09-later.md has no run here");
  expect((await project.run("log", "08")).stderr).toContain("Name a run");
});
