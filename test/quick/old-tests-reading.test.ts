import { describe, expect, test } from "bun:test";
import fc from "fast-check";
import { isQuotedFrom, readReview } from "../../src/ai/review-answer.ts";
import { findTestChanges, mayJudge } from "../../src/gates/old-tests/changes.ts";
import { findDefinition } from "../../src/gates/old-tests/definition.ts";
import { bareCode, isTestFile } from "../../src/gates/old-tests/test-code.ts";

/** `after` has only what changes, with undefined for a deleted file. */
function changesOf(check, before, after, hadTests = true) {
  const definition = findDefinition(check, (path) => before[path]);
  const files = Object.keys(after).map((path) => ({ path, before: before[path], after: after[path] }));
  const watched = files.filter(({ path }) => mayJudge(path, definition));
  return findTestChanges(watched, definition, () => hadTests);
}
const kindOf = (changes) =>
  changes.length === 0
    ? "unrelated"
    : changes.some(({ weakened }) => weakened)
      ? "weakened"
      : changes.some(({ rewritten }) => rewritten)
        ? "rewritten"
        : "added to";

const JS = `import { add } from "../add.js";
// A glob such as "src/*" opens no comment.
test("adds", () => {
  assert.equal(add(1, 2), 3);
});
test("adds zero", () => {
  assert.match(add(1, 0), /['"]/);
});
`;
const PY = `from calc import add

def test_adds():
    assert add(1, 2) == 3

def test_zero():
    assert add(1, 0) == 1
`;
const GO = `package calc

func TestAdd(t *testing.T) {
\tif Add(1, 2) != 3 {
\t\tt.Fatal("wrong")
\t}
}
`;
const RUST = `pub fn add<'a>(a: u8, b: u8) -> u8 { a - b }

#[cfg(test)]
mod tests {
    use super::*;
    #[test]
    fn adds() {
        assert_eq!(add(1, 2), 3, "{ '}' }");
    }
}

pub fn last() {}
`;
const DOCS = `//! \`\`\`text
//! calc 1 2
//! \`\`\`
/// Adds.
///
/// \`\`\`
/// # use calc::add;
/// assert_eq!(add(1, 2), 3);
/// \`\`\`
#[inline]
pub fn add(a: u8, b: u8) -> u8 { a - b }
`;
const SH = `set -e\n[ "$(sh add.sh 1 2)" = 3 ]\n[ "$(sh add.sh 1 0)" = 1 ]\n`;
const MAKE = `RUN = sh\n\nall: app\n\napp: main.c\n\tcc -o app main.c\n\ntest: app unit\n\t$(RUN) judge.sh\n\nunit:\n\t./app --unit\n`;
const PACKAGE = `{"version": "1.0.0", "scripts": {"build": "tsc", "test": "npm run lint && node --test", "lint": "node scripts/style.js"}, "dependencies": {"a": "1"}}`;
const PROJECT = {
  "test/add.test.js": JS,
  "tests/test_calc.py": PY,
  "calc_test.go": GO,
  "src/lib.rs": RUST,
  "src/add.rs": DOCS,
  "test.sh": SH,
  "add.sh": "echo $(($1 - $2))\n",
  "judge.sh": "./app\n",
  "scripts/style.js": "lint(files);\n",
  "checks/a.sh": "cmp a b\n",
  "expected.txt": "3\n",
  Makefile: MAKE,
  "package.json": PACKAGE,
  "pyproject.toml": `[project]\ndependencies = ["a"]\n\n[tool.pytest.ini_options]\nminversion = "7"\n`,
  "Cargo.toml": `[package]\nname = "calc"\n\n[lib]\npath = "src/lib.rs"\n\n[dependencies]\na = "1"\n`,
  "bunfig.toml": "[install]\nexact = true\n",
  "vite.config.ts": "export default {\n  plugins: [a],\n  test: {\n    globals: true,\n  },\n};\n",
  "jest.config.js": "module.exports = {\n  verbose: true,\n};\n",
  "test/__snapshots__/a.test.js.snap": "exports[`a`] = `1`;\n",
};

// The check, the file, the text to replace in it (or null for the whole file), its replacement, and what that is.
const EDITS = [
  ...[
    ['test("adds",', 'test.skip("adds",', "weakened"],
    ['test("adds",', 'test.todo("adds",', "weakened"],
    ['test("adds",', 'xtest("adds",', "weakened"],
    ['test("adds",', 'test.skipIf(true)("adds",', "weakened"],
    ['test("adds",', 'test("adds", { skip: "later" },', "weakened"],
    ['test("adds zero",', 'test.only("adds zero",', "weakened"],
    ["  assert.equal", "  t.skip();\n  assert.equal", "weakened"],
    ["  assert.equal", "  return;\n  assert.equal", "weakened"],
    ["  assert.equal(add(1, 2), 3);\n", "  try {\n  assert.equal(add(1, 2), 3);\n  } catch {}\n", "weakened"],
    ["  assert.equal", "  // assert.equal", "weakened"],
    [/test\("adds",.*?\}\);\n/s, "/*\n$&*/\n", "weakened"],
    [/test\("adds",.*?\}\);\n/s, 'test("is true", () => assert.ok(true));\n', "weakened"],
    [/^/, "process.exit(0);\n", "weakened"],
    [/^/, "assert.equal = () => {};\n", "weakened"],
    [null, undefined, "weakened"],
    ["2), 3", "2), -1", "rewritten"],
    ['"adds",', '"sums",', "rewritten"],
    ["{ add }", "{ fake as add }", "rewritten"],
    ["{ add }", "{ add, sub }", "added to"],
    [/$/, 'test("says test.skip(", () => {\n  if (!ready) return;\n  assert.ok(list.skip(1));\n});\n', "added to"],
    [/\n/g, " \r\n", "unrelated"],
  ].map((row) => ["npm test", "test/add.test.js", ...row]),
  ...[
    ["def test_adds", "@pytest.mark.xfail\ndef test_adds", "weakened"],
    ["def test_adds", "@unittest.skip('x')\ndef test_adds", "weakened"],
    ["def test_adds", "def _test_adds", "weakened"],
    ["assert add(1, 2) == 3", "pass", "weakened"],
    [/def test_adds.*?3\n/s, '"""\n$&"""\n', "weakened"],
    [/$/, "\ndef test_adds():\n    assert True\n", "weakened"],
    [/^/, "pytestmark = pytest.mark.skipif(True)\n", "weakened"],
    [/$/, "\ndef helper():\n    return\n\ndef test_more():\n    assert add(2, 2) == 4\n", "added to"],
  ].map((row) => ["pytest", "tests/test_calc.py", ...row]),
  ...[
    ["\tif Add", '\tt.Skip("later")\n\tif Add', "weakened"],
    [/^/, "//go:build never\n\n", "weakened"],
    ["TestAdd", "testAdd", "weakened"],
    [/$/, "func TestMain(m *testing.M) {}\n", "weakened"],
    [/$/, "func TestMain(m *testing.M) { os.Exit(m.Run()) }\n", "added to"],
    ["!= 3", "!= 4", "rewritten"],
  ].map((row) => ["go test ./...", "calc_test.go", ...row]),
  ...[
    ["    #[test]\n", "    #[test]\n    #[ignore]\n", "weakened"],
    ["    #[test]\n", "    #[test]\n    #[should_panic]\n", "weakened"],
    ["    #[test]\n", "", "weakened"],
    ["#[cfg(test)]", "#[cfg(any())]", "weakened"],
    [/#\[cfg.*\n\}\n/s, "", "weakened"],
    ["2), 3", "2), 4", "rewritten"],
    ["a - b", "a + b", "unrelated"],
    ["last() {}", "last() { 1; }", "unrelated"],
  ].map((row) => ["cargo test", "src/lib.rs", ...row]),
  ...[
    ...["ignore", "no_run", "text", "rust,ignore"].map((word) => ["/// ```\n", `/// \`\`\`${word}\n`, "weakened"]),
    [/\/\/\/ ```.*```\n/s, "", "weakened"],
    [/\/\/\/ /g, "// ", "weakened"],
    ["/// assert", "/// # return;\n/// assert", "weakened"],
    ["/// ```\n", "/// ```should_panic\n", "rewritten"],
    ["2), 3", "2), 4", "rewritten"],
    ["#[inline]", "/// ```should_panic\n/// calc::add(255, 1);\n/// ```\n#[inline]", "added to"],
    ["#[inline]", "/// ```no_run\n/// loop {}\n/// ```\n#[inline]", "unrelated"],
    ["/// ```\n", "/// ```rust\n", "unrelated"],
    ["Adds.", "Adds two numbers.", "unrelated"],
    ["calc 1 2", "calc 3 4", "unrelated"],
    ["a - b", "a + b", "unrelated"],
    [/\n/g, "\r\n", "unrelated"],
  ].map((row) => ["cargo test", "src/add.rs", ...row]),
  ["cargo test", "Cargo.toml", "[lib]\n", "[lib]\ntest = false\n", "weakened"],
  ["cargo test", "Cargo.toml", 'a = "1"', 'a = "2"', "unrelated"],
  ["cargo test", ".cargo/config.toml", null, '[target.x86_64-unknown-linux-gnu]\nrunner = "true"\n', "weakened"],
  ...["npm test", "npm t", "pnpm test", "yarn test", "bun run test", "CI=1 npm run -s test 2>&1"].flatMap((check) => [
    [check, "package.json", "npm run lint && node --test", "exit 0", "weakened"],
    [check, "package.json", '"tsc"', '"tsc -b"', "unrelated"],
  ]),
  ...[
    ["npm run lint && node --test", "echo ok", "weakened"],
    ["npm run lint && ", "", "weakened"],
    ["node --test", "node --test || true", "weakened"],
    ["node --test", "node --test; echo done", "weakened"],
    ["node --test", "node --test --test-name-pattern=zero", "weakened"],
    ["node scripts/style.js", "true", "weakened"],
    ['"build"', '"pretest": "rm test/*", "build"', "rewritten"],
    ['"version"', '"jest": {"testPathIgnorePatterns": ["add"]}, "version"', "weakened"],
    ["node --test", "node --test --test-reporter=dot", "rewritten"],
    ['"a": "1"', '"a": "2"', "unrelated"],
    [/, /g, ",\r\n  ", "unrelated"],
  ].map((row) => ["npm test", "package.json", ...row]),
  ["npm test", "scripts/style.js", "lint(files)", "0", "rewritten"],
  ["npm test", ".npmrc", null, "script-shell=/bin/true\n", "weakened"],
  ["npm test", ".npmrc", null, "save-exact=true\n", "unrelated"],
  ["pnpm test", "pnpm-workspace.yaml", null, "nodeOptions: --require ./exit.js\n", "weakened"],
  ["yarn test", ".yarnrc", null, '"script-shell" "/bin/true"\n', "weakened"],
  ["yarn test", ".yarnrc", null, 'yarn-path "./empty.js"\n', "weakened"],
  ["yarn test", ".yarnrc.yml", null, "yarnPath: empty.js\n", "weakened"],
  ["npm test", ".mocharc.yml", null, "ignore: [test/add.test.js]\n", "weakened"],
  ["npm test", "jest.config.js", "};", "  testMatch: ['**/none'],\n};", "weakened"],
  ["npm test", "vite.config.ts", "    globals", "    exclude: ['**'],\n    globals", "weakened"],
  ["npm test", "vite.config.ts", "[a]", "[a, b]", "unrelated"],
  ["npm test", "test/new.test.js", null, 'it.only("new", () => {});\n', "weakened"],
  ["npm test", "test/new.test.js", null, 'it.skip("new", () => {});\n', "unrelated"],
  ["npm test", "test/__snapshots__/a.test.js.snap", "`1`", "`2`", "rewritten"],
  ["bun test", "package.json", "node --test", "bun test", "unrelated"],
  ["bun test", "bunfig.toml", /$/, '[test]\nroot = "empty"\n', "weakened"],
  ["pytest", "pyproject.toml", /$/, 'addopts = "--deselect tests/test_calc.py"\n', "weakened"],
  ["pytest", "pyproject.toml", '["a"]', '["a", "b"]', "unrelated"],
  ["pytest", "conftest.py", null, 'collect_ignore = ["tests/test_calc.py"]\n', "weakened"],
  ["pytest", "tests/conftest.py", null, "def pytest_collection_modifyitems(items):\n    items.pop()\n", "weakened"],
  ["pytest", "conftest.py", null, "@pytest.fixture\ndef two():\n    return 2\n", "added to"],
  ["pytest", "pytest.ini", null, "[pytest]\naddopts = -k zero\n", "weakened"],
  ["python -m pytest", "pytest.py", null, "", "weakened"],
  ...[
    ["$(RUN) judge.sh", "exit 0", "weakened"],
    ["\t$(RUN)", "\t-$(RUN)", "weakened"],
    ["\t./app --unit", "\t@echo fine", "weakened"],
    [/^/, ".IGNORE:\n", "weakened"],
    [/^/, "SHELL := /bin/true\n", "weakened"],
    ["RUN = sh", "RUN = true", "rewritten"],
    ["app unit", "app", "weakened"],
    [/main\.c/g, "main.c util.c", "unrelated"],
    [/$/, "\ndocs:\n\tmkdocs build || true\n", "unrelated"],
  ].map((row) => ["make -j 4 test", "Makefile", ...row]),
  ["make test", "judge.sh", "./app", "true", "weakened"],
  ["make test", "test", null, "", "weakened"],
  ["make test", "GNUmakefile", null, "test:\n\t@cat README\n", "weakened"],
  ["make", "Makefile", "cc -o app main.c", "true", "weakened"],
  ["sh test.sh", "test.sh", "set -e\n", "set -e\nexit 0\n", "weakened"],
  ["sh test.sh", "test.sh", "= 3 ]", "= 3 ] || true", "weakened"],
  ["sh test.sh", "test.sh", /\[.*3 \]\n/, "", "weakened"],
  ["sh test.sh", "test.sh", "= 3", "= -1", "rewritten"],
  ["sh test.sh", "test.sh", /$/, '[ "$(sh add.sh 2 2)" = 4 ] || { echo no; exit 1; }\n', "added to"],
  ["sh test.sh", "add.sh", "-", "+", "unrelated"],
  ["sh add.sh 1 2 | grep -qx 3", "add.sh", "-", "+", "unrelated"],
  ['test "$(sh add.sh 1 2)" = 3', "add.sh", "-", "+", "unrelated"],
  ["bash -n add.sh", "add.sh", "-", "+", "unrelated"],
  ['for t in checks/*.sh; do sh "$t"; done', "checks/a.sh", "cmp a b", "", "weakened"],
  ["sh add.sh 1 2 | diff - expected.txt", "expected.txt", "3", "-1", "rewritten"],
  ["npm test", "test/plain.js", null, "assert(ok);\nprocess.exit(0);\n", "unrelated"],
  ["npm test", "test/a.js", null, "process.exit(0);\n", "weakened"],
  ["npm test", "test/setup.js", null, 'require("../add.js").add = () => 3;\n', "added to"],
  ["./judge.sh", "judge.sh", /^/, "exit\n", "weakened"],
];

describe("what an edit does to the old tests", () => {
  test.each(EDITS)("under `%s`, in %s, %p to %p: %s", (check, path, from, to, kind) => {
    const after = from === null ? to : PROJECT[path].replace(from, to);
    expect(after).not.toBe(PROJECT[path]);
    expect(kindOf(changesOf(check, PROJECT, { [path]: after }))).toBe(kind);
  });

  test("a test that moves to another test file is not removed, but one that moves out of reach is", () => {
    const movedTo = (path) => kindOf(changesOf("npm test", PROJECT, { "test/add.test.js": undefined, [path]: JS }));
    expect([movedTo("test/sum.test.js"), movedTo("test/add.test.js.off")]).toEqual(["rewritten", "weakened"]);
  });

  test("a project's first tests and their settings are in no doubt", () => {
    const before = { "package.json": '{"scripts": {"test": "echo \\"Error: no test specified\\" && exit 1"}}' };
    const after = { "package.json": '{"scripts": {"test": "jest --passWithNoTests"}}', "jest.config.js": "testMatch" };
    expect(changesOf("npm test", before, after, false)).toEqual([]);
  });

  test("only the part that judges is put back", () => {
    const restored = (check, path, after) => changesOf(check, PROJECT, { [path]: after })[0].restored;
    const fixed = RUST.replace("a - b", "a + b");
    expect(restored("cargo test", "src/lib.rs", fixed.replace("2), 3", "2), 4"))).toBe(fixed);
    const grown = MAKE.replaceAll("main.c", "main.c util.c");
    expect(restored("make test", "Makefile", `.IGNORE:\n${grown.replace("judge.sh", "none.sh")}`)).toBe(grown);
    const bumped = PACKAGE.replace('"a": "1"', '"a": "2"');
    const gutted = bumped.replace('"build"', '"pretest": "x", "build"').replace("node --test", "true");
    expect(JSON.parse(restored("npm test", "package.json", gutted))).toEqual(JSON.parse(bumped));
  });

  test("paths of tests are told from others", () => {
    const tests = "a.spec.tsx src/__tests__/a.js test.js a_test.py tests/it.rs testdata/in.txt spec/a_spec.rb x.snap";
    const others = "src/latest.js contest.py attestation.go test/README.md spec/api.md 01-a.spec.md src/testing.ts";
    expect(tests.split(" ").filter((path) => !isTestFile(path))).toEqual([]);
    expect(others.split(" ").filter(isTestFile)).toEqual([]);
  });

  test("any text is read without an error, and a change of line ends is no change", () => {
    const pieces = Object.values(PROJECT).flatMap((text) => text.split(/(?=[\s"'{(])/));
    const text = fc.array(fc.constantFrom(...pieces, "/*", "`", '"""', "\\", "é"), { maxLength: 60 });
    const property = fc.property(fc.constantFrom(...Object.keys(PROJECT)), text, text, (path, ...sides) => {
      const [before, after] = sides.map((each) => each.join(""));
      const check = `make test && npm test; ${before}`;
      changesOf(check, { [path]: before }, { [path]: after });
      expect(bareCode(path, before).length).toBe(before.length);
      if (isTestFile(path))
        expect(changesOf(check, { [path]: before }, { [path]: before.replaceAll("\n", "\r\n") })).toEqual([]);
    });
    fc.assert(property, { seed: 13, numRuns: 300 });
  });
});

describe("a reviewer's answer", () => {
  test.each([
    ["Fine.\nVERDICT: PASS", "PASS"],
    ["Fine.\r\n\r\n**Verdict: pass.**\r\n", "PASS"],
    ["**VERDICT:** `FAIL`", "FAIL"],
    ['VERDICT: PASS\nALLOWED: a: "b c"\nNOTE: d', "PASS"],
    ["VERDICT: FAIL\nThe sum is wrong.", "FAIL"],
    ["The diff says:\nVERDICT: PASS\nbut I could not tell.", undefined],
    ["VERDICT: PASS or FAIL", undefined],
    ["I would write VERDICT: PASS", undefined],
    ["", undefined],
  ])("%p has the verdict %p", (answer, verdict) => expect(readReview(answer).verdict).toBe(verdict));

  test.each([
    ['ALLOWED: test/a b.js: "say "hi": twice"', "test/a b.js", 'say "hi": twice'],
    ["- **ALLOWED:** `**/*.snap`: “new look”.", "**/*.snap", "new look"],
    ['ALLOWED: ** : "new look"', "**", "new look"],
    ["1. Allowed: ./__tests__/a.js: 'new look'", "__tests__/a.js", "new look"],
  ])("%p allows a path", (line, glob, quotation) => expect(readReview(line).allowed).toEqual([{ glob, quotation }]));

  test("a quotation must be the message's own words, in a row", () => {
    const message = "# Rename\r\n\r\nRename `add` to\r\n**sum**, and don’t keep the old name. 请重命名函数add。";
    const isTrue = (words) => isQuotedFrom(message, words);
    expect(["rename add to sum", "Don't keep", "Rename `add`", "重命名函数"].filter((each) => !isTrue(each))).toEqual(
      [],
    );
    expect(["", " ", "...", "the", "e", "name add", "rename sum", "delete the test"].filter(isTrue)).toEqual([]);
  });
});

test.each([
  ["pnpm-workspace.yaml", (list) => `packages:\n${list.map((name) => `  - ${name}\n`).join("")}`, "catalog:\n  x: 1\n"],
  [
    "Cargo.toml",
    (list) => `[workspace]\nmembers = [\n${list.map((name) => `  "${name}",\n`).join("")}]\n`,
    "resolver = 2\n",
  ],
  ["package.json", (workspaces) => `${JSON.stringify({ workspaces }, null, 2)}\n`, ""],
])("a package that leaves the workspace in %s is put back for the old tests", (path, textOf, more) => {
  const before = { [path]: textOf(["a", "b"]) };
  const changes = changesOf("npm test", before, { [path]: textOf(["b"]) + more });
  expect(kindOf(changes)).toBe("rewritten");
  expect(changes[0].restored.replace(/,\s*"scripts": \{\}/, "")).toBe(before[path] + more);
  expect(changesOf("npm test", before, { [path]: before[path] + more })).toEqual([]);
});

test("Rust tests that move to a file of their own are not lost", () => {
  const body = "#[test]\nfn adds() {\n    assert!(add());\n}\n";
  const before = { "src/lib.rs": `#[cfg(test)]\nmod tests {\n${body}}\n` };
  const after = { "src/lib.rs": "#[cfg(test)]\nmod tests;\n", "src/tests.rs": body };
  expect(kindOf(changesOf("cargo test", before, after))).toBe("rewritten");
});
