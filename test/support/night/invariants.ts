// decree's promise, as checks on a night that is over. Each returns what it finds wrong.
import * as fs from "node:fs";
import { isRunning } from "../project.ts";
import { decree } from "./play.ts";
import { OLD_TEST, unitOf } from "./world.ts";

export async function findFaults(night) {
  const trace = fs.readFileSync(`${night.dir}/trace`, "utf8").split("\n");
  const facts = {
    ...night,
    trace,
    /** Where the trace has this event of this unit. */
    at: (event, name) => trace.flatMap((line, index) => (`${line} `.startsWith(`${event} ${name} `) ? index : [])),
    successes: Map.groupBy(
      [...night.records.values()].filter(({ outcome, title }) => outcome === "done" && !/^(Revert|Land) /.test(title)),
      unitOf,
    ),
    commits: readCommits(night.project),
  };
  const checks = [doneIsDone, nothingRunsTwice, nothingIsLost, orderHolds, onlyGoodWorkLands, personIsUndisturbed];
  return [...night.faults, ...checks.flatMap((check) => [...check(facts)]), ...(await allIsTidy(night))];
}

/** The commits that decree landed, with the files that each added, changed or deleted. */
function readCommits(project) {
  const log = project.must("git log --grep=^Decree-Run --no-renames --name-status --format='%x00%h %s%n%(trailers)'");
  return log
    .split("\0")
    .slice(1)
    .map((text) => ({
      subject: text.split("\n")[0],
      written: [...text.matchAll(/^[AM]\t(.*)/gm)].map(([, path]) => path),
    }));
}

const lineOf = (unit) => (unit ? [unit, ...lineOf(unit.parent)] : []);
const isWanted = (unit) => !lineOf(unit).some(({ skipped, undone }) => skipped || undone);

function* doneIsDone({ project, units, successes, at }) {
  const committed = project.linesOf("git ls-tree -r --name-only HEAD out");
  for (const unit of units.values()) {
    const { name, routine, lands, root } = unit;
    const isThere = project.exists(`out/${name}`);
    if (root.undone && isThere) yield `${name} was undone, but its work is in the tree`;
    if (lands && unit.skipped === true && !root.restarts && isThere)
      yield `${name} was skipped, but its work has landed`;
    if (!successes.has(name) || !isWanted(unit)) continue;
    if (!isThere) yield `${name} is done, but its work is not in the tree`;
    if (lands && !committed.includes(`out/${name}`)) yield `${name} is done, but its work is not on the branch`;
    if (unit.shares && !project.read("shared").split(/\s/).includes(`+${name}`))
      yield `a merge lost the work of ${name}`;
    const [started, ended] = [at("START", name).at(-1), at("END", name).at(-1)];
    if (!(ended > started)) yield `${name} is done, but its last try did not finish`;
    if (routine === "develop" && !(at("REVIEW-PASS", name).at(-1) > ended))
      yield `${name} is done, but was not reviewed`;
  }
}

function* nothingRunsTwice({ startedAt, units, successes, commits, trace, at }) {
  for (const [name, records] of successes) {
    const most = 1 + (units.get(name)?.root.restarts ?? 0);
    if (records.length > most) yield `${name} succeeded ${records.length} times`;
    const landings = commits.filter(({ written }) => written.includes(`out/${name}`));
    if (landings.length > most) yield `${name} landed ${landings.length} times`;
  }
  for (const { name, skipped } of units.values()) {
    if (skipped === true && at("START", name).at(-1) > at("SKIP", name).at(-1))
      yield `${name} started after it was skipped`;
  }
  const minutes = Math.floor(Date.now() / 60_000) - Math.floor(startedAt / 60_000) + 1;
  const ticks = [...successes.keys()].filter((name) => name.startsWith("tick-"));
  if (ticks.length > minutes) yield `a cron job fired ${ticks.length} times in ${minutes} minutes`;
  yield* trace.filter((line) => line.startsWith("OVERLAP"));
}

function* nothingIsLost({ project, units, successes }) {
  for (const unit of units.values()) if (isWanted(unit) && !successes.has(unit.name)) yield `${unit.name} was lost`;
  const migrations = [...units.values()].filter(({ migration }) => migration);
  if (`${project.ledger().sort()}` !== `${migrations.map(({ migration }) => migration)}`)
    yield `the ledger has ${project.ledger().sort()}`;
  for (const { migration, skipped, undone } of migrations) {
    const outcome = project.receipts().includes(migration) && project.receipt(migration).outcome;
    const expected = undone ? "undone" : skipped === true ? "skipped" : "done";
    if (outcome !== expected) yield `the receipt of ${migration} says ${outcome}, not ${expected}`;
  }
}

function* orderHolds({ units, trace, at }) {
  for (const { name, parent, after = [] } of units.values()) {
    const earlier = [parent?.name ?? [], after.map((number) => `m${number}`)].flat();
    for (const each of earlier) {
      const over = Math.min(...at("END", each), ...at("SKIP", each).map(() => 0));
      if (at("START", name)[0] < over) yield `${name} began before ${each} had ended`;
    }
  }
  yield* trace.filter((line) => line.startsWith("UNMET"));
}

function* onlyGoodWorkLands({ project, units, commits }) {
  for (const { subject, written } of commits) {
    const bad = written.filter((path) => /^(bad\/|guarded|old\.test\.sh|untracked|ignored|new-)/.test(path));
    if (bad.length > 0) yield `the commit ${subject} has ${bad}`;
    const names = written.flatMap((path) => /^out\/(.*)/.exec(path)?.[1] ?? []);
    if (new Set(names.map((name) => units.get(name)?.root)).size > 1) yield `the commit ${subject} mixes ${names}`;
    const task = names.find((name) => name.startsWith("TASK"));
    if (task && !written.some((path) => path.includes(`${task.toLowerCase()} `)))
      yield `${task} landed without its status`;
  }
  // A run in the checkout that is skipped after it was cut off leaves its work there, and says so.
  if ([...units.values()].some((unit) => !unit.lands && unit.skipped)) return;
  if (project.list("bad").length > 0) yield `failed work is in the tree: ${project.list("bad")}`;
  if (project.read("guarded") !== "") yield "the protected file was changed";
  if (project.read("old.test.sh") !== OLD_TEST) yield "the old test was weakened";
}

function* personIsUndisturbed({ project, words, mode }) {
  for (const name of ["mine", "staged", "untracked", "ignored"]) {
    if (!project.exists(name) || !project.read(name).startsWith("bedtime\n"))
      yield `the person's file ${name} was changed`;
  }
  if (!project.must("git show :staged").startsWith("bedtime\n")) yield "the person's staged change was unstaged";
  // A rollback cannot tell an edit made during an attempt from the attempt's own, so it may stash it.
  const stashes = mode === "worktree" ? "" : "git log -p -m -g refs/stash; git log -p -m";
  const kept = project.must(
    `cat mine staged shared backlog/tasks/* new-* 2>/dev/null || true; { :; ${stashes}\n} 2>/dev/null || true`,
  );
  for (const word of words) if (!kept.includes(`${word}\n`)) yield `the person's ${word} was lost`;
}

async function allIsTidy(night) {
  const { project, mode, dir } = night;
  const faults = [];
  if (!(await decree(night, "prune", "--older-than", "1h"))) faults.push("prune failed");
  if (project.linesOf("git worktree list").length > 1) faults.push("prune left a worktree");
  if ((await project.sh("git fsck --no-dangling")).code !== 0) faults.push("git fsck fails");
  const locks = [".git", ".git/refs/heads"].flatMap(project.list).filter((name) => name.endsWith(".lock"));
  // A killed `decree send` may leave its temporary file, which nothing reads.
  const outbox = project.list(".decree/outbox").filter((name) => name !== "dead" && !name.endsWith(".tmp"));
  const queued = [...project.inbox(), ...outbox];
  const expected = /^.. (mine|staged|untracked|new-|\.decree\/(processed\.md|receipts))/;
  const boardLines = project.linesOf("git diff -U0 -- backlog").filter((line) => /^[-+](?![-+]{2} )/.test(line));
  const isPersons = (row) => row.startsWith(' M "backlog/') && boardLines.every((line) => /^\+word\d+x$/.test(line));
  const rows = mode === "worktree" ? project.linesOf("git status --porcelain") : [];
  const dirty = rows.filter((row) => !expected.test(row) && !isPersons(row));
  const pids = fs.readdirSync(`${dir}/live`).map((name) => fs.readFileSync(`${dir}/live/${name}`, "utf8").trim());
  const left = [...locks, ...queued, ...dirty, ...pids.filter((pid) => pid && isRunning(pid))];
  return left.length > 0 ? [...faults, `left over: ${left}`] : faults;
}
