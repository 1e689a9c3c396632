import { expect, test } from "bun:test";
import { readFileSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { makeProject, message, repoRoot } from "../support/project.ts";
import { inCheckout, unreviewed } from "../support/repo.ts";
import { testCompletions } from "../support/shells.ts";

// On macOS, /bin/bash is 3.2. A newer one only takes on 3.2's habits, and keeps its own features: hence the search below.
const OLD_BASH = "/bin/bash";
const env = { BASH_COMPAT: "32" };

/** Each with an example, which proves that the pattern finds it. */
const MISSING_ON_MACOS = [
  [/\b(declare|local|typeset) +-\w*[Agnlu]/, "local -A map"],
  [/\b(mapfile|readarray|coproc|compopt)\b/, "mapfile -t lines"],
  [/\$\{\w+(\[[^\]]*\])?(\^|,|@[A-Za-z]\})/, "${name,,}"],
  [/\$\{\w+\[-\d|\$\{\w+:\d*: ?-\d/, "${list[-1]}"],
  [/\|&|&>>|;;&|;&$/, "make |& tee log"],
  [/\[\[? +(! +)?-v /, "[[ -v name ]]"],
  [/\bwait +-n|\bread +(-\w+ +)*-\w*[iN]\b|\s\{\w+\}[<>]/, "exec {fd}>file"],
  [/\b(globstar|lastpipe|inherit_errexit|BASHPID|EPOCHSECONDS|EPOCHREALTIME)\b|%\(.*\)T/, "shopt -s globstar"],
  [/(^|[|;&(]|\bthen|\bdo|\bif)\s*(timeout|jq|tac|sha256sum|nproc|flock|setsid)\s/, "cat a | jq ."],
  [/\bsed +(-\w+ +)*-i\s|\bgrep +-\w*P|\bdate +(-\w+ +)*(-d|--date)|\bstat +-c/, "sed -i s/a/b/ file"],
  [/\bhead +-[nc] *-\d|\bfind\b.* -printf|\bxargs +(-\w+ +)*-d/, "head -n -1 file"],
];

const faultyLines = (script) =>
  script.split("\n").filter((line) => !/^\s*#/.test(line) && MISSING_ON_MACOS.some(([pattern]) => pattern.test(line)));

test("the search finds what bash 3.2 and BSD tools lack", () => {
  for (const [pattern, example] of MISSING_ON_MACOS) expect(example).toMatch(pattern);
});

test("no shipped script uses any of it", async () => {
  const files = [...new Bun.Glob("{templates,examples}/**/*.sh").scanSync({ cwd: repoRoot, dot: true }), "bin/decree"];
  expect(files.length).toBeGreaterThan(5);
  const found = files.flatMap((file) =>
    faultyLines(readFileSync(join(repoRoot, file), "utf8")).map((line) => `${file}: ${line}`),
  );
  expect(found).toEqual([]);
  expect(faultyLines((await makeProject().run("completions", "bash")).stdout)).toEqual([]);
});

function makeOldProject() {
  const project = makeProject({ bare: true, env });
  symlinkSync(OLD_BASH, join(project.bin, "bash"));
  return project;
}

test("the demo runs", async () => {
  const project = makeOldProject();
  expect(await project.sh('"$DECREE" init --example demo && "$DECREE" process')).toMatchObject({ code: 0 });
  expect(project.ledger()).toEqual(project.list(".decree/migrations"));
});

test("develop and the git hooks take a migration through two failed attempts to a pass", async () => {
  const project = makeOldProject();
  project.program(
    "stand-in-ai",
    `cat >/dev/null; echo "$DECREE_ATTEMPT" >>work.txt
    [ "$DECREE_ATTEMPT" = 3 ] && echo "VERDICT: PASS" || echo "VERDICT: FAIL"`,
  );
  await project.sh('git init && git commit --allow-empty -m start && "$DECREE" init --ai claude');
  project.write(
    ".decree/config.yml",
    unreviewed(inCheckout(project.read(".decree/config.yml"))).replace(/^ai:.*$/m, "$&\n  command: stand-in-ai"),
  );
  project.write(".decree/migrations/01-work.md", message({ routine: "develop" }));
  expect(await project.run("process")).toMatchObject({ code: 0, stderr: expect.not.stringContaining("hook failed") });
  expect(project.lines("work.txt")).toEqual(["3"]);
});

testCompletions("the old bash", () => [OLD_BASH, "--norc"], 'BASH_COMPAT=32; eval "$(cat ~/bash)"');
