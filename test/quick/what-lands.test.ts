// What lands from a worktree is what was checked, once, and nothing that must stay out.
import { describe, expect, test } from "bun:test";
import { message } from "../support/project.ts";
import { cloneOf, forRoutine, NOTE, passes } from "../support/repo.ts";
import { makeWorktreeRepo, personCommits, shell } from "../support/worktrees.ts";

/** A migration whose first step has the check and writes `first`. Its later steps are scripts with no check. */
function makeChain(check, ...steps) {
  const names = steps.map((_, at) => `step${at}`);
  const sendNext = (at) => (names[at] ? `decree send --routine ${names[at]} go` : "");
  return makeWorktreeRepo({
    files: { price: "100\n", app: "old\n" },
    routines: Object.fromEntries(names.map((name, at) => [name, `${steps[at]}\n${sendNext(at + 1)}`])),
    migrations: {
      "1.md": `---\nroutine: sh\ncheck: 'echo >>"$HOME/checks"; ${check}'\n---\necho 1 >first; ${sendNext(0)}\n`,
    },
  });
}
const checksOf = (project) => project.read(project.inHome("checks")).length;
const DOUBLE = "echo $(($(cat price) * 2)) >price";

describe("a chain whose later steps have no check", () => {
  test("does not land if one of them breaks the earlier check", async () => {
    const project = makeChain("test ! -e bad", "touch bad", "true");
    await project.exits(1, "process");
    expect([project.subjects(), project.record("-2").reason]).toEqual([[], expect.stringContaining("check failed")]);
    const { runs } = await project.json("report");
    expect(runs.map(({ outcome }) => outcome)).toEqual(["pending", "pending", "dead"]);
  });

  test("may pass through a state that fails it", async () => {
    const project = makeChain("test ! -e bad", "touch bad", "mv bad good");
    await project.exits(0, "process");
    expect([project.landed(), checksOf(project)]).toEqual([["first", "good"], 2]);
    expect((await project.json("report")).runs.map(({ outcome }) => outcome)).toEqual(["done", "done", "done"]);
  });

  test("runs the check with the fields, the timeout and the reruns of the step that had it", async () => {
    const check = 'test -f "$target" && { test ! -e later || { sleep 0.6; ! mkdir "$HOME/flaked"; }; }';
    const fields = { routine: "sh", target: "first", check_retries: 1, check: `'${check}'` };
    const line = "touch first; decree send --routine sh --set timeout_s=0.5 'touch later'";
    const project = makeWorktreeRepo({ config: "max_attempts: 1", migrations: { "1.md": message(fields, line) } });
    await project.exits(0, "process");
    expect(project.landed()).toEqual(["first", "later"]);
  });

  test("is checked if its last step is dropped during a review, whose prompt claims no check", async () => {
    const line = "touch first; decree send --routine asks --set review=true go; decree send --routine sh 'rm bad'";
    const drop = 'rm $(grep -l "rm bad" "$DECREE_CHECKOUT"/.decree/inbox/*.md)';
    const project = makeWorktreeRepo({
      config: "max_attempts: 1",
      routines: { asks: "decree ai work" },
      migrations: { "1.md": message({ routine: "sh", check: "test ! -e bad" }, line) },
      turns: [passes({ write: { bad: "x" } }), passes({ run: drop })],
    });
    await project.exits(1, "process");
    expect([project.subjects(), project.record("-1").reason]).toEqual([[], expect.stringContaining("check failed")]);
    expect(project.ai.calls()[1].prompt).not.toContain("passes with the change");
  });

  test("is not checked again if nothing has changed", async () => {
    const project = makeChain("true", "true");
    await project.exits(0, "process");
    expect([project.landed(), checksOf(project)]).toEqual([["first"], 1]);
  });

  test.each(["true", 'echo "${DECREE_PREVIOUS_FAILURE:-}"'])(
    "does not land on a tip where it fails: %s",
    async (step) => {
      const project = makeChain("test ! -e theirs", `${step}; ${personCommits("theirs", "mine")}`);
      await project.exits(1, "process");
      expect([project.subjects(), project.exists("first")]).toEqual([["mine"], false]);
    },
  );
});

describe("a script that its landing sends back", () => {
  const line = `${DOUBLE}; echo work >>app; ${personCommits("app", "mine")}`;

  test("starts from the new tip, and so makes its change once", async () => {
    const project = makeWorktreeRepo({ files: { price: "100\n", app: "old\n" }, migrations: { "1.md": shell(line) } });
    await project.exits(0, "process");
    expect([project.read("price"), project.read("app"), project.record("").attempts]).toEqual([
      "200\n",
      "mine\nwork\n",
      1,
    ]);
  });

  test.each([
    ["echo made >>stamp", ["app", "stamp"], 2],
    ["true", ["app"], 1],
  ])("gets its beforeEach hook again only for the files that it wrote: %s", async (writes, landed, starts) => {
    const project = makeWorktreeRepo({
      files: { price: "100\n", app: "old\n" },
      routines: { before: `${NOTE}; ${writes}` },
      migrations: { "1.md": shell(`echo work >>app; ${personCommits("app", "mine")}`) },
    });
    project.write(".decree/config.yml", project.read(".decree/config.yml").replace('"git-baseline"', "before"));
    await project.exits(0, "process");
    expect([project.landed(), project.ran().length]).toEqual([landed, starts]);
  });

  test("keeps the work of its chain's earlier steps", async () => {
    const project = makeChain("true", DOUBLE, line);
    await project.exits(0, "process");
    expect([project.read("price"), project.read("app"), project.landed()]).toEqual([
      "400\n",
      "mine\nwork\n",
      ["app", "first", "price"],
    ]);
  });

  test("lands nothing if the conflict is in an earlier step's work, and its advice leads out", async () => {
    const project = makeChain("true", `echo new >app; ${personCommits("first", "mine")}`);
    await project.exits(1, "process");
    expect([project.subjects(), project.record("-1").reason]).toEqual([
      ["mine"],
      expect.stringContaining("conflict in first"),
    ]);
    for (const [step, code] of [
      ["-1", 1],
      ["-2", 0],
    ]) {
      await project.exits(0, "skip", /`decree skip (\S+)`/.exec(project.record(step).reason)[1]);
      await project.exits(code, "process");
    }
    await project.exits(0, "retry", "1.md");
    await project.exits(0, "process");
    expect([project.read("first"), project.read("app")]).toEqual(["1\n", "new\n"]);
  });
});

test("the check does not see an empty folder, which no commit can hold", async () => {
  const project = makeWorktreeRepo({
    config: "check: test -d data",
    migrations: { "1.md": shell("mkdir -p data; touch app") },
  });
  await project.exits(1, "process");
  expect(project.subjects()).toEqual([]);
});

test("changes that git was told to overlook land all the same", async () => {
  const hide = "git update-index --assume-unchanged b gone; git update-index --skip-worktree c";
  const project = makeWorktreeRepo({
    files: { a: "", b: "", c: "", gone: "" },
    migrations: { "1.md": shell(`${hide}; echo new | tee a b c; rm gone`) },
  });
  project.must("git config core.ignoreStat true");
  await project.exits(0, "process");
  expect(project.landed()).toEqual(["a", "b", "c", "gone"]);
});

test("a file that .worktreeinclude copied in is not committed, even after `git add --force`", async () => {
  const project = makeWorktreeRepo({
    files: { ".gitignore": ".env\n", ".worktreeinclude": ".env\n" },
    migrations: { "1.md": shell("git add --force .env; touch app") },
  });
  project.write(".env", "KEY=1\n");
  await project.exits(0, "process");
  expect(project.landed()).toEqual(["app"]);
});

test("a script that writes only ignored files is flagged, and one that writes nothing is not", async () => {
  const project = makeWorktreeRepo({
    files: { ".gitignore": "out/\n" },
    routines: { rests: "true" },
    migrations: { "1.md": shell("mkdir out; touch out/a.png; sleep 0.02"), "2.md": forRoutine("rests", "Rest") },
  });
  await project.exits(0, "process");
  expect((await project.flags()).split("\n")).toEqual([expect.stringMatching(/out\/a.png.*`workspace: checkout`/)]);
});

test("a submodule may move to a commit of its remote's, but not to one made in the worktree", async () => {
  const project = makeWorktreeRepo({
    config: "max_attempts: 1",
    migrations: {
      "1.md": shell("git -C lib checkout -q HEAD~"),
      "2.md": shell("git -C lib commit -q --allow-empty -m three"),
    },
  });
  project.must(`git init -q ../lib; for n in one two; do git -C ../lib commit -q --allow-empty -m $n; done
    git -c protocol.file.allow=always submodule add -q "$PWD/../lib" lib; git commit -qm lib`);
  await project.exits(1, "process");
  expect([project.ledger(), project.landed(), project.record("-2-0").reason]).toEqual([
    ["1.md"],
    ["lib"],
    expect.stringContaining("its remote lacks"),
  ]);
});

test("nothing is committed beyond a link that stands for .decree/", async () => {
  const project = makeWorktreeRepo({ migrations: { "1.md": shell("touch app") } });
  project.must("git rm -rq --cached .decree; git commit -qm moved; mv .decree ../decree; ln -s ../decree .decree");
  await project.exits(0, "process");
  expect([project.linesOf("git show --name-only --format="), project.ledger()]).toEqual([["app"], ["1.md"]]);
});

test.each(["process", "skip 1"])("work does not land once a pull has brought in another clone's `%s`", async (did) => {
  const pull = 'mkdir "$HOME/once" && git -C "$DECREE_CHECKOUT" pull -q "$(cat "$HOME/other")"';
  const line = `echo "$HOME" >"$(basename "$(dirname "$HOME")")"; [ ! -e "$HOME/other" ] || { ${pull}; }`;
  const project = makeWorktreeRepo({ migrations: { "1.md": shell(line), "2.md": shell("touch next") } });
  project.commit("the migrations");
  const other = cloneOf(project);
  await other.run(...did.split(" "), ...(did === "process" ? ["1"] : []));
  other.must("git add -A; git commit -q --allow-empty -m theirs");
  project.write(project.inHome("other"), other.dir);
  expect(await project.exits(0, "process")).toMatch(/1\.md +done/);
  expect([project.subjects().slice(-2), project.receipt("1.md"), await project.flags()]).toEqual([
    ["theirs", "touch next"],
    other.receipt("1.md"),
    expect.stringContaining("landed nothing"),
  ]);
});

test.each(["sh", "bash"])("a %s hook that calls a missing program stops decree, and costs no attempt", async (sh) => {
  const project = makeWorktreeRepo({ migrations: { "1.md": shell("touch app") } });
  project.must(`printf '#!/usr/bin/env ${sh}\\nno-such-linter\\n' >.git/hooks/pre-commit; chmod +x .git/hooks/*`);
  expect(await project.exits(4, "process")).toContain("calls no-such-linter, which is not installed");
  project.program("no-such-linter", "true");
  await project.exits(0, "process");
  expect([project.landed(), project.record("").attempts]).toEqual([["app"], 1]);
});

test("what a chain's step has built stays for a later step's last attempt, and for its retry", async () => {
  const project = makeWorktreeRepo({
    config: "max_attempts: 2",
    files: { ".gitignore": "dist/\n" },
    routines: { deploy: 'cat dist/app >>"$HOME/seen"; test -e "$HOME/up"' },
    migrations: { "1.md": shell("mkdir dist; echo built >dist/app; decree send --routine deploy go") },
  });
  await project.exits(1, "process");
  await project.exits(0, "send", "--routine", "sh", "--set", "workspace=worktree", "touch other");
  await project.exits(1, "process");
  project.write(project.inHome("up"), "");
  await project.exits(0, "retry", project.dead()[0]);
  await project.exits(0, "process");
  expect([project.lines(project.inHome("seen")), project.exists("other")]).toEqual([Array(3).fill("built"), true]);
});

test("the migration lands even if `git gc` runs meanwhile, with its text as it is by then", async () => {
  const inCheckout = (line) => shell(`sleep 0.1; cd "$DECREE_CHECKOUT"; ${line}`);
  const project = makeWorktreeRepo({
    migrations: { "1.md": inCheckout("git gc -q --prune=now"), "2.md": inCheckout("echo >>.decree/migrations/2.md") },
  });
  await project.exits(0, "process");
  expect([project.subjects().length, project.dirty()]).toEqual([2, []]);
});

test("the ledger and the receipt go through the repository's filters", async () => {
  const project = makeWorktreeRepo({
    files: { ".gitattributes": ".decree/receipts/* filter=rot\n" },
    migrations: { "1.md": shell("touch app") },
  });
  project.must("for way in clean smudge; do git config filter.rot.$way 'tr a-z n-za-m'; done");
  await project.exits(0, "process");
  expect([project.must("git show HEAD:.decree/receipts/1.md.json"), project.dirty()]).toEqual([
    expect.stringContaining('"bhgpbzr": "qbar"'),
    [],
  ]);
});

test("a file that beforeEach writes does not stand for the AI's change", async () => {
  const project = makeWorktreeRepo({
    routines: { before: "echo started >>hook.log" },
    migrations: { "1.md": forRoutine("develop", "Work") },
    turns: [passes({ write: {} }), passes({ write: { app: "new" } })],
  });
  project.write(".decree/config.yml", project.read(".decree/config.yml").replace('"git-baseline"', "before"));
  await project.exits(0, "process");
  expect([project.record("").attempt_log[0].reason, project.landed()]).toEqual([
    expect.stringContaining("changed no file"),
    ["app", "hook.log"],
  ]);
});
