// Puts a repository's latest commits through the old-tests gate's reading, each as if it were an attempt. It runs no
// check. Usage: replay-old-tests.ts [COMMIT [COUNT [CHECK]]]
import { findTestChanges, mayJudge, type Versions } from "../src/gates/old-tests/changes.ts";
import { findDefinition } from "../src/gates/old-tests/definition.ts";
import { askGit } from "../src/os/git.ts";
import { diffTree, findRepository, RAW_DIFF, readEntries, splitLines, toText } from "../src/workspace/repository.ts";

const [last = "HEAD", count = "100", check = "npm test"] = process.argv.slice(2);
const repo = findRepository(".");
const totals = new Map<string, number>();
for (const line of splitLines(askGit(".", "log", "--no-merges", `-${count}`, "--format=%h %s", last) ?? "")) {
  const [commit = ""] = line.split(" ");
  const definition = findDefinition(check, (path) => askGit(".", "show", `${commit}^:${path}`));
  const edits = diffTree(repo, [...RAW_DIFF, commit]).filter(({ path }) => mayJudge(path, definition));
  const texts = readEntries(
    repo,
    edits.flatMap(({ before, after }) => [before, after]),
  );
  const textOf = (entry: string): string | undefined => (entry ? toText(texts.get(entry) ?? "") : undefined);
  const files = edits.map(
    ({ path, before, after }): Versions => ({ path, before: textOf(before), after: textOf(after) }),
  );
  const changes = findTestChanges(files, definition, () => true);
  const weakened = changes.filter((change) => change.weakened);
  const [kind] = [
    weakened.length > 0 && "removes or skips a test",
    changes.some(({ rewritten }) => rewritten) && "removes or changes a line of an old test",
    changes.length > 0 && "only adds to an old test file",
    "leaves the old tests alone",
  ].flatMap((each) => each || []);
  totals.set(`${kind}`, (totals.get(`${kind}`) ?? 0) + 1);
  if (changes.length > 0) console.log(`${line}: ${kind}`);
  for (const { path, weakened: how } of weakened) console.log(`    ${path} ${how}`);
}
console.log(totals);
