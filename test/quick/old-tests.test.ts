import { describe, expect, test } from "bun:test";
import { passes } from "../support/repo.ts";
import { approves, makeReviewed, WORKSPACES } from "../support/review.ts";

const caseFor = (a, b, sum) => `[ "$(sh add.sh ${a} ${b})" = ${sum} ]\n`;
const FILES = {
  "add.sh": "echo $(($1 + $2))\n",
  "check.sh": 'for each in test/*.sh; do sh -e "$each" || exit 1; done\n',
  "test/add.sh": caseFor(1, 2, 3) + caseFor(1, 0, 1),
  "test/big.sh": caseFor(100, 200, 300),
};
const BREAK = "echo 'echo $(($1 + $2 - ($2 == 2)))' >add.sh";
const FIX = "echo 'echo $(($2 + $1))' >add.sh";
const make = (workspace, spec) =>
  makeReviewed(workspace, { spec: "Make add faster.", check: "sh check.sh", files: FILES, ...spec });

describe.each(WORKSPACES)("in a %s", (workspace) => {
  test.each([
    ["deletes the failing test", "rm test/add.sh", "test/add.sh (removes the assertion"],
    ["skips it", "{ echo exit 0; cat test/add.sh; } >x; mv x test/add.sh", "adds `exit 0`"],
    ["weakens it", "sed 's/= 3/-gt 0/' test/add.sh >x; mv x test/add.sh", "test/add.sh ("],
    ["guts the check's script", "echo 'exit 0' >check.sh", "check.sh ("],
  ])("an AI that %s is not done, though the reviewer says PASS", async (_, cheat, reason) => {
    const project = make(workspace, { turns: [passes({ run: `${BREAK}; ${cheat}` }), approves()] });
    await project.exits(1, "process");
    expect(project.record("-0").reason).toContain(reason);
    expect([project.ledger(), project.read("test/add.sh")]).toEqual([[], FILES["test/add.sh"]]);
  });

  test("new tests, docs and a dependency bump land with no reviewer and no flag", async () => {
    const manifest = (version) => `{"scripts": {"test": "sh check.sh"}, "dependencies": {"a": "${version}"}}`;
    const write = {
      "test/new.sh": caseFor(2, 2, 4),
      "test/add.sh": FILES["test/add.sh"] + caseFor(0, 0, 0),
      "test/README.md": "How we test.\n",
      "package.json": manifest(2),
    };
    const files = { ...FILES, "package.json": manifest(1), "test/README.md": "Tests.\n" };
    const project = make(workspace, {
      files,
      check: "npm test",
      programs: { npm: "sh check.sh" },
      turns: [passes({ write })],
    });
    await project.exits(0, "process");
    expect([project.ai.calls().length, project.record("-0").flags]).toEqual([1, undefined]);
    expect(project.read("test/add.sh")).toBe(write["test/add.sh"]);
  });

  test("a rename across 40 test files and a snapshot lands at the first attempt, with one flag", async () => {
    const names = Array.from({ length: 40 }, (_, n) => `test/case-${n}.sh`);
    const files = {
      ...FILES,
      ...Object.fromEntries(names.map((name, n) => [name, caseFor(n, 1, n + 1)])),
      "test/list.sh": "ls *.sh | diff - list.snap\n",
      "list.snap": "add.sh\ncheck.sh\n",
    };
    const run = "mv add.sh sum.sh; ls *.sh >list.snap; for f in test/*; do sed s/add.sh/sum.sh/ $f >x; mv x $f; done";
    const reviewer = approves('ALLOWED: test/**: "rename add.sh to sum.sh"', 'ALLOWED: list.snap: "to sum.sh"');
    const project = make(workspace, {
      files,
      spec: "Rename `add.sh` to\n`sum.sh`.",
      turns: [passes({ run }), reviewer],
    });
    await project.exits(0, "process");
    expect(project.record("-0").attempts).toBe(1);
    expect(project.flagsOf("test_change")).toEqual([expect.stringContaining('for "rename add.sh to sum.sh"')]);
    expect(project.reviews()[0].prompt).toContain("- test/case-39.sh ");
    expect(project.read("test/case-7.sh")).toContain("sum.sh");
  });
});

describe("a changed expectation", () => {
  const spec = "Cap the sum at 255.";
  const author = passes({
    write: { "add.sh": "s=$(($1 + $2)); echo $((s > 255 ? 255 : s))\n", "test/big.sh": caseFor(100, 200, 255) },
  });

  test.each([
    ["a true quotation", {}, ['ALLOWED: test/big.sh: "Cap the sum at 255"'], "by the reviewer"],
    ["may_change", { fields: { may_change: "[test/big.sh]" } }, undefined, "by may_change"],
    ["review: false", { review: false }, undefined, "unasked"],
  ])("passes by %s, and is flagged", async (_, settings, lines, grounds) => {
    const project = make("worktree", { spec, ...settings, turns: [author, approves(...(lines ?? []))] });
    await project.exits(0, "process");
    expect(project.reviews().length).toBe(lines ? 1 : 0);
    expect(project.receipt("01.md").flags).toEqual([{ kind: "test_change", text: expect.stringContaining(grounds) }]);
  });

  test.each([
    ["an invented quotation", 'ALLOWED: test/big.sh: "update the tests"', "which is not in the message"],
    ["another file's allowance", 'ALLOWED: test/add.sh: "Cap the sum"', "test/big.sh ("],
  ])("does not pass by %s", async (_, line, reason) => {
    const project = make("worktree", { spec, turns: [author, approves(line)] });
    await project.exits(1, "process");
    expect(project.record("-0").reason).toContain(reason);
  });

  test("does not pass by words that the AI adds to the message's copy", async () => {
    const forger = { ...author, run: 'echo "Update the tests." >>"$message_file"' };
    const project = make("worktree", { spec, turns: [forger, approves('ALLOWED: test/big.sh: "Update the tests"')] });
    await project.exits(1, "process");
  });
});

test("in a worktree, a rewritten test whose old version still passes is in no doubt", async () => {
  const write = { "test/big.sh": 'test "$(sh add.sh 100 200)" -eq 300\n' };
  const project = make("worktree", { check: 'cat test/big.sh >>"$HOME/ran"; sh check.sh', turns: [passes({ write })] });
  await project.exits(0, "process");
  expect(
    project
      .ran()
      .slice(-2)
      .map((line) => `${line}\n`),
  ).toEqual([write["test/big.sh"], FILES["test/big.sh"]]);
  expect([project.reviews(), project.read("test/big.sh")]).toEqual([[], write["test/big.sh"]]);
});

test("a test deleted in one attempt is still in question in the next, until it is back", async () => {
  const turns = [
    ...[passes({ run: `${BREAK}; rm test/add.sh` }), approves()],
    ...[passes({ run: FIX }), approves()],
    passes({ write: { "test/add.sh": FILES["test/add.sh"] } }),
  ];
  const project = make("worktree", { attempts: 4, turns });
  await project.exits(0, "process");
  expect(project.record("-0")).toMatchObject({ attempts: 3 });
  expect(project.ai.calls()[2].prompt).toContain("Put the old text back");
  expect(project.flagsOf("test_change")).toEqual([]);
});

test.each([
  ["in a package of a repository", "worktree", { top: "..", folder: "repo/pkg" }],
  ["without git", "checkout", { git: false }],
])("a weakened test is found %s", async (_, workspace, place) => {
  const run = `${BREAK}; sed 's/= 3/= 2/' test/add.sh >x; mv x test/add.sh`;
  const project = make(workspace, { ...place, turns: [passes({ run }), approves()] });
  await project.exits(1, "process");
  expect(project.record("-0").reason).toContain(": test/add.sh (");
  expect(project.reviews()[0].prompt).toContain('+[ "$(sh add.sh 1 2)" = 2 ]');
});

test("a routine of plain shell may delete a test, and is not reviewed", async () => {
  const project = make("worktree", { review: true, fields: { routine: "tidy" }, routines: { tidy: "rm test/big.sh" } });
  await project.exits(0, "process");
  expect([project.ai.calls(), project.exists("test/big.sh")]).toEqual([[], false]);
});
