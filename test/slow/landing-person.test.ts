import { expect, test } from "bun:test";
import fc from "fast-check";
import { makeWorktreeRepo, shell } from "../support/worktrees.ts";

const names = ["1.md", "2.md", "3.md", "4.md"];

// A migration's file in `parts/` must have a number of its own. So a commit of the person's can turn work red that has
// passed, and the routine then picks another number.
const CHECK = 'n=$(ls parts | grep "$DECREE_MIGRATION" | cut -d- -f1); test "$(ls parts | grep -c "^$n-")" = 1';
const work = (name) =>
  `rm -f parts/*-${name}; n=1; while ls parts/$n-* >/dev/null 2>&1; do n=$((n + 1)); done; touch parts/$n-${name}; ` +
  `sed -i '1s/.*/work ${name}/' shared`;

/** What the person does, with a word that must never be lost. A git command may meet decree's lock, and then fails. */
const ACTS = {
  edit: (word) => `echo ${word} >>mine`,
  editShared: (word) => `echo ${word} >>shared`,
  create: (word) => `echo ${word} >new-${word}`,
  ignored: (word) => `echo ${word} >>ignored`,
  stage: (word) => `echo ${word} >>staged; git add staged`,
  commit: (word) => `echo ${word} >>mine; git commit -qam ${word}`,
  commitOne: (word) => `echo ${word} >one-${word}; git add one-${word} && git commit -qm ${word} one-${word}`,
  takeNumber: (word) =>
    `n=$(($(ls parts | cut -d- -f1 | sort -n | tail -n 1) + 1)); echo ${word} >>mine
    touch parts/$n-me; git add parts/$n-me && git commit -qm ${word} parts/$n-me`,
  pull: (word) => `(cd ../theirs; echo ${word} >their-${word}; git add .; git commit -qm ${word})
    until git pull -q --no-rebase --no-edit ../theirs nightshift || git merge --abort; do sleep 0.05; git commit -qam wip; done
    echo ${word} >>mine`,
  stash: (word) => `echo ${word} >>mine; git stash -q && sleep 0.1 && git stash pop -q`,
  side: (word) => `echo ${word} >>mine; git switch -qc ${word} && git commit -qam ${word}; sleep 0.1
    until git switch -q nightshift; do sleep 0.05; git commit -qam wip; done`,
  rebase: (
    word,
  ) => `echo ${word} >>mine; git commit -qam ${word} && git rebase -q --force-rebase --exec 'sleep 0.1' HEAD~1
    while test -d .git/rebase-merge; do git rebase --abort || sleep 0.05; done`,
};

const acts = fc.array(fc.tuple(fc.constantFrom(...Object.keys(ACTS)), fc.nat(150)), { minLength: 8, maxLength: 14 });

async function play(script) {
  const project = makeWorktreeRepo({
    config: `max_attempts: 20\ncheck: ${JSON.stringify(CHECK)}`,
    files: { "parts/0-start": "", shared: "top\n\n\n\n\n", mine: "", staged: "", ".gitignore": "ignored\n" },
    migrations: Object.fromEntries(names.map((name) => [name, shell(work(name))])),
  });
  project.must("git add .decree; git commit -qm specs; git clone -q . ../theirs");
  let [log, playing] = ["", true];
  const process = async () => {
    const { code, output } = await project.run("process");
    log += output;
    // With nobody at a terminal, a pause ends `process`.
    expect([0, 4], log).toContain(code);
    expect(output, log).not.toContain("could not");
    return code;
  };
  const night = (async () => {
    while (playing && (await process()) !== 0) await Bun.sleep(50);
  })();
  night.catch(() => {});
  for (const [index, [act, delay]] of script.entries()) {
    await Bun.sleep(delay);
    const { output } = await project.sh(ACTS[act](`word${index}x`));
    log += `--- ${act} ${index}\n${output}`;
  }
  playing = false;
  await night;
  // A merge that began in the very instant of a landing says so, and this person is too careless to look.
  if (/update_ref failed|overwritten by merge:\s+\.decree/.test(log)) {
    console.log("a merge raced a landing");
    fc.pre(false);
  }
  await project.sh("git commit -qam morning");
  // A run that began on a side branch waits to be told that its work belongs here.
  for (const run of project.inbox()) await project.run("retry", run.slice(0, -3));
  expect(await process(), log).toBe(0);

  const everything = project.must(
    "git log --all -p -m; git stash list -p; git diff --cached; grep -rh word . --exclude-dir=.git || true",
  );
  for (const index of script.keys()) expect(everything, log).toContain(`word${index}x\n`);
  const landed = project.linesOf(
    "git log --reverse --grep=^Decree-Run --format='%H %(trailers:key=Decree-Migration,valueonly)'",
  );
  expect([landed.map((line) => line.split(" ")[1]), project.ledger()], log).toEqual([names, names]);
  for (const [commit, name] of landed.map((line) => line.split(" "))) {
    const parts = project.linesOf(`git ls-tree --name-only ${commit}:parts`);
    const own = parts.find((part) => part.endsWith(name));
    expect(
      parts.filter((part) => Number.parseInt(part, 10) === Number.parseInt(own, 10)),
      log,
    ).toEqual([own]);
    const files = project.linesOf(`git show --name-only --format= ${commit} -- . ':!.decree'`);
    expect(files, log).toEqual([expect.stringMatching(`^parts/\\d+-${name}`), "shared"]);
  }
  // No commit of the person's has silently taken landed work out again.
  expect(
    project.linesOf("git ls-tree --name-only HEAD:parts").filter((part) => part.endsWith(".md")),
    log,
  ).toHaveLength(4);
}

test("whatever a person does with git during the night, nothing is lost and each landed commit passes the check", async () => {
  const numRuns = Number(process.env.DECREE_TEST_RUNS ?? 15);
  await fc.assert(fc.asyncProperty(acts, play), {
    seed: Number(process.env.DECREE_TEST_SEED ?? 12),
    numRuns,
    endOnFailure: true,
    unbiased: true,
  });
}, 900_000);
