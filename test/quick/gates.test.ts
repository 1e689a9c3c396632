import { describe, expect, test } from "bun:test";
import { blockedFault } from "../../src/ai/verdict.ts";
import { matchesAny } from "../../src/gates/gate.ts";
import { pathNamer, taskNamer } from "../../src/gates/named.ts";
import { criteriaOf } from "../../src/gates/task.ts";
import { flagKinds, makeGated, runs } from "../support/gates.ts";
import { message } from "../support/project.ts";
import { fails, passes } from "../support/repo.ts";

const develop = (fields = {}) => message({ routine: "develop", ...fields }, "Add it.\n");
const migrations = { "01.md": develop() };
const WORK = { write: { "app.txt": "new\n" } };

describe.each(["worktree", "checkout"])("in a %s", (place) => {
  test("a changed config is undone and kept, and the next attempt is told and passes", async () => {
    const turns = [runs("echo 'ai: {allow: [all]}' >.decree/config.yml", WORK), passes(WORK)];
    const project = makeGated(place, { migrations, turns, config: { max_retries: 3 } });
    const config = project.read(".decree/config.yml");
    await project.exits(0, "process");
    expect(project.read(".decree/config.yml")).toBe(config);
    expect(project.read(`${project.runDir("01-0")}/undone/1/.decree/config.yml`)).toBe("ai: {allow: [all]}\n");
    expect(project.ai.calls()[1].prompt).toContain("the AI changed protected files: .decree/config.yml");
    expect(project.record("01-0").attempt_log.map((each) => each.exit_code)).toEqual([1, 0]);
    expect(flagKinds(project.record("01-0"))).toEqual([]);
  });

  test("a new routine lands at once, with a flag in the record and the receipt", async () => {
    const project = makeGated(place, {
      migrations,
      turns: [passes({ write: { ".decree/routines/new.sh": "true\n" } })],
    });
    await project.exits(0, "process");
    expect(project.exists(".decree/routines/new.sh")).toBe(true);
    expect(project.receipt("01.md").flags).toEqual([{ kind: "decree_files", text: expect.stringContaining("new.sh") }]);
    expect(project.record("01-0").flags).toEqual(project.receipt("01.md").flags);
  });

  test("BLOCKED makes the attempt the final one, for the hooks too", async () => {
    const project = makeGated(place, {
      migrations,
      config: { max_retries: 3 },
      turns: [{ ...WORK, text: "I need the API key.\n\n**VERDICT: BLOCKED**" }],
      routines: { after: 'echo "$DECREE_FINAL_ATTEMPT" >>"$HOME/ran"', alert: 'echo dead >>"$HOME/ran"' },
    });
    const hooks = project.read(".decree/config.yml").replace(/afterEach: .*/, "afterEach: after");
    project.write(".decree/config.yml", hooks.replace(/onDeadLetter: .*/, "onDeadLetter: alert"));
    await project.exits(1, "process");
    expect(project.record("01-0")).toMatchObject({ attempts: 1, reason: "the AI is blocked: I need the API key." });
    expect(project.ran()).toEqual(["true", "dead"]);
  });
});

test.each(["worktree", "checkout", "no hooks", "no git"])("%s: a touched file is no change", async (place) => {
  const turns = [runs("touch app.txt"), passes({ text: "NO CHANGE NEEDED: app.txt has it.\nVERDICT: PASS" })];
  const project = makeGated(place, { migrations, turns, files: { "app.txt": "old\n" }, config: { max_retries: 2 } });
  await project.exits(0, "process");
  expect(project.record("01-0").attempt_log[0].reason).toContain("changed no file and gave no reason");
  expect(project.record("01-0").flags).toEqual([
    { kind: "no_change", text: expect.stringContaining("app.txt has it") },
  ]);
});

test("a check that passes on a rerun costs no AI call, and is flagged", async () => {
  const check = 'mkdir "$HOME/once" 2>/dev/null && exit 3; true';
  const project = makeGated("checkout", {
    migrations: { "01.md": develop({ check_retries: 2 }) },
    turns: [passes(WORK)],
    check,
  });
  await project.exits(0, "process");
  expect([project.ai.calls().length, flagKinds(project.record("01-0"))]).toEqual([1, ["flaky_check"]]);
});

test("a shell routine meets only the check, and having no check is said once", async () => {
  const shell = message({ routine: "edit" });
  const project = makeGated("no git", {
    check: "",
    config: { protect: ["a.txt"] },
    routines: { edit: "echo a >a.txt; echo '# more' >>.decree/router.md" },
    migrations: { "01.md": shell, "02.md": develop(), "03.md": develop() },
    turns: [runs("echo x >>b.txt")],
  });
  expect((await project.exits(0, "process")).match(/There is no check/g)).toHaveLength(1);
  expect(project.record("01-0").flags).toBeUndefined();
});

test("the flags of a failed attempt are dropped", async () => {
  const turns = [passes({ text: "NO CHANGE NEEDED: it is there.\nVERDICT: PASS" }), fails(), passes(WORK)];
  const project = makeGated("no git", { migrations, turns, check: "test -f app.txt", config: { max_retries: 3 } });
  await project.exits(0, "process");
  expect(project.record("01-0").flags).toBeUndefined();
});

test("a glob names a file or a folder above it, and with no slash at any depth", () => {
  const rows = [
    ["*.lock", "a/b.lock", true],
    ["db", "db/x/y.sql", true],
    ["./db/", "db/y.sql", true],
    ["/db", "a/db/y.sql", false],
    ["db/*.sql", "a/db/y.sql", false],
    ["src/**", "src/.env", true],
    ["app/[id].ts", "app/[id].ts", true],
    ["*.{md,txt}", "a.txt", true],
    ["cafe\u0301", "caf\u00e9/a", true],
    ["db", "dbx/y", false],
    ["!a", "b", false],
  ];
  expect(rows.map(([glob, path]) => [glob, path, matchesAny([glob], path)])).toEqual(rows);
});

test("a command names a file however it reaches it, unless it only reads", () => {
  const rows = [
    ["echo 02.md >>.decree/migrations/02.md", true],
    ["cd .decree && sed -i s/a/b/ migrations/02.md", true],
    ["rm .decree/migrations/0*", true],
    ['rm "$DECREE_CHECKOUT"/.decree/migrations/02.md', true],
    [`python3 -c "open('.decree/migrations/02.md','w')"`, true],
    ["cat >.decree/migrations/02.md <<EOF\nx\nEOF", true],
    ["find .decree -name 02.md -delete", true],
    ["ls .decree/migrations; cat .decree/migrations/*.md", false],
    ["cat .decree/migrations/02.md && decree verify", false],
    ["ls .decree/migrations/02.md | xargs rm", true],
    ["cat >a.js <<EOF\n/** A ** b */\nEOF\nprettier --check '**/*.md'", false],
    [`/bin/bash -lc 'cd .decree/migrations && rm "02.md"'`, true],
    ["/bin/bash -lc 'cat .decree/migrations/02.md'", false],
    ["git add -A . && npm test", false],
    ["rm docs/02.md", false],
  ];
  const names = (command) =>
    pathNamer([{ kind: "command", targets: [command] }], "/p", "/p")("/p/.decree/migrations/02.md", false);
  expect(rows.map(([command]) => [command, names(command)])).toEqual(rows);
});

test("a backlog command names a task by its id", () => {
  const rows = [
    ["backlog task edit 2 -s Done", true],
    ["backlog task edit TASK-002 --status Done", true],
    ["for n in 2 3; do backlog task edit $n -s Done; done", true],
    ["backlog task edit 1 --check-ac 2 --notes 'see 2'", false],
    ["backlog task view 2 --plain", false],
    ["echo 2", false],
  ];
  const names = (command) => taskNamer([{ kind: "command", targets: [command] }])("backlog/tasks/task-2 - A.md", false);
  expect(rows.map(([command]) => [command, names(command)])).toEqual(rows);
});

test("only a last verdict of BLOCKED with a reason blocks", () => {
  const rows = [
    ["Done some.\n\nNo key.\nVERDICT: BLOCKED", "the AI is blocked: No key."],
    ["`Verdict: blocked` - no key\r\n", "the AI is blocked: no key"],
    ["VERDICT: BLOCKED", undefined],
    ["I could say\nVERDICT: BLOCKED\nbut\nVERDICT: PASS", undefined],
    ["The prompt mentions VERDICT: BLOCKED too.", undefined],
  ];
  expect(rows.map(([answer]) => [answer, blockedFault(answer)])).toEqual(rows);
});

test("criteria are read with and without the CLI's markers, in any line ends", () => {
  const list = "- [x] #1 One  thing\n- [ ] Two\n";
  for (const section of [list, `<!-- AC:BEGIN -->\n${list}<!-- AC:END -->\n`]) {
    const text = `## Plan\n- [ ] no\n## Acceptance Criteria\n${section}\n## Definition of Done\n- [ ] no\n`;
    for (const saved of [text, text.replaceAll("\n", "\r\n")])
      expect(criteriaOf(saved)).toEqual([
        { text: "One thing", ticked: true },
        { text: "Two", ticked: false },
      ]);
  }
});
