import { expect, test } from "bun:test";
import * as fs from "node:fs";
import { dirname } from "node:path";
import fc from "fast-check";
import { checkoutFor } from "../support/checkout.ts";
import { listTree, makeHookProject } from "../support/git-hooks.ts";
import { scratchDir } from "../support/project.ts";

// Few names, so that files and folders often take each other's place.
const name = fc.constantFrom("a", "-b c", 'é"\\\n*', ":(top) ");
const path = fc
  .tuple(fc.array(name, { minLength: 1, maxLength: 3 }), fc.constantFrom("", "", "", ".log"))
  .map(([names, extension]) => names.join("/") + extension);
const edit = fc.record({
  path,
  kind: fc.constantFrom("file", "file", "executable", "link", "delete"),
  text: fc.constantFrom("a", "b", "one\r\ntwo\n"),
});
const edits = fc.array(edit, { maxLength: 8, size: "max" });
const scenario = fc.record({
  committed: edits,
  staged: edits,
  unstaged: edits,
  work: edits,
  dropsRule: fc.boolean(),
  commits: fc.constantFrom(false, false, false, true),
});

function apply(project, changes) {
  for (const { path, kind, text } of changes) {
    const names = path.split("/");
    for (let depth = 1; depth <= names.length; depth++) {
      const step = project.path(names.slice(0, depth).join("/"));
      const isFolder = fs.lstatSync(step, { throwIfNoEntry: false })?.isDirectory();
      if (depth === names.length || !isFolder) fs.rmSync(step, { recursive: true, force: true });
    }
    if (kind === "delete") continue;
    fs.mkdirSync(dirname(project.path(path)), { recursive: true });
    if (kind === "link") fs.symlinkSync(text, project.path(path));
    else fs.writeFileSync(project.path(path), text, { mode: kind === "executable" ? 0o755 : 0o644 });
  }
}

const only = (tree, wanted) => Object.fromEntries(Object.entries(tree).filter(([path]) => wanted(path)));
const isLog = (path) => path.endsWith(".log");

test("whatever a failed attempt does, the baseline comes back, ignored files stay, and the stash has the rest", async () => {
  const property = fc.asyncProperty(scenario, async ({ committed, staged, unstaged, work, dropsRule, commits }) => {
    const project = makeHookProject({ files: { ".gitignore": "*.log\n" }, setUp: "git init -q" });
    apply(project, committed);
    project.must("git add -A; git commit -qm start");
    apply(project, staged);
    project.must("git add -A");
    apply(project, unstaged);
    const baseline = project.tree();

    const run = checkoutFor(project);
    await run.startWork();
    apply(project, work);
    if (dropsRule) project.write(".gitignore", "");
    if (commits) project.must("git add -A; git commit -q --allow-empty -m work");
    const repository = () => [fs.readFileSync(project.path(".git/index")), project.must("git rev-parse HEAD")];
    const [failed, untouched] = [project.tree(), repository()];
    await run.stopWork("attempt-1");
    await run.reset("decree-exhausted: run-0");
    expect(run.journal.state.snapshots.failed).toBeUndefined();
    expect(repository()).toEqual(untouched);
    if (commits) {
      const committedFiles = project.must("git diff --name-only --no-renames -z HEAD~ HEAD").split("\0");
      const isCommitted = (path) => committedFiles.includes(path);
      expect(only(project.tree(), isCommitted)).toEqual(only(failed, isCommitted));
      expect(run.flags()).toContain("commits_stay");
      return;
    }

    // A file that may be the only copy of an ignored one stays, and has its own tests.
    const lostIgnored = Object.keys(baseline).some((path) => isLog(path) && !(path in failed));
    fc.pre(!(lostIgnored && run.said().includes("only copy")));

    const isIgnored = (path) => isLog(path) && (!dropsRule || path in baseline);
    const ignored = only(failed, isIgnored);
    const isBlocked = (path) => Object.keys(ignored).some((each) => each.startsWith(`${path}/`));
    expect(project.tree()).toEqual({ ...only(baseline, (path) => !isLog(path) && !isBlocked(path)), ...ignored });

    const copy = scratchDir();
    const saved = project.stashes().length > 0 ? "stash" : "decree/run-0/baseline";
    project.must(`git read-tree ${saved}; git checkout-index -a --prefix=${copy}/`);
    expect(listTree(copy)).toEqual(only(failed, (path) => !isIgnored(path)));
  });
  await fc.assert(property, { seed: 26, numRuns: Number(process.env.DECREE_TEST_RUNS ?? 25) });
}, 600_000);
