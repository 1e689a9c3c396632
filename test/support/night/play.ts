// What happens in a random night: runners come and go, and a person uses decree and git beside them.
import * as fs from "node:fs";
import { taskPath } from "../board.ts";
import { killWithChildren } from "../kills.ts";
import { message } from "../project.ts";
import { BRANCH } from "../repo.ts";
import { keepRecord, planUnit, readRecords, unitOf } from "./world.ts";

const STEPS = 20;
const RUNNERS = {
  process: [["process"], ["process"], ["process", "--keep-going"], ["process", "--max-runs", "2"]],
  daemon: [["daemon"]],
  team: [
    ["agent", "--all"],
    ["agent", "--all", "--drain"],
    ["agent", "ann"],
    ["agent", "bob", "--once"],
  ],
};
const NO_STEP = /No step of the chain is left/;
const CANNOT_MEND = /which this script cannot mend/;
const CRASH = /TypeError|ReferenceError|RangeError|ENOENT|EEXIST|ENOTEMPTY|panic|\n\s+at .*:\d+|could not /;

function start(night, args) {
  const child = night.project.start([...args, "--json"]);
  night.note(`RUN ${args.join(" ")} (${child.pid})`);
  const done = child.done.then((result) => {
    const { code, stdout, stderr, output } = result;
    night.note(`EXIT ${code} (${child.pid})`);
    night.log(`$ decree ${args.join(" ")} (${child.pid}) exited ${code}\n${output}`);
    const crash = CRASH.exec(output);
    if (![0, 1, 4, 130, 137, 143].includes(code) || (crash && !child.isCutOff)) {
      night.faults.push(
        `decree ${args.join(" ")} exited ${code}: ${output.slice(crash?.index).slice(0, 300)}${stderr.slice(0, 300)}`,
      );
    }
    for (const [line] of stdout.matchAll(/^\{"type":"run_finished".*\n/gm)) keepRecord(night, JSON.parse(line).record);
    child.isOver = true;
    return result;
  });
  return Object.assign(child, { done });
}

/** Runs a command, and resolves to its report if it succeeded. One that hangs is a fault. */
export async function decree(night, ...args) {
  const child = start(night, args);
  const { code, stdout } = await within(night, child, `decree ${args.join(" ")}`);
  return code === 0 && (stdout.startsWith('{"type"') || JSON.parse(stdout));
}

async function within(night, child, what) {
  const timer = setTimeout(() => {
    night.faults.push(`${what} hung`);
    child.kill("SIGKILL");
  }, 120_000);
  return await child.done.finally(() => clearTimeout(timer));
}

async function status(night) {
  const report = await decree(night, "status");
  if (!report) throw new Error("status failed");
  night.faults.push(...report.problems.map(({ cause }) => `status has a problem: ${cause}`));
  return report;
}

const migrationUnit = (night, name) => [...night.units.values()].find(({ migration }) => migration === name);

/** Each takes the night and its live runners, with the busy one listed several times. */
const COMMANDS = {
  async signal(night, runners) {
    const [runner, signal] = [
      night.random.pick(runners),
      night.random.pick(["SIGINT", "SIGTERM", "SIGKILL", "SIGKILL"]),
    ];
    night.note(`SIGNAL ${signal} (${runner?.pid})`);
    runner?.kill(signal);
  },
  async powerCut(night, runners) {
    const runner = night.random.pick(runners);
    night.note(`SIGNAL all (${runner?.pid})`);
    if (runner) await killWithChildren(runner.pid);
  },
  async send(night) {
    const { name, routine } = planUnit(night, { name: `s${night.units.size}` }, 1);
    if (night.random.chance(0.3))
      night.project.write(`.decree/inbox/${name}.md`, message({ routine, unit: name }, name));
    else if (!(await decree(night, "send", "--routine", routine, "--set", `unit=${name}`, name)))
      night.faults.push("send failed");
  },
  async cronRun(night) {
    const { id } = await decree(night, "cron", "run", "byhand");
    const name = `byhand-${id}`;
    // An id is free again once its run has been pruned.
    const restarts = (night.units.get(name)?.restarts ?? -1) + 1;
    const unit = { name, routine: "work", lands: night.mode === "worktree", restarts };
    if (id) night.units.set(unit.name, Object.assign(unit, { root: unit }));
  },
  retry: (night) => decree(night, "retry"),
  async skip(night) {
    const { dead_letters, migrations } = await status(night);
    const letters = dead_letters.filter(({ task, reason }) => !task && !NO_STEP.test(reason));
    const name = night.random.pick([...letters.map((letter) => letter.name), ...migrations.pending.slice(0, 2)]);
    if (name) await passOver(night, name);
  },
  async cancel(night) {
    const { all_running, interrupted, inbox } = await status(night);
    const name = night.random.pick([...all_running.map(({ id }) => id), ...interrupted, ...inbox.slice(0, 1)]);
    const { cancelled, migration } = name ? await decree(night, "cancel", name) : {};
    if (cancelled) night.counts.cancelled = (night.counts.cancelled ?? 0) + 1;
    if (migration) restart(night, migration);
  },
  async undo(night) {
    const name = night.random.pick(night.project.ledger().filter((each) => migrationUnit(night, each)));
    if (!name || !(await decree(night, "undo", name))) return;
    night.counts.undone = (night.counts.undone ?? 0) + 1;
    migrationUnit(night, name).undone = true;
    if (night.random.chance(0.5)) await redo(night, name);
  },
  async pause(night) {
    await decree(night, "pause");
    const before = night.project.runs();
    await Bun.sleep(200);
    // A cron job still fires, which makes its run's folder.
    const started = night.project.runs().filter((id) => !before.includes(id) && !id.includes("tick"));
    if (started.length > 0) night.faults.push(`${started} started during a pause`);
    await decree(night, night.random.pick(["resume", "resume", "stop"]));
  },
  async prune(night) {
    readRecords(night);
    if (!(await decree(night, "prune", "--older-than", night.random.pick(["0s", "1h"]))))
      night.faults.push("prune failed");
  },
  async report(night) {
    if (!(await decree(night, "report"))) night.faults.push("report failed");
  },
};

async function passOver(night, name) {
  readRecords(night);
  const { recorded = [], accepted = [], dropped = [] } = await decree(night, "skip", name);
  readRecords(night);
  const dead = [...night.records.values()].filter(({ message_id }) => dropped.includes(message_id));
  const units = [
    ...recorded.filter((each) => !accepted.includes(each)).map((each) => migrationUnit(night, each)),
    ...dead.map((record) => night.units.get(unitOf(record))).filter((unit) => unit && !unit.migration),
  ];
  for (const unit of units) {
    unit.skipped = true;
    unit.undone ||= unit.wasUndone;
    night.note(`SKIP ${unit.name}`);
  }
}

async function redo(night, name) {
  if (!(await decree(night, "retry", name, "-m", "Once more."))) return night.faults.push(`retry ${name} failed`);
  const unit = migrationUnit(night, name);
  [unit.wasUndone, unit.undone] = [unit.wasUndone || unit.undone, false];
  restart(night, name);
}

/** Gives up a chain whose work can no longer land, and has it run afresh if it is a migration's. */
async function dropChain(night, letter, migration) {
  readRecords(night);
  const first = [...night.records.values()].findLast(
    ({ message_id }) => message_id === letter.replace(/\d+\.md$/, "0"),
  );
  await decree(night, "skip", letter);
  if (migration) await redo(night, migration);
  else night.units.get(unitOf(first)).skipped = "once";
}

/** The person has asked for a migration's chain to start afresh. */
function restart(night, name) {
  const root = migrationUnit(night, name);
  root.restarts++;
  for (const unit of night.units.values()) if (unit.root === root && unit.skipped) unit.skipped = "once";
}

/** The person's bash, which writes a word that must never be lost. A git command may meet decree's lock, and fail. */
const again = (command) => `for _ in $(seq 200); do ${command} && break; sleep 0.05; done`;
const GIT = {
  edit: (word) => `echo ${word} >>mine`,
  create: (word) => `echo ${word} >new-${word}`,
  stage: (word) => `echo ${word} >>staged; git add staged`,
  commit: (word) => `echo ${word} >>mine; git commit -qm ${word} mine`,
  branch: (word) => `echo ${word} >>mine; git branch -m ${BRANCH} side && sleep 0.3 && git branch -m side ${BRANCH}`,
  pull: (word) => `echo ${word} >>mine; git commit -qm ${word} staged
    (cd ../theirs; touch their-${word}; git add .; git commit -qm ${word}); git pull -q --no-rebase --no-edit -X ours ../theirs
    [ ! -e .git/MERGE_HEAD ] || ${again("git commit -q --no-edit")}`,
};
/** These would take up, or put away, the unfinished work of a run in the checkout. */
const GIT_BESIDE_WORKTREES = {
  inTheWay: (word) => `echo ${word} >>shared`,
  commitAll: (word) => `echo ${word} >>mine; git commit -qam ${word}`,
  amend: (word) => `echo ${word} >>mine; git commit -q --amend --only --no-edit --date=2001-01-01T00:00`,
  stash: (word) => `echo ${word} >>mine; git stash push -q mine && sleep 0.1 && ${again("git stash pop -q")}`,
  rebase: (word) => `echo ${word} >>mine; git commit -qam ${word} && git rebase -q -f --exec 'sleep 0.2' HEAD~1
    ${again("{ [ ! -d .git/rebase-merge ] || git rebase --abort; }")}`,
  editTask: (word, number) => `echo ${word} >>"${taskPath(number)}"`,
  bisect: (word) => `echo ${word} >>mine; git bisect start; sleep 0.3; rm .git/BISECT_*`,
};

async function useGit(night) {
  const acts = { ...GIT, ...(night.mode === "worktree" && GIT_BESIDE_WORKTREES) };
  const [act, word] = [night.random.pick(Object.keys(acts)), `word${night.words.length}x`];
  night.words.push(word);
  night.note(`GIT ${act} ${word}`);
  night.log(`$ ${act} ${word}\n${(await night.project.sh(acts[act](word, night.random.pick([1, 2, 3])))).output}`);
}

const WEIGHTS = {
  signal: 5,
  powerCut: 1,
  send: 1,
  cronRun: 1,
  retry: 2,
  skip: 1,
  cancel: 2,
  undo: 2,
  pause: 1,
  prune: 1,
  report: 1,
  git: 6,
  idle: 1,
};
const ACTS = Object.entries(WEIGHTS).flatMap(([act, weight]) => Array(weight).fill(act));

export async function playNight(night) {
  const { random, dir } = night;
  const runners = {};
  const live = () => Object.values(runners).filter((runner) => !runner.isOver);
  for (let step = 0; step < STEPS; step++) {
    for (const [kind, choices] of Object.entries(RUNNERS)) {
      const [args, wanted] = [random.pick(choices), random.chance(0.6)];
      if (wanted && runners[kind]?.isOver !== false)
        runners[kind] = Object.assign(start(night, args), { isOver: false });
    }
    // Most acts should come just as a try ends, among the gates, the landing and the record, on a slow machine too.
    const ends = () => [...fs.readFileSync(`${dir}/trace`, "utf8").matchAll(/^(?:END|REVIEW).* by (\d+)$/gm)];
    for (let [before, waits] = [ends().length, 0]; waits < 15 && ends().length === before; waits++) await Bun.sleep(20);
    const busy = live().filter(({ pid }) => `${pid}` === ends().at(-1)?.[1]);
    await Bun.sleep(random.next() ** 2 * 200);
    const act = random.pick(ACTS);
    night.counts[act] = (night.counts[act] ?? 0) + 1;
    if (act === "git") await useGit(night);
    else
      await COMMANDS[act]?.(
        night,
        [...live(), ...busy, ...busy, ...busy].filter(({ isOver }) => !isOver),
      );
  }
  for (const runner of live()) runner.kill(random.pick(["SIGTERM", "SIGKILL"]));
  await Promise.all(Object.values(runners).map((runner) => within(night, runner, "a runner that was told to stop")));
}

/** Does what `status` advises, until no work is left. */
export async function playMorning(night) {
  const { project } = night;
  night.note("MORNING");
  let report = await status(night);
  if (report.running || report.daemon || report.workers.length > 0)
    night.faults.push("status shows a runner that has ended");
  for (let round = 0; round < 10; round++) {
    if (night.mode === "worktree") await project.sh("git commit -qm morning shared backlog");
    const cancelled = project.list(".decree/inbox/skipped").map((name) => name.slice(0, -3));
    // Work that began while the branch had another name waits to be told that it belongs here.
    const advised = report.advice.flatMap(({ cause, next }) =>
      /branch/.test(cause) ? (/decree retry ([\w.-]+)/.exec(next)?.[1] ?? []) : [],
    );
    const elsewhere = [
      ...advised,
      ...report.all_waiting.flatMap(({ id, reason }) => (/branch/.test(reason) ? id : [])),
    ];
    for (const name of [...cancelled, ...elsewhere]) await decree(night, "retry", name);
    for (const unit of advised.map((name) => migrationUnit(night, name))) if (unit?.skipped) unit.skipped = "once";
    for (const { name, migration, reason } of report.dead_letters) {
      if (NO_STEP.test(reason)) await dropChain(night, name, migration);
      if (CANNOT_MEND.test(reason)) await passOver(night, name);
    }
    if (report.dead.length > 0) await decree(night, "retry");
    // Work that needs an undone migration cannot run.
    for (const { undone, migration } of round > 0 && report.migrations.pending.length > 0 ? night.units.values() : [])
      if (undone) await redo(night, migration);
    await decree(night, "process");
    if (openTasks(night).length > 0 || report.agents.length > 0) await decree(night, "agent", "--all", "--drain");
    report = await status(night);
    const left = [report.inbox, report.dead, report.migrations.pending, report.interrupted, openTasks(night)].flat();
    if (left.length === 0) return readRecords(night);
  }
  night.faults.push(
    `the work never ended: ${report.advice.map(({ cause }) => cause).filter((cause) => !/^Flag/.test(cause))}`,
  );
}

function openTasks({ project }) {
  return project
    .list("backlog/tasks")
    .filter((name) => !project.read(`backlog/tasks/${name}`).includes("status: Done"));
}
