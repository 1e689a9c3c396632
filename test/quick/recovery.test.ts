import { expect, test } from "bun:test";
import { decreeBin, isRunning, makeProject, message, waitFor } from "../support/project.ts";

/** Hangs until the file `go` exists, with one child in its group and one that has left it. */
const hangs = `echo "run $DECREE_ATTEMPT" | tee -a notes
[ ! -e go ] || exit 0
sleep 100 & echo $! >> pids
(setsid sleep 100 & echo $! >> pids) 2>/dev/null
echo $$ >> pids; touch ready; wait`;

async function startHanging(spec = {}) {
  const project = makeProject({
    routines: { develop: hangs, spy: 'echo "$DECREE_HOOK" >> notes' },
    migrations: { "01-a.md": "a\n" },
    ...spec,
  });
  const decree = project.start(["process"]);
  await waitFor(() => project.exists("ready"));
  return { project, decree };
}

test.each([
  ["SIGINT", 130],
  ["SIGTERM", 143],
  ["SIGHUP", 129],
])("%s ends every descendant, runs no hook, and the attempt runs again uncounted", async (signal, code) => {
  const { project, decree } = await startHanging({ config: "hooks:\n  afterEach: spy\n  afterAll: spy\n" });
  decree.kill(signal);
  expect((await decree.done).code).toBe(code);
  expect(project.lines("pids").filter(isRunning)).toEqual([]);
  expect([project.lines("notes"), project.ledger(), project.dead()]).toEqual([["run 1"], [], []]);
  project.write("go", "");
  expect((await project.run("process")).stdout).toContain("[Migration 1/1: 01-a.md]");
  expect([project.ledger(), project.runs().length, project.inbox()]).toEqual([["01-a.md"], 1, []]);
  expect(project.read(`${project.runDir("-0")}/routine.log`).match(/run 1/g)).toHaveLength(2);
});

test("SIGINT works when a script started decree in the background", async () => {
  const project = makeProject({ routines: { develop: hangs }, migrations: { "01-a.md": "a" } });
  const { stdout } = await project.sh(
    '"$DECREE" >/dev/null & while [ ! -e ready ]; do sleep 0.02; done; kill -INT $!; wait $!; echo $?',
  );
  expect(stdout).toBe("130\n");
});

test("after kill -9 the orphans are ended first, and the crash counts as an attempt", async () => {
  const { project, decree } = await startHanging();
  // Output that is still in the pipe dies with decree.
  await waitFor(() => project.read(`${project.runDir("-0")}/routine.log`).includes("run 1"));
  decree.kill("SIGKILL");
  await decree.done;
  const orphans = project.lines("pids");
  expect(orphans.filter(isRunning)).toEqual(orphans);
  project.write("go", "");
  expect((await project.run("process")).code).toBe(0);
  expect(orphans.filter(isRunning)).toEqual([]);
  expect([project.lines("notes"), project.ledger(), project.runs().length]).toEqual([
    ["run 1", "run 2"],
    ["01-a.md"],
    1,
  ]);
  expect(project.read(`${project.runDir("-0")}/routine.log`)).toContain("run 1");
});

test("a message that keeps killing the runner ends as a dead letter", async () => {
  const project = makeProject({ config: "max_retries: 2\n", routines: { develop: "echo x >> notes; kill -9 $PPID" } });
  await project.run("send", "x");
  const codes = [];
  for (let start = 0; start < 4; start++) codes.push((await project.run("process")).code);
  expect([codes, project.lines("notes").length, project.dead().length]).toEqual([[137, 137, 1, 0], 2, 1]);
});

test.each([
  ["edited", "echo new > .decree/migrations/01-a.md", ["01-a.md"], 2],
  ["renamed", "mv .decree/migrations/01-a.md .decree/migrations/01-b.md", ["01-b.md"], 2],
  ["skipped", '"$DECREE" skip 01', ["01-a.md"], 1],
  ["left without private state", 'rm -r "$state"', ["01-a.md"], 2],
])("an interrupted migration that is then %s runs at most once more", async (_, change, ledger, runs) => {
  const { project, decree } = await startHanging();
  decree.kill("SIGINT");
  await decree.done;
  await project.sh(`touch go; state=${project.state()}; ${change}`);
  expect((await project.run("process")).code).toBe(0);
  expect([project.ledger(), project.lines("notes").length, project.inbox()]).toEqual([ledger, runs, []]);
  if (change.startsWith("echo")) expect(project.read(`${project.runDir("_2-0")}/message.md`)).toEndWith("new\n");
});

test("leftovers of the Rust decree give one more run, not two", async () => {
  const text = message({ routine: "develop" }, "a\n");
  const leftover = (chain) =>
    message({ id: `${chain}-0`, chain, seq: 0, routine: "develop", migration: "01-a.md" }, text);
  const project = makeProject({
    routines: { develop: 'grep -c -e --- "$message_file" >> notes' },
    migrations: { "01-a.md": text },
    inbox: { "D0001-0900-01-a-0.md": leftover("D0001-0900-01-a"), "D0001-0901-01-a-0.md": leftover("D0001-0901-01-a") },
    files: { ".decree/runs/D0001-0900-01-a-0/routine.log": "earlier\n" },
  });
  expect((await project.run("process")).code).toBe(0);
  expect([project.lines("notes"), project.ledger(), project.inbox()]).toEqual([["2"], ["01-a.md"], []]);
  expect(project.read(".decree/runs/D0001-0900-01-a-0/routine.log")).toBe("earlier\n");
});

test("two runners take turns, name the holder, and run nothing twice", async () => {
  const project = makeProject({
    routines: {
      develop:
        'mkdir busy; touch ready; until [ -e go ]; do sleep 0.02; done; sleep 0.05; echo "$DECREE_MIGRATION $PPID" >> notes; rmdir busy',
    },
    migrations: { "1.md": "", "2.md": "", "3.md": "", "4.md": "" },
  });
  const first = project.start(["process"]);
  await waitFor(() => project.exists("ready"));
  const second = project.start(["process"]);
  await waitFor(() => second.seen.stderr.includes(`decree process (pid ${first.pid}) holds the lock`));
  expect((await project.run("skip", "1")).stderr).toContain("1.md is running now");
  expect((await project.run("skip", "3")).code).toBe(0);
  project.write("go", "");
  expect([(await first.done).code, (await second.done).code]).toEqual([0, 0]);
  expect(project.lines("notes")).toEqual([`1.md ${first.pid}`, `2.md ${second.pid}`, `4.md ${first.pid}`]);
  expect(project.ledger()).toEqual(["3.md", "1.md", "2.md", "4.md"]);
});

test("inside a routine, decree is the running program, and refuses to start another runner", async () => {
  const project = makeProject({
    routines: { develop: "decree --version > notes; ! decree process 2>> notes" },
    programs: { decree: "echo impostor" },
    migrations: { "1.md": "" },
  });
  expect((await project.run("process")).code).toBe(0);
  expect(project.read("notes")).toMatch(/^decree \d.*\nerror: decree is already running this project/);
});

test("a timeout ends a routine that ignores TERM, and counts as exit 1", async () => {
  const config = "max_retries: 1\nroutines:\n  develop:\n    timeout_s: 1.5\n";
  const project = makeProject({ config, routines: { develop: `trap '' TERM\n${hangs}` }, migrations: { "1.md": "" } });
  expect((await project.run("process")).stderr).toContain("timed out");
  expect([
    project.record("-0").exit_code,
    project.lines("pids").length,
    project.lines("pids").filter(isRunning),
  ]).toEqual([1, 3, []]);
});

test("an attempt ends when its script does, whatever it left in the background", async () => {
  const project = makeProject({ routines: { develop: "sleep 100 & echo $! > pids; cat" }, migrations: { "1.md": "" } });
  expect((await project.run("process")).code).toBe(0);
  await project.run("process");
  expect(isRunning(project.lines("pids")[0])).toBe(true);
  process.kill(Number(project.lines("pids")[0]));
});

test.each(["git clean -fdxq", "git reset --hard -q", "git stash -uq"])(
  "a routine's `%s` loses no record and repeats nothing",
  async (tidy) => {
    const project = makeProject({
      routines: {
        develop: `echo before; echo "$DECREE_MIGRATION $seq" >> ../notes; ${tidy}; echo after
        if [ "$seq" = 0 ]; then mkdir -p .decree/outbox; echo a > .decree/outbox/a.md; echo b > .decree/outbox/b.md; fi`,
      },
      migrations: { "1.md": "1", "2.md": "2" },
      files: { ".decree/.gitignore": "inbox/\noutbox/\nruns/\n", ".decree/processed.md": "" },
    });
    await project.sh("git init -q && git add -A && git commit -qm start");
    expect((await project.run("process")).code).toBe(0);
    expect(project.lines("../notes")).toEqual(["1.md 0", "1.md 1", "1.md 2", "2.md 0", "2.md 1", "2.md 2"]);
    expect([project.ledger(), project.list(".decree/receipts").length]).toEqual([["1.md", "2.md"], 2]);
    expect(project.record("-2-2").outcome).toBe("done");
    expect(project.read(`${project.runDir("-2-2")}/routine.log`)).toMatch(/before\n[\s\S]*after\n/);
  },
);

test("a closed stdout ends the echo, not the work", async () => {
  const project = makeProject({ routines: { develop: "seq 100000" }, migrations: { "1.md": "a", "2.md": "b" } });
  expect(await project.sh('"$DECREE" | head -1; echo "${PIPESTATUS[0]}"')).toMatchObject({
    stdout: "[Migration 1/2: 1.md]\n0\n",
    stderr: "",
  });
  expect(project.read(`${project.runDir("-2-0")}/routine.log`)).toContain("\n100000\n");
});

test("a reader that has stalled does not keep decree from stopping", async () => {
  const project = makeProject({ routines: { develop: "echo $$ > pids; yes" }, migrations: { "1.md": "" } });
  const script = `mkfifo pipe; exec 3<>pipe; "${decreeBin}" >pipe & until [ -s pids ]; do sleep 0.02; done; sleep 0.3; kill $!; wait $!; echo $?`;
  expect((await project.sh(script)).stdout).toBe("143\n");
  expect([project.lines("pids").filter(isRunning), project.inbox().length]).toEqual([[], 1]);
});

test("a ledger that a run rolled back is whole again after a crash, with what was skipped meanwhile", async () => {
  const project = makeProject({
    routines: {
      develop: `echo "$DECREE_MIGRATION" >> ../notes
        if [ "$DECREE_MIGRATION $DECREE_ATTEMPT" = "2.md 1" ]; then decree skip 3; git stash -qu; kill -9 $PPID; fi`,
    },
    migrations: { "1.md": "1", "2.md": "2", "3.md": "3" },
    files: { ".decree/.gitignore": "inbox/\noutbox/\nruns/\n" },
  });
  await project.sh("git init -q && git add -A && git commit -qm start");
  expect([(await project.run("process")).code, project.ledger()]).toEqual([137, []]);
  expect((await project.run("process")).code).toBe(0);
  expect(project.lines("../notes")).toEqual(["1.md", "2.md", "2.md"]);
});

test("a routine that dies of a shutdown's signal just before decree gets it has spent no attempt", async () => {
  // The background job keeps the output open, so decree is still reading when its own signal comes.
  const develop = `[ ! -e go ] || exit 0
(while kill -0 $$ 2>/dev/null; do sleep 0.01; done; sleep 0.02; kill -TERM "$DECREE_RUNNER_PID"; sleep 1) &
kill -TERM $$`;
  const project = makeProject({ config: "max_retries: 1", routines: { develop }, migrations: { "1.md": "" } });
  expect((await project.run("process")).code).toBe(143);
  project.write("go", "");
  expect((await project.run("process")).code).toBe(0);
});
