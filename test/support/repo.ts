import { expect } from "bun:test";
import * as fs from "node:fs";
import { join, relative } from "node:path";
import { shellWord } from "../../src/os/text.ts";
import { fakeAi } from "./fake-ai.ts";
import { decreeBin, makeProject, message, routine, waitFor } from "./project.ts";

const CONFIG = ".decree/config.yml";

/** No message of decree's holds this word by chance, as it might hold "main". */
export const BRANCH = "nightshift";
/** A usage limit of this many seconds outlasts any test. */
export const FAR = 7200;

/** Bash that adds the message's last line to `project.ran()`. The list lies where git and rollbacks cannot reach. */
export const NOTE = 'tail -n 1 "$message_file" >>"$HOME/ran"';
/** Bash that stands still from `project.held()` until `project.release()`, and never again after that. */
export const HOLD = 'touch "$HOME/held"; for _ in $(seq 1500); do [ ! -e "$HOME/go" ] || break; sleep 0.02; done';

/** A fake AI's turn that ends with a verdict. */
export const passes = (turn = {}) => ({ text: "Made it.\nVERDICT: PASS", ...turn });
export const fails = (turn = {}) => ({ text: "Could not.\nVERDICT: FAIL", ...turn });

/** The text of a config without the keys that turn worktrees on. */
export const inCheckout = (text) => text.replace(/^ *workspace:.*\n/gm, "");

/** The text of a config without the key that turns the review on. */
export const unreviewed = (text) => text.replace(/^ *review: true\n/gm, "");

/** A message for this routine, whose body is one line. */
export const forRoutine = (name, line) => message({ routine: name }, `${line}\n`);

/** The session that each call of a fake claude resumed, or false. */
export const resumed = (ai) =>
  ai.calls().map(({ args }) => args.includes("--resume") && args[args.indexOf("--resume") + 1]);

/**
 * A project as `decree init --ai claude` sets it up in a git repository, all committed on BRANCH, but with its runs
 * in the checkout and not reviewed. The routine `note` is always there.
 * `spec` is makeProject's, without `config`, and with:
 *
 * - `turns` for the fake claude, which is `project.ai`
 * - `configure`, a function from the text of init's config to the text to use
 * - `top`, the way from the project up to the repository's top; `git: false` makes no repository
 * - `initWith`, the binary that sets it up
 */
export function makeRepo({
  turns,
  configure = (text) => text,
  top = ".",
  git = true,
  initWith = decreeBin,
  ...spec
} = {}) {
  const { routines, migrations, inbox, files, ...rest } = spec;
  const project = withHelpers(makeProject({ ...rest, bare: true }), turns);
  initialise(project, { initWith, git, top }, rest);
  const writeAll = (entries, pathOf, textOf = (text) => text) => {
    for (const [name, text] of Object.entries(entries ?? {})) project.write(pathOf(name), textOf(text));
  };
  writeAll({ note: NOTE, ...routines }, (name) => `.decree/routines/${name}.sh`, routine);
  writeAll(migrations, (name) => `.decree/migrations/${name}`);
  writeAll(inbox, (name) => `.decree/inbox/${name}`);
  writeAll(files, (name) => name);
  project.write(CONFIG, configure(unreviewed(inCheckout(project.read(CONFIG)))));
  // Otherwise the first run would register the routines, and so leave the config uncommitted.
  syncRoutines(project, initWith, routines, files);
  if (git) project.commit("start");
  return project;
}

/** What `initialise` has made, by all that it depends on. */
const initialised = new Map();

/** Runs `git init` and `decree init`, or writes what they made for an earlier project of the same kind. */
function initialise(project, { initWith, git, top }, spec) {
  const key = JSON.stringify([initWith, git, top, spec]);
  if (initialised.has(key)) return writeTree(project.dir, initialised.get(key));
  if (git) project.must(`git init -q -b ${BRANCH} ${top}; rm -f ${top}/.git/hooks/*.sample`);
  project.must(`${shellWord(initWith)} init --ai claude`);
  initialised.set(
    key,
    [".decree", ...(git ? [`${top}/.git`] : [])].flatMap((path) => readTree(project.dir, path)),
  );
}

/** The files and folders at and below `path`, each folder before its contents. */
function readTree(root, path) {
  const stats = fs.statSync(join(root, path));
  if (stats.isFile()) return [{ path, mode: stats.mode, bytes: fs.readFileSync(join(root, path)) }];
  return [{ path }, ...fs.readdirSync(join(root, path)).flatMap((name) => readTree(root, join(path, name)))];
}

function writeTree(root, entries) {
  for (const { path, mode, bytes } of entries) {
    if (bytes) fs.writeFileSync(join(root, path), bytes, { mode });
    else fs.mkdirSync(join(root, path));
  }
}

/** The configs that `syncRoutines` has made, by all that they depend on. */
const syncedConfigs = new Map();

/** Runs `decree routine-sync`, or writes the config that it made of the same config and routines before. */
function syncRoutines(project, binary, routines = {}, files = {}) {
  const mayBeRoutines = Object.entries(files).filter(([name]) => /\.(sh|md)$/i.test(name));
  const key = JSON.stringify([binary, project.read(CONFIG), Object.keys(routines), mayBeRoutines]);
  if (syncedConfigs.has(key)) return project.write(CONFIG, syncedConfigs.get(key));
  project.must(`${shellWord(binary)} routine-sync`);
  syncedConfigs.set(key, project.read(CONFIG));
}

/** A fresh clone, with a home folder and a fake claude of its own. */
export function cloneOf(project, turns) {
  const clone = withHelpers(makeProject({ bare: true }), turns);
  clone.must(`git clone -q ${shellWord(project.dir)} .`);
  return clone;
}

function withHelpers(project, turns = [passes()]) {
  const inHome = (name) => relative(project.dir, join(project.home, name));
  /** Runs bash that must succeed, and returns its stdout. */
  const must = (command) => {
    const run = Bun.spawnSync(["bash", "-ec", command], { cwd: project.dir, env: project.env });
    if (!run.success) throw new Error(`${command} exited ${run.exitCode}:\n${run.stdout}${run.stderr}`);
    return run.stdout.toString();
  };
  const linesOf = (command) => must(command).split("\n").filter(Boolean);
  return Object.assign(project, {
    ai: fakeAi(project, turns),
    inHome,
    must,
    linesOf,
    commit: (subject) => must(`git add -A; git -c maintenance.auto=false commit -qm ${shellWord(subject)}`),
    stashes: () => linesOf("git stash list --format=%gs"),
    ran: () => project.lines(inHome("ran")),
    held: () => waitFor(() => project.exists(inHome("held")), "a script to hold still"),
    release: () => project.write(inHome("go"), ""),
    receipts: () => project.list(".decree/receipts").map((name) => name.replace(/\.json$/, "")),
    receipt: (name) => JSON.parse(project.read(`.decree/receipts/${name}.json`)),
    /** The texts of the flags that `status` shows, one a line. */
    flags: async () => ((await project.json("status")).flags ?? []).map(({ text }) => text).join("\n"),
    /** Runs decree, expects this exit code, and returns all that it printed. */
    async exits(code, ...args) {
      const run = await project.run(...args);
      expect(run.code, `decree ${args.join(" ")} printed:\n${run.output}`).toBe(code);
      return run.output;
    },
  });
}

/** Starts `process`, and returns it once it waits out a usage limit. */
export async function startWaiting(project) {
  const running = project.start(["process"]);
  await waitFor(() => running.seen.stderr.includes("Waiting until"), "a usage-limit wait");
  return running;
}

/** Starts `process`, and returns it once a script has come to HOLD. */
export async function startHeld(project) {
  const running = project.start(["process"]);
  await project.held();
  return running;
}

export function stop(running, signal = "SIGINT") {
  running.kill(signal);
  return running.done;
}

/** The bytes of all files below a folder. */
export const sizeOf = (dir) =>
  fs.readdirSync(dir, { recursive: true }).reduce((sum, name) => sum + fs.lstatSync(join(dir, name)).size, 0);
