import { describe, expect, test } from "bun:test";
import { filesIn, makeHookProject } from "../support/git-hooks.ts";
import { message, waitFor } from "../support/project.ts";

const one = { "01-a.md": message({ routine: "work" }) };

describe("the shipped hooks under process", () => {
  test("a migration added while another fails its last attempt stays", async () => {
    const work = "echo x > half.txt; echo later > .decree/migrations/02-b.md; exit 1";
    const project = makeHookProject({ migrations: one, routines: { work }, config: "max_retries: 1\n" });
    expect((await project.run("process")).code).toBe(1);
    expect(project.list(".decree/migrations")).toEqual(["01-a.md", "02-b.md"]);
    expect(project.tree()).toEqual({});
    expect(project.stashes()).toEqual([`decree-exhausted: ${project.runs()[0]}`]);
  });

  test("an untracked file is not staged, and a success is quiet", async () => {
    const project = makeHookProject({ migrations: one, routines: { work: "echo x > made.txt" } });
    project.write("mine.txt", "mine\n");
    expect((await project.run("process")).code).toBe(0);
    expect(project.must("git diff --cached --name-only")).toBe("");
    expect(project.read(`${project.runDir("01-a-0")}/routine.log`)).not.toContain("hook");
    expect(filesIn(project.read(`${project.runDir("01-a-0")}/changes.diff`))).toEqual(["made.txt"]);
  });

  test("a new project in a repository with no commit runs its first migration", async () => {
    const project = makeHookProject({ setUp: "rm -r .decree; git init -q" });
    await project.run("init");
    project.write(".decree/routines/work.sh", "echo x > made.txt\n");
    project.write(".decree/migrations/01-a.md", one["01-a.md"]);
    expect((await project.run("process")).code).toBe(0);
    expect(project.ledger()).toEqual(["01-a.md"]);
    expect(filesIn(project.read(`${project.runDir("01-a-0")}/changes.diff`))).toEqual(["made.txt"]);
  });

  test("from a clean tree, the third attempt runs on the clean tree", async () => {
    const work = 'echo "$DECREE_ATTEMPT" >> tries.txt; [ "$DECREE_ATTEMPT" = 3 ]';
    const project = makeHookProject({ migrations: one, routines: { work } });
    expect((await project.run("process")).code).toBe(0);
    expect(project.tree()).toEqual({ "tries.txt": "3\n" });
    expect(project.stashes()).toEqual([`decree-failed: ${project.runs()[0]} attempt 2`]);
  });

  test("work that fails only its check is taken out too", async () => {
    const config = 'max_retries: 1\ncheck: "false"\n';
    const project = makeHookProject({ migrations: one, routines: { work: "echo x > made.txt" }, config });
    expect((await project.run("process")).code).toBe(1);
    expect(project.tree()).toEqual({});
  });

  test("they work when saved with CRLF and a BOM", async () => {
    const project = makeHookProject({ migrations: one, routines: { work: "echo x > made.txt; exit 1" } });
    for (const name of ["git-baseline.sh", "git-stash-changes.sh"].map((each) => `.decree/routines/${each}`)) {
      project.write(name, `\ufeff${project.read(name).replaceAll("\n", "\r\n")}`);
    }
    await project.run("process");
    expect([project.tree(), project.stashes().length]).toEqual([{}, 2]);
  });

  test.each([1, 2])(
    "what a person changes in the delay after attempt %d is not stashed with the failure",
    async (n) => {
      const project = makeHookProject({
        config: "retry_delay_s: 1\n",
        migrations: one,
        routines: { work: "echo x >> half.txt; echo x >> tried.txt; exit 1" },
        files: { "edited.txt": "old\n", "deleted.txt": "old\n", "tried.txt": "old\n" },
      });
      const running = project.start(["process", "--json"]);
      await waitFor(() => running.seen.stdout.split('"wait_started"').length > n);
      running.kill("SIGSTOP");
      project.must("echo new > edited.txt; rm deleted.txt; mkdir my; echo new > 'my/é file'");
      running.kill("SIGCONT");
      expect((await running.done).code).toBe(1);
      expect(project.tree()).toEqual({ "edited.txt": "new\n", "my/é file": "new\n", "tried.txt": "old\n" });
      const runDir = project.runDir("01-a-0");
      expect(filesIn(project.read(`${runDir}/changes.diff`))).toEqual(["half.txt", "tried.txt"]);
      expect(project.must("git stash show --name-only stash@{1}")).toBe("half.txt\ntried.txt\n");
    },
  );

  test.each(["SIGINT", "SIGKILL"])("what a person writes after a %s survives the run's failure", async (signal) => {
    const work = "if [ ! -e theirs.txt ]; then echo x > early.txt; sleep 100; fi; echo x > late.txt; exit 1";
    const project = makeHookProject({ migrations: one, routines: { work } });
    const first = project.start(["process"]);
    await waitFor(() => project.exists("early.txt"));
    first.kill(signal);
    await first.done;
    project.write("theirs.txt", "theirs\n");
    expect((await project.run("process")).code).toBe(1);
    // After a kill, nothing tells the attempt's changes from the person's.
    const uncertain = signal === "SIGKILL" && { "early.txt": "x\n" };
    expect(project.tree()).toEqual({ ...uncertain, "theirs.txt": "theirs\n" });
    expect(JSON.stringify(project.record("01-a-0").flags ?? []).includes("early.txt")).toBe(signal === "SIGKILL");
  });
});

describe("hooks that stage, stash and restore everything, as the Rust decree's do", () => {
  const save = (name) =>
    `git add -A; saved=$(git stash create "${name}"); [ -z "$saved" ] || git stash store -m "${name}" "$saved"`;
  const restore = (name) => `git stash push -qu -m "${name}"; git reset -q --hard; git clean -qfd
    git stash apply -q "$(git stash list | grep -F "decree-baseline: $message_id" | head -n 1 | cut -d: -f1)"`;
  const oldHooks = {
    "git-baseline": `if [ "$DECREE_ATTEMPT" = 1 ]; then ${save("decree-baseline: $message_id")}
      elif [ "$DECREE_ATTEMPT" = "$DECREE_MAX_RETRIES" ]; then ${restore("decree-failed: $message_id")}; fi`,
    "git-stash-changes": `${save("decree: $message_id attempt $DECREE_ATTEMPT")}
      if [ "$DECREE_ROUTINE_EXIT_CODE" != 0 ] && [ "$DECREE_ATTEMPT" = "$DECREE_MAX_RETRIES" ]; then
        ${restore("decree-exhausted: $message_id")}; fi`,
  };
  const routines = {
    ok: 'echo "$DECREE_MIGRATION $seq" >> ../ran',
    third:
      'echo x > "try$DECREE_ATTEMPT"; [ "$DECREE_ATTEMPT" = 3 ]; echo third >> ../ran; decree send --routine ok Go.',
    stuck: "echo x > stuck.txt; [ -e ../repaired ]; echo stuck >> ../ran",
  };
  const migrations = Object.fromEntries(
    ["ok", "third", "stuck", "ok"].map((routine, n) => [`0${n + 1}.md`, message({ routine }, `Step ${n}.\n`)]),
  );
  const withOldHooks = (spec, commit) => {
    const project = makeHookProject({ ...spec, files: { "mine.txt": "mine\n" }, setUp: "git init -q" });
    for (const [name, body] of Object.entries(oldHooks))
      project.write(`.decree/routines/${name}.sh`, `set -e\n${body}\n`);
    project.must(`${commit}; echo uncommitted >> mine.txt`);
    return project;
  };

  test.each([
    ["committed", "git add -A; git commit -qm start"],
    ["never committed", "git commit -q --allow-empty -m start"],
  ])("with .decree/ %s, each migration runs once and the records hold", async (_, commit) => {
    const project = withOldHooks({ routines, migrations }, commit);
    const first = await project.run("process");
    expect(first.output).not.toContain("hook failed");
    expect([first.code, project.ledger(), project.dead().length]).toEqual([1, ["01.md", "02.md"], 1]);
    expect(project.tree()).toEqual({ "mine.txt": "mine\nuncommitted\n", try3: "x\n" });

    project.write("../repaired", "");
    const second = await project.run("process");
    expect([second.code, second.stderr, project.dead()]).toEqual([0, "", []]);
    expect(project.lines("../ran")).toEqual(["01.md 0", "third", "02.md 1", "stuck", "04.md 0"]);
    expect(project.ledger()).toEqual(Object.keys(migrations));
    expect(project.list(".decree/receipts")).toHaveLength(4);
    expect(project.must("git ls-files .decree/runs .decree/inbox")).toBe("");
  });

  test("a migration skipped during a run stays skipped when the ledger is rolled back", async () => {
    const third = '[ "$DECREE_ATTEMPT" != 1 ] || decree skip 03.md; [ "$DECREE_ATTEMPT" = 3 ]';
    const project = withOldHooks({ routines: { ...routines, third }, migrations }, "git add -A; git commit -qm start");
    expect((await project.run("process")).code).toBe(0);
    expect(project.ledger().sort()).toEqual(Object.keys(migrations));
  });
});
