import { describe, expect, test } from "bun:test";
import { cloneOf, fails, forRoutine, HOLD, makeRepo, passes } from "../support/repo.ts";
import { makeWorktreeRepo, personCommits, shell } from "../support/worktrees.ts";

const develop = (text) => forRoutine("develop", text);
const look = (project) => [project.must("git rev-parse HEAD; git status --porcelain"), project.runs(), project.dead()];

async function afterNight(lines, spec = {}) {
  const migrations = Object.fromEntries(lines.map((line, at) => [`0${at + 1}-step.md`, shell(line)]));
  const project = makeWorktreeRepo({ migrations, ...spec });
  await project.exits(0, "process");
  return project;
}

describe("undo", () => {
  test("lands one commit that takes out one migration, and leaves decree's files, the board and the person's edits", async () => {
    const work = "echo new >a; rm old; chmod +x tool; echo x >backlog/tasks/t.md; echo x >.decree/prompts/x.md";
    const files = { old: "old\n", tool: "", mine: "", "backlog/config.yml": "", "backlog/tasks/.keep": "" };
    const project = await afterNight([work, "touch b"], { files, config: 'check: ls | paste -sd, - >>"$HOME/ran"' });
    project.must("echo edit >mine");
    const before = look(project);
    expect(await project.exits(0, "undo", "1", "--dry-run")).toContain("in 3 files: a, old, tool");
    expect(look(project)).toEqual(before);

    const { commit } = await project.json("undo", "1");
    expect([project.must("git rev-parse HEAD").trim(), project.subjects().length]).toEqual([commit, 3]);
    expect([project.landed(), project.dirty(), project.read("old")]).toEqual([
      ["a", "old", "tool"],
      [" M mine"],
      "old\n",
    ]);
    expect([project.ran().at(-1), project.exists(".decree/prompts/x.md")]).toEqual(["b,backlog,mine,old,tool", true]);
    expect([project.ledger().length, cloneOf(project).receipt("01-step.md").outcome]).toEqual([2, "undone"]);
    expect(await project.exits(0, "status")).toContain("Undone: 01-step.md");
    expect(await project.exits(1, "undo", "1")).toContain("already undone");
  });

  test("counts all of a large change, and so does a clone's report", async () => {
    const project = await afterNight(["mkdir many; cd many; seq 301 | xargs touch"]);
    expect(await cloneOf(project).exits(0, "report")).toContain("301 files");
    expect(await project.exits(0, "undo", "1")).toContain("in 301 files");
  });

  test("names the files of squashed work in a clone, which has no diff to show", async () => {
    const project = await afterNight(["touch a b"]);
    project.must("git commit -q --amend -m Squashed");
    expect(await project.exits(1, "undo", "1")).toContain("`decree log 01-step.md --diff`");
    expect(await cloneOf(project).exits(1, "undo", "1")).toContain("It changed a, b.");
  });

  test("is told to later prompts, and only retry runs the migration again", async () => {
    const project = await afterNight(["echo x >>a"], { turns: [passes({ write: { b: "" } })] });
    await project.exits(0, "undo", "01");
    project.write(".decree/migrations/02.md", develop("Next"));
    await project.exits(0, "process");
    expect([project.ai.calls()[0].prompt, project.exists("a")]).toEqual([expect.stringContaining("was undone"), false]);
    for (const command of ["retry", "process", "retry", "process"])
      await project.exits(0, command, ...(command === "retry" ? ["01"] : []));
    expect([project.read("a"), project.receipt("01-step.md").outcome]).toEqual(["x\nx\n", "done"]);
    // Both of its new commits go, in a clone too.
    const clone = cloneOf(project);
    expect((await clone.json("undo", "01")).reverted).toHaveLength(2);
    expect([clone.exists("a"), clone.exists("b")]).toEqual([false, true]);
  });

  test.each([
    ["a conflict", "echo two >a", "", /conflicts in a\n.*: 02-step\.md\. Undo/],
    ["a red check", "touch user", "check: test -e a -o ! -e user", /check failed.*\n.*: 03-step\.md, 02-step\.md\./],
  ])("changes nothing on %s, and names the later work", async (_, second, config, said) => {
    const project = await afterNight(["echo one >a", second, "touch c"], { config });
    const before = look(project);
    for (const flags of [["--dry-run"], []]) expect(await project.exits(1, "undo", "01", ...flags)).toMatch(said);
    expect(look(project)).toEqual(before);
    await project.exits(0, "status", "--json");
    for (const name of ["02", "01"]) await project.exits(0, "undo", name);
    expect(project.must("ls")).toBe("c\n");
  });

  test("never overwrites the person's edit, and is not done later by surprise", async () => {
    const project = await afterNight(["echo one >a"]);
    project.write("a", "mine");
    expect(await project.exits(4, "undo", "01")).toContain("your changes in a");
    project.must("git checkout -q a");
    await project.exits(0, "process");
    expect([project.read("a"), project.receipt("01-step.md").outcome]).toEqual(["one\n", "done"]);
  });

  test("is checked again if the branch moves meanwhile", async () => {
    const project = await afterNight(["touch a"], {
      config: `check: 'test -e a || { ${personCommits("b", "mine")}; }'`,
    });
    expect(await project.exits(0, "undo", "01")).toContain("checked again");
    expect([project.subjects(), project.must("ls")]).toEqual([["touch a", "mine", 'Revert "touch a"'], "b\n"]);
  });

  test("that is killed in its check has done nothing", async () => {
    const project = await afterNight(["touch a"], { config: `check: 'test -e a || { ${HOLD}; }'` });
    const [before, undo] = [look(project), project.start(["undo", "01"])];
    await project.held();
    expect(await project.exits(1, "undo", "01")).toContain("is unfinished");
    undo.kill("SIGKILL");
    await undo.done;
    expect(await project.exits(0, "process")).toContain("nothing was undone");
    expect(look(project)).toEqual(before);
  });

  test("is refused inside an AI call", async () => {
    const project = await afterNight(["touch a"], { turns: [passes({ run: "decree undo 01 2>said || true" })] });
    project.write(".decree/migrations/02.md", develop("Next"));
    await project.exits(0, "process");
    expect([project.read("said"), project.exists("a")]).toEqual([expect.stringContaining("inside an AI call"), true]);
  });

  test("says why it cannot undo work that has no commit of its own", async () => {
    const migrations = { "1.md": forRoutine("note", "a"), "2.md": forRoutine("note", "b") };
    const configure = (text) => text.replace(/^ *workspace:.*\n/gm, "");
    for (const git of [true, false]) {
      const project = makeRepo({ git, migrations, configure });
      expect(await project.exits(1, "undo", "1")).toContain("it is pending");
      await project.exits(0, "skip", "2");
      await project.exits(0, "process");
      if (git) project.commit("the night, and more");
      expect(await project.exits(1, "undo", "1")).toMatch(git ? /commit.*\n.*decree log 1.md --diff/ : /\n +Take/);
      expect(await project.exits(1, "undo", "2")).toContain("it was skipped");
    }
    const project = await afterNight(["touch a", "touch b"]);
    project.must("git log -2 --reverse --format=%B >~/both; git reset -q --soft HEAD~2; git commit -qF ~/both");
    expect(await project.exits(1, "undo", "02")).toContain("squashed");
  });

  const AMEND = "echo mine >>list; echo mine >mine; git add -A; git commit -q --amend --no-edit";
  const list = { files: { list: "1\n2\n3\n4\n5\n" } };

  test.each([
    ["amended into its commit", [], AMEND],
    [
      "of another migration that was squashed into its commit",
      ["echo mine >>list; echo mine >mine"],
      "git reset -q --soft HEAD~1; git commit -q --amend --no-edit",
    ],
  ])("keeps work %s, and a clone refuses", async (_, more, rewrite) => {
    const project = await afterNight(["touch a; sed -i 1d list", ...more], list);
    project.must(rewrite);
    const clone = cloneOf(project);
    const before = look(clone);
    expect(await clone.exits(1, "undo", "01")).toMatch(/has been rewritten.*\n.*where it ran/);
    expect(look(clone)).toEqual(before);
    expect(await project.exits(0, "undo", "01")).toContain("Only what 01-step.md landed is reverted");
    expect([project.must("ls"), project.read("list")]).toEqual(["list\nmine\n", "1\n2\n3\n4\n5\nmine\n"]);
  });

  test("changes nothing if what was amended is in the way", async () => {
    const project = await afterNight(["echo one >mine"], list);
    project.must(AMEND);
    const before = look(project);
    expect(await project.exits(1, "undo", "01")).toMatch(/conflicts in mine\n.*what was rewritten in/);
    expect(look(project)).toEqual(before);
  });

  test("reverts a commit that was only rebased, in a clone too", async () => {
    const project = await afterNight(["touch a"]);
    project.must("git checkout -qb other HEAD~1; touch b; git add b; git commit -qm b; git rebase -q other @{-1}");
    for (const each of [cloneOf(project), project]) {
      expect(await each.exits(0, "undo", "01")).not.toContain("rewritten");
      expect(each.must("ls")).toBe("b\n");
    }
  });

  test("knows a chain's commit in a clone, for a project in a subfolder that changes files above it", async () => {
    const project = await afterNight(["true"]);
    project.must("git read-tree --prefix=sub/ -u HEAD~1");
    project.write("sub/.decree/routines/last.sh", "touch ../above");
    project.write("sub/.decree/migrations/01-step.md", shell("touch b; decree send --routine last Go"));
    project.commit("second project");
    expect((await project.start(["process"], { cwd: "sub" }).done).code).toBe(0);
    const clone = cloneOf(project);
    expect((await clone.start(["undo", "01"], { cwd: "sub" }).done).output).toContain("in 2 files");
    expect([clone.exists("above"), clone.exists("sub/b")]).toEqual([false, false]);
  });

  test("tells two projects' migrations of one name apart", async () => {
    const project = await afterNight(["touch a"]);
    project.must("git read-tree --prefix=sub/ -u HEAD~1");
    project.write("sub/.decree/migrations/01-step.md", shell("touch b"));
    project.commit("second project");
    expect((await project.start(["process"], { cwd: "sub" }).done).code).toBe(0);
    await project.exits(0, "undo", "01");
    expect([project.exists("a"), project.exists("sub/b")]).toEqual([false, true]);
  });
});

describe("retry -m", () => {
  const first = passes({ write: { app: "first try\n" }, text: "I used tabs.\nVERDICT: PASS" });
  const turns = [first, passes({ run: "echo more >>app" })];

  test("gives the next run, and only that, the note, the summary and the diff, in a clone too", async () => {
    const night = makeWorktreeRepo({ migrations: { "1.md": develop("Work") }, turns });
    await night.exits(0, "process");
    const project = cloneOf(night, turns.slice(1));
    await project.exits(0, "retry", "1", "-m", "- Use $(spaces) {context}");
    await project.exits(0, "retry", "1", "-m", "And hurry");
    await project.exits(0, "process");
    expect(project.ai.calls()[0].prompt).toMatch(
      /- Use \$\(spaces\) \{context\}.*And hurry.*# The earlier run.*I used tabs.*\+first try/s,
    );
    expect(project.read(".decree/migrations/1.md")).toBe(develop("Work"));
    await project.exits(0, "retry", "1");
    await project.exits(0, "process");
    expect(project.ai.calls().at(-1).prompt).not.toContain("hurry");
  });

  test("works after an undo, in the checkout, and for work that died", async () => {
    const undone = makeWorktreeRepo({ migrations: { "1.md": develop("Work") }, turns });
    await undone.exits(0, "process");
    await undone.exits(0, "undo", "1");
    const configure = (text) => text.replace(/^ *workspace:.*\n/gm, "");
    const inCheckout = makeRepo({ migrations: { "1.md": develop("Work") }, turns, configure });
    await inCheckout.exits(0, "process");
    const failing = fails({ write: { app: "first try\n" } });
    const dead = makeWorktreeRepo({
      migrations: { "1.md": develop("Work") },
      turns: [failing, failing, failing, turns[1]],
    });
    await dead.exits(1, "process");
    for (const project of [undone, inCheckout, dead]) {
      await project.exits(0, "retry", "1", "-m", "Use spaces");
      await project.exits(0, "process");
      const prompt = project.ai.calls().findLast((call) => call.prompt.includes("# The earlier run"))?.prompt;
      expect(prompt).toMatch(/Use spaces.*# The earlier run.*\+first try/s);
    }
  });

  test("reaches a dead message's routine, and needs a name and a note", async () => {
    const routines = { picky: 'grep -q please "$message_file"' };
    const project = makeRepo({ routines, inbox: { "ask.md": forRoutine("picky", "Do it") } });
    await project.exits(1, "process");
    for (const args of [
      ["-m", "please"],
      ["ask", "-m", " "],
    ])
      await project.exits(2, "retry", ...args);
    await project.exits(0, "retry", "ask", "-m", "please");
    await project.exits(0, "process");
  });
});
