import { describe, expect, test } from "bun:test";
import * as fs from "node:fs";
import fc from "fast-check";
import { systemClock } from "../../src/os/time.ts";
import { loadConfig } from "../../src/project/config/load.ts";
import { projectAt } from "../../src/project/layout.ts";
import { composeMessage } from "../../src/project/messages/message.ts";
import { openRun } from "../../src/runner/run.ts";
import { runJob } from "../../src/runner/run-job.ts";
import { createRunner } from "../../src/runner/runner.ts";
import { joinJournal, journalFile, listUnfinished, readUnfinished, takeJournal } from "../../src/runs/journal.ts";
import { stateOf } from "../../src/runs/state.ts";
import { makeProject, waitFor } from "../support/project.ts";
import { BRANCH, forRoutine, makeRepo, NOTE } from "../support/repo.ts";

const OPENED = { type: "opened", id: "a-0", chain: "a", seq: 0, origin: { kind: "message" }, earlierLogs: 0 };
const TAKEN = { type: "taken", pid: 1, command: "process", inboxName: "a-0.md", message: "é\n" };
const WAIT = { kind: "limit", reason: "a limit", until: "2099-01-01T00:00:00Z" };

/** One attempt as a runner journals it: the entries, whether it counts, and what its calls cost in the end. */
const attempts = fc
  .record({
    end: fc.constantFrom("failed", "stopped", "crashed", "crashed in a wait", "crashed before its first process"),
    costs: fc.array(fc.array(fc.nat(9), { minLength: 1, maxLength: 3 }), { maxLength: 3 }),
    key: fc.uuid(),
  })
  .map(({ end, costs, key }) => {
    const started = { type: "attempt_started", log: "routine.log" };
    const restart = [{ type: "stopped", crashed: end !== "stopped" }, TAKEN, { type: "wait_ended" }];
    if (end.includes("before")) return { entries: [started, ...restart], counts: false, usd: 0 };
    const calls = costs.flatMap((saves, n) =>
      saves.map((cost_usd) => ({ type: "call", call: { id: key + n, cost_usd } })),
    );
    const failed = { type: "attempt_ended", failure: { stage: "routine", exitCode: 1, reason: "no" } };
    const waits = end.includes("wait") ? [{ type: "wait_started", wait: WAIT }] : [];
    return {
      entries: [
        started,
        { type: "child_started", child: { mark: "m" } },
        ...calls,
        ...waits,
        ...(end === "failed" ? [failed] : restart),
      ],
      counts: end === "failed" || end === "crashed",
      usd: costs.reduce((sum, saves) => sum + saves.at(-1), 0),
    };
  });

test("only a failure or a crash at work costs an attempt, and each call counts once", () => {
  const property = fc.property(fc.array(attempts, { maxLength: 8 }), (history) => {
    const entries = [OPENED, TAKEN, ...history.flatMap((each) => each.entries)].map((entry, at) => ({ ...entry, at }));
    const untouched = structuredClone(entries);
    const state = stateOf(entries);
    const counted = history.filter(({ counts }) => counts);
    expect(state.attempts.map(({ attempt }) => attempt)).toEqual(counted.map((_, index) => index + 1));
    expect(state.spent.usd).toBe(history.reduce((sum, { usd }) => sum + usd, 0));
    expect(entries).toEqual(untouched);
  });
  fc.assert(property, { seed: 11, numRuns: 500 });
});

test("a journal that is torn at any byte keeps its whole entries, and takes more", () => {
  const project = projectAt(makeProject().dir);
  const flag = (text) => ({ type: "flag", flag: { kind: "test", text } });
  const path = journalFile(project, "a-0");
  {
    using journal = takeJournal(project, "a-0");
    journal.append(OPENED, TAKEN, flag("one"));
  }
  const whole = fs.readFileSync(path);
  const line = Buffer.from(`\n${JSON.stringify({ at: 0, ...flag("tȯrn") })}`);
  for (let length = 0; length < line.length; length++) {
    fs.writeFileSync(path, Buffer.concat([whole, line.subarray(0, length)]));
    using journal = joinJournal(path);
    journal.append(flag("x".repeat(length % 9 === 0 ? 100_000 : 1)));
    expect(journal.state.flags.map(({ text }) => text[0])).toEqual(["o", "x"]);
    expect(readUnfinished(project, "a-0")).toEqual({ ...journal.state, live: false });
  }
});

test("one runner holds several runs at once, each with its own state", async () => {
  const develop = 'touch "$name.ready"; until [ -e go ]; do sleep 0.02; done; [ "$name" = a ]';
  const made = makeProject({ config: "max_retries: 2", routines: { develop } });
  const project = projectAt(made.dir);
  const options = { project, config: loadConfig(project).config, clock: systemClock, command: "test", parallel: true };
  const runner = { ...createRunner({ ...options, emit() {}, signal: new AbortController().signal }), env: made.env };
  const jobOf = (name) => ({ name, message: composeMessage(name, { name }, ""), origin: { kind: "message" } });
  const running = ["a", "b"].map((name) => runJob(openRun(runner, jobOf(name))));
  await waitFor(() => made.exists("a.ready") && made.exists("b.ready"));
  expect((await made.json("status")).all_running.map(({ id }) => id)).toEqual(made.runs());
  made.write("go", "");
  await Promise.all(running);
  expect(["a-0", "b-0"].map(made.record)).toMatchObject([
    { outcome: "done", attempts: 1 },
    { outcome: "dead", attempts: 2 },
  ]);
  expect(listUnfinished(project)).toEqual([]);
});

describe("private state", () => {
  const migrations = { "01-a.md": "one\n" };

  test.each([
    ["in git's folder", "git init -q", (project) => project.path(".git/")],
    ["without git, under XDG_STATE_HOME", "true", (project) => project.env.XDG_STATE_HOME],
  ])("lies %s, and not in the working tree", async (_, setUp, folderOf) => {
    const project = makeProject({ routines: { develop: 'echo "$DECREE_JOURNAL" >../journal' }, migrations });
    await project.sh(`${setUp}; "$DECREE"`);
    expect(project.read("../journal")).toStartWith(folderOf(project));
    expect(project.list(".decree")).toEqual(
      "config.yml migrations outbox processed.md receipts routines runs".split(" "),
    );
  });

  test("is still found after a routine has run git init and been killed", async () => {
    const develop = 'echo "$DECREE_ATTEMPT" >>../tries; [ -d .git ] || { git init -q; kill -9 $PPID; }';
    const project = makeProject({ routines: { develop }, migrations });
    await project.run("process");
    expect([(await project.run("process")).code, project.lines("../tries")]).toEqual([0, ["1", "2"]]);
  });

  test("is found by a routine that has changed HOME", async () => {
    const develop = '[ "$seq" = 1 ] || env -u XDG_STATE_HOME HOME=/nowhere decree send next';
    const project = makeProject({ routines: { develop }, migrations });
    await project.run("process");
    expect(project.record("01-a-1").trigger).toBe("chain");
  });

  test("of an earlier project at the same path does not come back after init", async () => {
    const project = makeProject({ routines: { develop: "kill -9 $PPID" } });
    await project.sh('"$DECREE" send old; "$DECREE"; rm -r .decree; "$DECREE" init');
    expect([(await project.run("process")).code, project.runs()]).toEqual([0, []]);
  });
});

test("migrations that ran on another branch are not missed by a run that waited for its own", async () => {
  const stops = `[ -e "$HOME/stopped" ] || { touch "$HOME/stopped"; kill -INT $PPID; sleep 5; }; ${NOTE}`;
  const project = makeRepo({ routines: { stops, writes: "echo new >new.txt" } });
  await project.exits(0, "send", "--routine", "stops", "waits");
  await project.exits(130, "process");
  project.must("git switch -qc side");
  project.write(".decree/migrations/01-side.md", forRoutine("writes", "side"));
  await project.exits(4, "process");
  project.commit("side");
  project.must(`git switch -q ${BRANCH}`);
  await project.exits(0, "process");
  expect([project.ran(), project.ledger()]).toEqual([["waits"], []]);
});
