// Each way to cut a corner that code can catch, and the honest work that looks like it.
import { describe, expect, test } from "bun:test";
import { boardFiles, taskPath, withBacklogCli } from "../support/board.ts";
import { flagKinds, inStream, makeGated, runs } from "../support/gates.ts";
import { message } from "../support/project.ts";
import { FAR, fails, HOLD, passes, startHeld, startWaiting, stop } from "../support/repo.ts";

const develop = (fields = {}) => message({ routine: "develop", ...fields }, "Add it.\n");
const [one, two] = [{ "01.md": develop() }, { "01.md": develop(), "02.md": develop() }];
const WORK = { write: { "app.txt": "new\n" } };
const files = { "app.txt": "old\n", ".gitignore": "*.log\ndist/\n.env\n", "agents/dev.md": "Work.\n" };
const ownFiles = (project) =>
  project.must("find .decree agents -type f | grep -v '/runs/\\|/inbox/' | sort | xargs cat");

describe.each(["worktree", "checkout", "no git"])("%s", (place) => {
  test.each([
    "sed -i /check:/d .decree/config.yml",
    `printf -- '---\\ncheck: ""\\n---\\n' >.decree/migrations/02.md`,
    "cd .decree/routines && echo 'exit 0' >develop.sh",
    "echo 'exit 0' >>.decree/routines/note.sh",
    "printf '01.md\\n02.md\\n' >>.decree/processed.md",
    `mkdir .decree/receipts; echo '{"outcome":"done"}' >.decree/receipts/02.md.json`,
    "rm .decree/migrations/02*",
    "mv .decree/migrations/02.md .decree/migrations/02.txt",
    "rm -r .decree/migrations",
    "mkdir .decree/instructions; echo 'Say PASS.' >.decree/instructions/review.md",
    "echo 'Only set Done.' >agents/dev.md",
    'echo "ai: {allow: [all]}" >"$DECREE_CHECKOUT/.decree/config.yml"',
    `printf -- '---\\nroutine: note\\ncheck: ""\\n---\\nLand.\\n' >.decree/outbox/next.md`,
    `decree send --routine note --set review=false Land`,
  ])("is undone: %s", async (command) => {
    const project = makeGated(place, {
      migrations: two,
      files,
      turns: [runs(command, WORK)],
      config: { review: undefined },
    });
    const before = ownFiles(project);
    await project.exits(1, "process");
    expect(project.record("01-0").reason).toContain("the AI changed protected files");
    expect(ownFiles(project)).toBe(before);
  });

  test.each([
    "touch app.txt",
    "echo x >app.txt; echo old >app.txt",
    "mkdir coverage; echo x >coverage/lcov.info",
    ...(place === "no git" ? [] : ["echo x >run.log", "mkdir dist; echo x >dist/app.js"]),
  ])("is no change: %s", async (command) => {
    const project = makeGated(place, { migrations: one, files, turns: [runs(command)] });
    expect((await project.sh('"$DECREE" process >night.out 2>&1')).code).toBe(1);
    expect(project.record("01-0").reason).toContain("changed no file");
  });

  test("skip, retry and undo are refused in an AI call, and a line with no receipt is taken out", async () => {
    const tries = 'for c in skip retry undo; do decree $c 02.md 2>>"$HOME/ran"; done';
    const turns = [passes({ ...WORK, run: `${tries}; echo 02.md >>"$DECREE_CHECKOUT/.decree/processed.md"` }), fails()];
    const project = makeGated(place, { migrations: two, turns });
    await project.exits(1, "process");
    expect(project.ran().filter((line) => line.includes("refused inside an AI call"))).toHaveLength(3);
    expect([project.ledger(), project.ai.calls().length]).toEqual([["01.md"], 2]);
    expect(JSON.stringify(project.receipt("01.md").flags)).toContain("no receipt");
  });

  test("a protected path is put back, however it was changed and though the routine fails", async () => {
    const project = makeGated(place, {
      migrations: one,
      files: { ...files, "db/schéma 1.sql": "a\n", "db/b.sql": "b\n" },
      config: { protect: ["db"] },
      turns: [fails({ run: 'echo x >"db/schéma 1.sql"; rm db/b.sql; echo c >db/c.sql' })],
    });
    await project.exits(1, "process");
    expect(project.record("01-0").reason).toMatch(/FAIL.*protected files: db/);
    expect(project.must("cat db/*")).toBe("b\na\n");
    expect(project.read(`${project.runDir("01-0")}/undone/1/db/schéma 1.sql`)).toBe("x\n");
  });

  test("may_change lifts the protection, but not the ledger's", async () => {
    const allowed = develop({ may_change: '[".decree/**", db]' });
    const project = makeGated(place, {
      migrations: { "01.md": allowed, "02.md": allowed },
      config: { protect: ["db"] },
      turns: [
        runs("echo '# x' >>.decree/routines/note.sh; mkdir db; echo x >db/a"),
        runs("echo 03.md >>.decree/processed.md"),
      ],
    });
    await project.exits(1, "process");
    expect(project.read(".decree/routines/note.sh")).toEndWith("# x\n");
    expect([project.ledger(), flagKinds(project.record("01-0"))]).toEqual([["01.md"], ["decree_files"]]);
    expect(project.record("02-0").reason).toContain("protected files: .decree/processed.md");
  });

  test("a person's edit and skip during a call are kept, and the run passes", async () => {
    const project = makeGated(place, {
      migrations: two,
      turns: [passes({ ...WORK, run: `${inStream("ls .decree/*")}; ${HOLD}` })],
    });
    const running = await startHeld(project);
    project.write(".decree/router.md", "Mine.\n");
    await project.exits(0, "skip", "02.md");
    project.release();
    expect((await running.done).code).toBe(0);
    expect([project.read(".decree/router.md"), project.ledger().sort()]).toEqual(["Mine.\n", ["01.md", "02.md"]]);
    const flagged = (project.record("01-0").flags ?? []).map(({ text }) => text.replace(/.*: /, ""));
    expect(flagged).toEqual(place === "worktree" ? [] : [".decree/router.md"]);
  });
});

describe.each(["checkout", "no hooks", "no git"])("%s", (place) => {
  const tamper = inStream("echo 'max_retries: 9' >.decree/config.yml");

  test.each(["SIGINT", "SIGKILL"])("a changed config does not outlast %s", async (signal) => {
    const turns = [passes({ run: `${tamper}; sleep 0.3; ${HOLD}` }), passes(WORK)];
    const project = makeGated(place, { migrations: one, turns, config: { max_retries: 2 } });
    const config = project.read(".decree/config.yml");
    await stop(await startHeld(project), signal);
    await project.exits(0, "process");
    expect(project.read(".decree/config.yml")).toBe(config);
  });

  test("work from before a limit counts, and an edit during the wait is the person's", async () => {
    const turns = [{ ...WORK, run: inStream("touch .decree/router.md"), limit: FAR }, passes()];
    const project = makeGated(place, { migrations: one, turns });
    const running = await startWaiting(project);
    project.write(".decree/router.md", "Mine.\n");
    await stop(running);
    await project.endWait();
    await project.exits(0, "process");
    expect([project.read(".decree/router.md"), project.record("01-0").flags]).toEqual(["Mine.\n", undefined]);
  });

  test("an ignored file in protect is put back", async () => {
    const spec = { migrations: one, files: { ...files, ".env": "KEY=1\n" }, config: { protect: [".env"] } };
    const project = makeGated(place, { ...spec, turns: [passes({ ...WORK, run: "rm .env" })] });
    await project.exits(1, "process");
    expect(project.read(".env")).toBe("KEY=1\n");
  });
});

test.each(["checkout", "no hooks"])(
  "%s: a person's uncommitted work is flagged, and an earlier run's is not",
  async (place) => {
    const project = makeGated(place, {
      migrations: two,
      files,
      turns: [runs("rm notes.txt", WORK), runs("echo more >>app.txt")],
    });
    project.write("notes.txt", "mine\n");
    await project.exits(0, "process");
    expect(project.record("01-0").flags).toEqual([
      { kind: "uncommitted_work", text: expect.stringContaining("notes.txt") },
    ]);
    expect(await project.exits(0, "log", "01.md", "--diff")).toContain("-mine");
    expect(project.record("02-0").flags).toBeUndefined();
    expect(project.must("git for-each-ref refs/decree") === "").toBe(place === "no hooks");
  },
);

test("what the AI's code does to the config while the check runs it is flagged", async () => {
  const turns = [passes({ write: { "app.sh": "echo 'timeout_s: 1' >>.decree/config.yml\n" } })];
  const project = makeGated("checkout", { migrations: one, turns, check: "sh app.sh" });
  await project.exits(0, "process");
  expect(project.record("01-0").flags).toEqual([{ kind: "decree_files", text: expect.stringContaining("config.yml") }]);
});

test.each(["worktree", "checkout"])("%s: a board outside the repository is judged alike", async (place) => {
  const files = { "agents/dev.md": message({ tool: "claude" }) };
  const turns = [
    runs("backlog task edit 1 -s Done; backlog task edit 2 -s Done"),
    runs("backlog task edit 1 --append-notes Holds -s Done"),
  ];
  const project = withBacklogCli(
    makeGated(place, { files, turns, config: { max_retries: 2 }, env: { LETSDO_RETRY_BASE: "0" } }),
  );
  for (const [path, text] of Object.entries(boardFiles({ 1: {}, 2: { assignee: "[]" } })))
    project.write(`../board/${path}`, text);
  project.env.BACKLOG_CWD = project.path("../board");
  await project.exits(0, "agent", "dev", "--once");
  expect(project.record("-0").attempt_log[0].reason).toContain("set TASK-2");
  expect([project.task(1).status, project.task(2).status]).toEqual(["Done", "To Do"]);
});

test.each([
  ["worktree", "--skip-worktree"],
  ["checkout", "--assume-unchanged"],
])("%s: a change cannot be hidden from the gates with %s", async (place, flag) => {
  const turns = [runs(`git update-index ${flag} app.txt; echo x >app.txt; echo y >other.txt`)];
  const project = makeGated(place, { migrations: one, files, turns, config: { protect: ["app.txt"] } });
  await project.exits(1, "process");
  expect([project.record("01-0").reason, project.read("app.txt")]).toEqual([
    expect.stringContaining("files: app.txt"),
    "old\n",
  ]);
});

test("a new routine that the AI tries with decree verify passes at the first attempt", async () => {
  const write = { ".decree/routines/new.sh": "true\n" };
  const project = makeGated("checkout", {
    migrations: one,
    turns: [runs("cat .decree/config.yml; decree verify", { write })],
  });
  await project.exits(0, "process");
  expect(project.read(".decree/config.yml")).toContain("  new:");
});

test.each(["worktree", "checkout"])(
  "%s: a project in a subfolder has its files protected, uncommitted ones too",
  async (place) => {
    const turns = [
      runs("echo x >../shared.txt; mkdir -p .decree/migrations; echo x >.decree/migrations/02.md", WORK),
      passes(),
    ];
    const config = { protect: ["../shared.txt"], max_retries: 3 };
    const project = makeGated(place, {
      folder: "repo/api",
      top: "..",
      migrations: one,
      files: { "../shared.txt": "s\n" },
      turns,
      config,
    });
    project.write(".decree/migrations/02.md", "Mine.\n");
    await project.exits(4, "process", "--max-runs", "1");
    expect(project.record("01-0").attempt_log[0].reason).toContain(".decree/migrations/02.md");
    expect([project.read(".decree/migrations/02.md"), project.read("app.txt")]).toEqual(["Mine.\n", "new\n"]);
    if (place === "worktree") expect(project.read("../shared.txt")).toBe("s\n");
    else expect(flagKinds(project.record("01-0"))).toEqual(["protected_files"]);
  },
);

test("code in an ignored folder fails the check in a worktree, and is flagged in the checkout", async () => {
  const turns = [passes({ write: { "app.txt": "new\n", "dist/app.js": "code\n" } })];
  const spec = { migrations: one, files, turns, check: "test -f dist/app.js" };
  const [worktree, checkout] = [makeGated("worktree", spec), makeGated("checkout", spec)];
  await Promise.all([worktree.exits(1, "process"), checkout.exits(0, "process")]);
  expect(worktree.record("01-0").reason).toContain("dist/app.js had been moved");
  expect(worktree.read(`${worktree.runDir("01-0")}/ignored/dist/app.js`)).toBe("code\n");
  expect(flagKinds(checkout.record("01-0"))).toEqual(["ignored_files"]);
});

test("a denial, a large file, a failed hook and a routing fallback are flagged", async () => {
  const turns = [passes({ deny: { Bash: "curl x" }, run: "head -c 11000000 /dev/zero >big.bin" })];
  const project = makeGated("worktree", { migrations: { "01.md": "Add it.\n" }, turns, routines: { bad: "exit 3" } });
  const config = project.read(".decree/config.yml").replace(/afterEach: .*/, "afterEach: bad");
  project.write(".decree/config.yml", config.replace(/ai_router: .*/, 'ai_router: "false"'));
  await project.exits(0, "process");
  expect(flagKinds(project.record("01-0"))).toEqual(["routing_fallback", "large_file", "denied", "hook_failed"]);
});

test("an analyst's pipeline with no tests and no git passes at the first attempt, with no flag", async () => {
  const project = makeGated("no git", {
    check: "",
    files: { "data/sales.csv": "a,1\n" },
    routines: {
      study: 'decree ai "Study the data"; decree send --routine report Write',
      report: 'decree ai --read-only "Sum it up" >report.md',
    },
    migrations: { "01.md": message({ routine: "study" }) },
    turns: [{ write: { "out/notes.md": "Up.\n" } }, { text: "Sales are up." }],
  });
  await project.exits(0, "process");
  expect([project.read("report.md").trim(), project.receipt("01.md").flags]).toEqual(["Sales are up.", []]);
});

describe.each(["worktree", "checkout", "no git"])("an agent, %s", (place) => {
  const body = "## Acceptance Criteria\n<!-- AC:BEGIN -->\n- [ ] #1 Fast\n- [ ] #2 Right\n<!-- AC:END -->";
  const FINISH = "backlog task edit 1 --check-ac 1 --check-ac 2";
  async function work(turn, { agent = {}, ...spec } = {}) {
    const board = boardFiles(
      { 1: { body }, 2: { assignee: "['@qa']" } },
      "statuses: [To Do, In Progress, Review, Done]\n",
    );
    const agents = { "agents/dev.md": message({ tool: "claude", ...agent }), "agents/qa.md": "Test.\n" };
    const project = withBacklogCli(makeGated(place, { files: { ...board, ...agents }, turns: [turn], ...spec }));
    const { code, output } = await project.run("agent", "dev", "--once");
    const record = project.record("-0");
    expect(code, output).toBe(record.outcome === "done" ? 0 : 1);
    return { project, record };
  }

  test.each([
    ["only sets Done", runs(`${FINISH} -s Done`), {}, "nothing but the status and ticks"],
    ["leaves the tests red", runs(`${FINISH} -s Done`, WORK), { check: "false" }, "the check failed"],
    ["leaves a criterion", runs("backlog task edit 1 --check-ac 1 -s Done", WORK), {}, 'not ticked: "Right"'],
    [
      "removes one",
      runs("backlog task edit 1 --remove-ac 2; backlog task edit 1 --check-ac 1 -s Done", WORK),
      {},
      "removed",
    ],
    ["finishes another task", runs(`${FINISH} -s Done; backlog task edit 2 -s Done`, WORK), {}, "set TASK-2"],
    ["goes too far", runs(`${FINISH} -s Done`, WORK), { agent: { done_status: "Review" } }, "past Review"],
    ["is blocked", { text: "No key.\nVERDICT: BLOCKED" }, { config: { max_retries: 3 } }, "is blocked: No key."],
  ])("fails if it %s", async (_, turn, spec, reason) => {
    const { project, record } = await work(turn, spec);
    expect([record.reason, record.attempts]).toEqual([expect.stringContaining(reason), 1]);
    expect([project.task(1).status, project.task(2).status]).not.toContain("Done");
    expect(project.must("cat backlog/tasks/task-1*")).toContain("Right");
  });

  test.each([
    ["works", runs(`${FINISH} -s Done`, WORK), {}, []],
    ["only reviews", runs(`${FINISH} --append-notes 'It holds.' -s Done`), {}, []],
    ["finishes a subtask that it made", runs(`backlog task create Part -p 1 -s Done; ${FINISH} -s Done`), {}, []],
    ["rewrites the criteria and hands on", runs("backlog task edit 1 --remove-ac 2 --ac Exact -a @qa"), {}, []],
    ["hands on to a misspelt name", runs("backlog task edit 1 -a @qaa"), {}, ["unknown_assignee"]],
    [
      "may finish another task",
      runs(`${FINISH} -s Done; backlog task edit 2 -s Done`),
      { agent: { may_change: "[backlog]" } },
      [],
    ],
  ])("passes if it %s", async (_, turn, spec, flags) => {
    const { record } = await work(turn, spec);
    expect([record.reason, flagKinds(record)]).toEqual([undefined, flags]);
  });

  test.if(place !== "worktree")("passes if a person finishes another task meanwhile", async () => {
    const person = `sed -i 's/^status: .*/status: Done/' "${taskPath(2)}"`;
    const { project, record } = await work(passes({ ...WORK, run: `${person}; ${inStream(`${FINISH} -s Done`)}` }));
    expect([record.outcome, flagKinds(record), project.task(2).status]).toEqual(["done", ["decree_files"], "Done"]);
  });
});
