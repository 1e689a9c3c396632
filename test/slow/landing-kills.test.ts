import { expect, test } from "bun:test";
import * as fs from "node:fs";
import fc from "fast-check";
import { killWithChildren } from "../support/kills.ts";
import { makeWorktreeRepo, shell } from "../support/worktrees.ts";

const KILLS = Number(process.env.DECREE_TEST_KILLS ?? 240);
const names = Array.from({ length: 10 }, (_, n) => `${n + 10}.md`);

// Each migration edits, deletes, links, changes a mode, and swaps a file with a folder. It may safely run twice.
const work = (n) =>
  [
    `grep -q ${n} list || echo ${n} >>list; mkdir -p d${n}; for f in $(seq 20); do echo ${n} >d${n}/$f; done`,
    `rm -rf d${n - 1} swap; ln -sfn d${n} link; chmod ${n % 2 ? "+x" : "-x"} tool`,
    n % 2 ? `echo ${n} >swap` : `mkdir swap; echo ${n} >swap/file`,
  ].join("; ");

function makeDirtyCheckout() {
  const project = makeWorktreeRepo({
    config: "max_attempts: 1000\ncheck: test -s list",
    files: { list: "", tool: "", edited: "", staged: "", gone: "", mode: "", ".gitignore": "ignored\n" },
    migrations: Object.fromEntries(names.map((name, n) => [name, shell(work(n + 10))])),
  });
  project.must(`echo a >edited; echo b >staged; git add staged .decree/migrations/12.md; echo c >>staged; rm gone
    chmod +x mode; printf 'd\\r\\n' >new; echo e >ignored; touch meant; git add -N meant`);
  return project;
}

const MINE = "edited staged gone mode new ignored meant";
const personsState = (project) =>
  project.must(`export GIT_OPTIONAL_LOCKS=0; git status --porcelain=2 --ignored -- ${MINE}
    cat edited staged new ignored; ls -i edited staged new ignored`);

test("after kills of decree and its git, each migration is on the branch once and the person's work is as it was", async () => {
  const plans = fc.sample(fc.tuple(fc.nat(5), fc.nat(1000)), { seed: 12, numRuns: KILLS * 20, unbiased: true });
  const count = { kills: 0, withChild: 0, inLanding: 0 };
  // How long a run and a landing take here, so that the kills are spread over them on any machine.
  const spans = { run: 0, landing: 0 };
  while (count.kills < KILLS) {
    const project = makeDirtyCheckout();
    const before = personsState(project);
    const isLanding = () => project.exists(".git/index.lock");
    if (spans.run === 0) {
      const [start, first] = [performance.now(), project.start(["process", "--max-runs", "3"])];
      for (let over = false, at = start; !over; at = performance.now()) {
        over = await Promise.race([first.done, Bun.sleep(1)]);
        if (isLanding()) spans.landing += (performance.now() - at) / 3;
      }
      spans.run = (performance.now() - start) / 3;
    }
    for (;;) {
      const [aim, share] = plans.pop();
      const decree = project.start(["process"]);
      const ended = (ms) => Promise.race([decree.done, Bun.sleep(ms)]);
      const cutOff = isLanding();
      // Half the kills aim at a landing, or at the recovery of one.
      if (aim < 3) while (!isLanding() && !(await ended(1)));
      const over = await ended(((aim < 3 && !cutOff ? spans.landing : spans.run) * share) / 800);
      // One in six spares git, which then goes on beside the next decree.
      if (!over && aim === 5) decree.kill("SIGKILL");
      else if (!over) count.withChild += (await killWithChildren(decree.pid)) > 1;
      const { code, output } = await decree.done;
      if (code === 0) break;
      expect(code, output).toBe(137);
      count.kills++;
      count.inLanding += isLanding();
    }
    const trailers = project.linesOf("git log --reverse --format='%(trailers:key=Decree-Migration,valueonly)'");
    expect([trailers, project.subjects().length, project.ledger()]).toEqual([names, names.length, names]);
    expect(personsState(project)).toBe(before);
    expect(
      project.linesOf("git status --porcelain --no-renames").filter((row) => !MINE.split(" ").includes(row.slice(3))),
    ).toEqual([]);
    const commits = project.linesOf("git rev-list --reverse HEAD").slice(1);
    const records = names.map((name) => project.record(`${name.slice(0, 2)}-0`));
    expect(records.map(({ outcome, commit }) => [outcome, commit])).toEqual(commits.map((commit) => ["done", commit]));
    expect(project.lines("list")).toEqual(names.map((name) => name.slice(0, 2)));
    const locks = fs.readdirSync(project.path(".git"), { recursive: true }).filter((path) => path.endsWith(".lock"));
    expect(locks.filter((path) => /^(index|HEAD|packed-refs|refs\/heads)/.test(path))).toEqual([]);
    expect([project.inbox(), project.dead(), project.exists(".decree/outbox/.landing")]).toEqual([[], [], false]);
    project.must("git fsck --no-dangling 2>&1; git commit -qam mine");
  }
  console.log(count);
  expect(count.inLanding).toBeGreaterThan(KILLS / 10);
  expect(count.withChild).toBeGreaterThan(KILLS / 10);
}, 900_000);

test("an undo that is killed at any instant has landed whole or not at all", async () => {
  const shares = fc.sample(fc.nat(1000), { seed: 15, numRuns: Math.ceil(KILLS / 6), unbiased: true });
  const project = makeDirtyCheckout();
  await project.exits(0, "process");
  const before = personsState(project);
  const isLanding = () => project.exists(".git/index.lock");
  let [span, inLanding] = [0, 0];
  for (const [round, share] of [Infinity, ...shares].entries()) {
    const [start, undo] = [performance.now(), project.start(["undo", "19"])];
    const ended = (ms) => Promise.race([undo.done, Bun.sleep(ms)]);
    if (round % 2) while (!isLanding() && !(await ended(1)));
    if (round > 0 && !(await ended((span * share) / (round % 2 ? 5000 : 1000)))) await killWithChildren(undo.pid);
    await undo.done;
    span ||= performance.now() - start;
    inLanding += isLanding();
    await project.exits(0, "process");
    const isUndone = project.receipt("19.md").outcome === "undone";
    expect([project.exists("d19"), project.subjects().length]).toEqual([!isUndone, 10 + 2 * round + isUndone]);
    expect([personsState(project), project.must("git status --porcelain .decree list 'd1*'")]).toEqual([before, ""]);
    if (!isUndone) await project.exits(0, "undo", "19");
    await project.exits(0, "retry", "19");
    await project.exits(0, "process");
  }
  expect(inLanding).toBeGreaterThan(0);
}, 600_000);
