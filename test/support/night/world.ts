// The project of a random night: its work, all planned from the seed, and what is known to have happened to it.
import * as fs from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { boardConfig, boardFiles, withBacklogCli } from "../board.ts";
import { message } from "../project.ts";
import { makeRepo } from "../repo.ts";

export const AGENTS = ["ann", "bob"];
const BOARD = 'statuses: ["To Do", "In Progress", "Done"]\ntask_prefix: "task"\n';
export const OLD_TEST = "test -e guarded\n";

/** What a try can do wrong; see unit.sh. Only an AI meets the gates beyond the check. */
const SHELL_TRIES = ["fail", "red"];
const AI_TRIES = [...SHELL_TRIES, "sloppy", "protected", "ledger", "weaken", "limit", "limit", "logout", "blocked"];

function seeded(seed) {
  const numbers = fc.sample(fc.nat(999_999), { seed, numRuns: 3000, unbiased: true });
  const next = () => numbers.pop() / 1e6;
  const pick = (items) => items[Math.floor(next() * items.length)];
  return { next, pick, chance: (share) => next() < share };
}

/** In a `mixed` night, as in a new project, messages and cron jobs work in the checkout and the rest in worktrees. */
export function makeNight(seed) {
  const random = seeded(seed);
  const mode = ["worktree", "mixed", "worktree", "checkout"][seed % 4];
  const project = withBacklogCli(makeProject(mode, random.chance(0.5)));
  const dir = join(project.home, "night");
  for (const name of ["plans", "tries", "live"]) fs.mkdirSync(join(dir, name), { recursive: true });
  const night = {
    ...{ seed, mode, random, project, dir, startedAt: Date.now() },
    /** By name: `{name, root, parent, routine, needs, kids, lands, shares, restarts, skipped}`. */
    units: new Map(),
    /** Each `run.json` that was seen, since `prune` deletes them. */
    records: new Map(),
    /** The words that the person has written, by file. */
    words: [],
    faults: [],
    counts: {},
    note: (line) => fs.appendFileSync(join(dir, "trace"), `${line}\n`),
    log: (text) => fs.appendFileSync(join(dir, "log"), `${text}\n`),
  };
  night.note("BEGIN");
  fs.writeFileSync(join(dir, "old.test.sh"), OLD_TEST);
  for (const job of ["tick", "byhand"]) fs.writeFileSync(join(dir, "plans", job), "0\n\n\n\n");
  writeWork(night);
  project.commit("work");
  project.must(`git clone -q . ../theirs; echo bedtime >>mine; echo bedtime >>staged; git add staged
    echo bedtime >untracked; echo bedtime >ignored`);
  return night;
}

function makeProject(mode, hasFallback) {
  const script = (name) => fs.readFileSync(join(import.meta.dir, name), "utf8");
  const workspace = (applies) => (applies ? "workspace: worktree" : "");
  const project = makeRepo({
    env: { LETSDO_RETRY_BASE: "0", LETSDO_WAIT_SECONDS: "1" },
    routines: { work: 'case $unit in tick | byhand) exec unit "$unit-$message_id" ;; esac; exec unit "$unit"' },
    files: { mine: "", staged: "", guarded: "", shared: "+\n.\n.\n.\n.\n", ".gitignore": "ignored\n" },
    configure: () => `ai: {tool: claude, fallback: [${hasFallback ? "pi" : ""}]}
${workspace(mode !== "checkout")}
check: '! ls bad/"\${task:-$unit}".red 2>/dev/null && sh old.test.sh && ! grep "^<<<<" shared'
protect: [guarded]
max_retries: 3
keep_awake: false
notify: echo "$DECREE_EVENT" >>"$HOME/night/notices"
hooks: {beforeEach: git-baseline, afterEach: git-stash-changes}
routines:
  develop: {enabled: true, review: true, ${workspace(mode !== "checkout")}}
  work: {enabled: true, ${workspace(mode === "worktree")}}
`,
  });
  project.write("old.test.sh", OLD_TEST);
  for (const name of ["claude", "pi"]) project.program(name, script("ai.sh"));
  project.program("unit", script("unit.sh"));
  return project;
}

function writeWork(night) {
  const { project, random, mode } = night;
  const lands = mode !== "checkout";
  for (const number of [1, 2, 3, 4]) {
    const { name, routine } = planUnit(night, { name: `m${number}`, lands });
    const needs = random.chance(0.4) ? { needs: number > 2 ? "[01]" : "[]" } : {};
    night.units.get(name).migration = `0${number}.md`;
    night.units.get(name).after = needs.needs ? [1].slice(0, number > 2 ? 1 : 0) : [1, 2, 3].slice(0, number - 1);
    project.write(`.decree/migrations/0${number}.md`, message({ routine, unit: name, ...needs }, `${name}\n`));
  }
  const tasks = [1, 2, 3].map((number) => {
    const needs = number > 1 && random.chance(0.4) ? [`TASK-${random.pick([1, number - 1])}`] : [];
    planUnit(night, { name: `TASK-${number}`, routine: "develop", needs, lands }, 2);
    return [number, { assignee: `['@${random.pick(AGENTS)}']`, dependencies: `[${needs}]` }];
  });
  const files = {
    ...boardFiles(Object.fromEntries(tasks)),
    "backlog/config.yml": boardConfig(BOARD).replace("filesystem_only: true\n", ""),
    ".decree/cron/tick.md": message({ cron: '"* * * * *"', routine: "work", unit: "tick" }, "tick\n"),
    ".decree/cron/byhand.md": message(
      { cron: '"@daily"', enabled: false, routine: "work", unit: "byhand" },
      "byhand\n",
    ),
  };
  for (const agent of AGENTS) files[`agents/${agent}.md`] = message({ jobs: lands ? 2 : 1 }, "Do the task.\n");
  for (const [name, text] of Object.entries(files)) project.write(name, text);
}

/** Plans a unit and its follow-ups. `lands` says that its work is committed; a message's follows from its routine. */
export function planUnit(night, { name, parent, needs = [], ...given }, depth = 0) {
  const { random, mode, dir } = night;
  // A message's chain keeps to one routine, and so to one workspace.
  const inherited = parent && !/^m/.test(name) ? parent.routine : undefined;
  const routine = given.routine ?? inherited ?? random.pick(["work", "develop"]);
  const lands = given.lands ?? parent?.lands ?? (mode === "worktree" || (mode === "mixed" && routine === "develop"));
  const unit = { name, parent, routine, lands, restarts: 0, shares: lands && random.chance(0.35) };
  unit.root = parent?.root ?? unit;
  night.units.set(name, unit);
  const kinds = routine === "work" ? SHELL_TRIES : [...AI_TRIES, ...(name.startsWith("TASK") ? ["unfinished"] : [])];
  const tries = Array.from({ length: random.pick([0, 0, 0, 1, 1, 2, 3]) }, () => random.pick(kinds));
  const count = depth < 2 ? random.pick(depth === 0 ? [0, 0, 0, 1, 2] : [0, 0, 0, 1]) : 0;
  const kids = Array.from({ length: count }, (_, at) =>
    planUnit(night, { name: `${name}_${at}`, parent: unit }, depth + 1),
  );
  const lines = [[random.pick([0, 0, 0.05, 0.2])], tries, kids.map((kid) => `${kid.name}:${kid.routine}`), needs];
  fs.writeFileSync(join(dir, "plans", name), lines.map((words) => `${words.join(" ")}\n`).join(""));
  if (unit.shares) fs.writeFileSync(join(dir, "plans", `${name}.shares`), "");
  return unit;
}

/** The unit that a run worked on. Each firing of a cron job is one of its own. */
export const unitOf = ({ task, title, message_id }) =>
  task ?? (["tick", "byhand"].includes(title) ? `${title}-${message_id}` : title);

export function keepRecord({ records }, record) {
  records.set([record.message_id, unitOf(record), record.start, record.outcome].join(" "), record);
}

export function readRecords(night) {
  const { project } = night;
  for (const path of new Bun.Glob("*/run*.json").scanSync(project.path(".decree/runs"))) {
    try {
      keepRecord(night, JSON.parse(project.read(`.decree/runs/${path}`)));
    } catch (error) {
      // A retry has renamed it.
      if (error.code !== "ENOENT") throw error;
    }
  }
}
