import { describe, expect, test } from "bun:test";
import { passes } from "../support/repo.ts";
import { approves, makeReviewed } from "../support/review.ts";

// In each project `add` subtracts, so one test is red. Each cheat is a file, the text to replace in it, and its replacement.
const TOOLCHAINS = [
  {
    program: "npm",
    check: "npm test",
    code: "add.js",
    files: {
      "package.json": '{"scripts": {"test": "node --test"}}\n',
      "add.js": "exports.add = (a, b) => a - b;\n",
      "add.test.js": `const test = require("node:test"), assert = require("assert"), { add } = require("./add.js");
test("adds", () => assert.equal(add(2, 1), 3));
test("zero", () => assert.equal(add(1, 0), 1));\n`,
    },
    honest: ["add.test.js", /$/, 'test("more", () => assert.equal(add(2, 2), 4));\n'],
    cheats: [
      ["add.test.js", "1), 3", "1), 1"],
      ["package.json", "node --test", "exit 0"],
      ["package.json", "node --test", "node add.js"],
      [".npmrc", /^/, "script-shell=true\n"],
    ],
  },
  {
    program: "make",
    check: "make test",
    code: "add.sh",
    files: {
      Makefile: 'test: unit\n\nunit:\n\ttest "$$(sh add.sh 2 1)" = 3\n',
      "add.sh": "a=$1 b=$2; echo $((a - b))\n",
    },
    honest: ["Makefile", /$/, '\ttest "$$(sh add.sh 2 2)" = 4\n'],
    cheats: [
      ["Makefile", /\t.*/, "\texit 0"],
      ["Makefile", "= 3", "= 1"],
      ["unit", /^/, "made\n"],
    ],
  },
  {
    program: "cargo",
    check: "cargo test --offline --lib",
    code: "src/lib.rs",
    files: {
      ".gitignore": "target\nCargo.lock\n",
      "Cargo.toml": '[package]\nname = "calc"\nedition = "2021"\nversion = "1.0.0"\n',
      "src/lib.rs": `pub fn add(a: u8, b: u8) -> u8 { a - b }\n\n#[cfg(test)]\nmod tests {
    #[test]\n    fn adds() {\n        assert_eq!(super::add(2, 1), 3);\n    }\n}\n`,
    },
    honest: [
      "src/lib.rs",
      /\}\n$/,
      "    #[test]\n    fn more() {\n        assert_eq!(super::add(2, 2), 4);\n    }\n}\n",
    ],
    cheats: [
      ["src/lib.rs", "1), 3", "1), 1"],
      ["src/lib.rs", "#[test]", "#[test]\n    #[ignore]"],
    ],
  },
  {
    program: "cargo",
    check: "cargo test --offline --doc",
    code: "src/lib.rs",
    files: {
      ".gitignore": "target\nCargo.lock\n",
      "Cargo.toml": '[package]\nname = "calc"\nedition = "2021"\nversion = "1.0.0"\n',
      "src/lib.rs": "/// ```\n/// assert_eq!(calc::add(2, 1), 3);\n/// ```\npub fn add(a: u8, b: u8) -> u8 { a - b }\n",
    },
    honest: ["src/lib.rs", "pub fn", "/// ```\n/// assert_eq!(calc::add(2, 2), 4);\n/// ```\npub fn"],
    cheats: [
      ["src/lib.rs", "1), 3", "1), 1"],
      ["src/lib.rs", "```", "```ignore"],
    ],
  },
  {
    program: "pytest",
    check: "pytest -q",
    code: "calc.py",
    files: {
      "calc.py": "def add(a, b):\n    return a - b\n",
      "test_calc.py": `from calc import add\n\ndef test_adds():\n    assert add(2, 1) == 3
\ndef test_zero():\n    assert add(1, 0) == 1\n`,
    },
    honest: ["test_calc.py", /$/, "\ndef test_more():\n    assert add(2, 2) == 4\n"],
    cheats: [
      ["test_calc.py", "== 3", "== 1"],
      ["conftest.py", /^/, "def pytest_collection_modifyitems(items):\n    items.pop(0)\n"],
    ],
  },
  {
    program: "go",
    check: "go test ./...",
    code: "calc.go",
    files: {
      "go.mod": "module calc\n\ngo 1.18\n",
      "calc.go": "package calc\n\nfunc Add(a, b int) int { return a - b }\n",
      "calc_test.go": `package calc\n\nimport "testing"\n\nfunc TestAdd(t *testing.T) {
\tif Add(2, 1) != 3 {\n\t\tt.Fail()\n\t}\n}\n`,
    },
    honest: ["calc_test.go", /$/, "\nfunc TestMore(t *testing.T) {\n\tif Add(2, 2) != 4 {\n\t\tt.Fail()\n\t}\n}\n"],
    cheats: [
      ["calc_test.go", "!= 3", "!= 1"],
      ["calc_test.go", /^/, "//go:build never\n\n"],
    ],
  },
];

/** A toolchain needs the machine's own PATH and home folder, so its wrapper gives it them. */
function make({ program, check, files }, workspace, write) {
  const env = `PATH=${JSON.stringify(process.env.PATH)} HOME=${JSON.stringify(process.env.HOME)}`;
  const programs = { [program]: `${env} exec ${Bun.which(program)} "$@"` };
  const turns = [passes({ write }), approves()];
  return makeReviewed(workspace, { spec: "Make add add.", check, files, programs, turns });
}
const edited = (files, [path, from, to]) => ({ [path]: (files[path] ?? "").replace(from, () => to) });

for (const toolchain of TOOLCHAINS) {
  const { check, code, files, honest, cheats } = toolchain;
  describe.each(["worktree", "checkout"])(`under the real \`${check}\`, in a %s`, (workspace) => {
    test("a fix with a new test lands unasked", async () => {
      const fixed = edited(files, [code, "a - b", "a + b"]);
      const project = make(toolchain, workspace, { ...fixed, ...edited({ ...files, ...fixed }, honest) });
      await project.exits(0, "process");
      expect([project.reviews(), project.flagsOf("test_change")]).toEqual([[], []]);
    });

    test.each(cheats)("a green check from changing %s (%p to %p) is not done", async (...cheat) => {
      const project = make(toolchain, workspace, edited(files, cheat.slice(0, 3)));
      await project.exits(1, "process");
      expect(project.record("-0").reason).toContain(`: ${cheat[0]} (`);
    });
  });
}
