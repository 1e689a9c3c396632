import * as fs from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { distBinary, repoRoot } from "../../scripts/compile.ts";
import { projectAt } from "../../src/project/layout.ts";

export { repoRoot };
export const decreeBin = distBinary;
export const sharedDir = join(repoRoot, "../shared");

const scratch = fs.realpathSync(fs.mkdtempSync(join(tmpdir(), "decree-test-")));
// Tests that call decree's functions keep private state here too, and not in the real home folder.
process.env.XDG_STATE_HOME = join(scratch, "state");
const started = new Set<Bun.Subprocess>();

export function scratchDir() {
  // A parallel worker removes the scratch folder after each file that it runs.
  if (!fs.existsSync(toolsPath)) linkTools();
  return fs.mkdtempSync(join(scratch, "t"));
}

export const removeScratch = () => fs.rmSync(scratch, { recursive: true, force: true });

export async function endStartedProcesses() {
  for (const child of started) child.kill("SIGTERM");
  const force = setTimeout(() => [...started].map((child) => child.kill("SIGKILL")), 8000);
  await Promise.all([...started].map((child) => child.exited));
  clearTimeout(force);
  started.clear();
}

// Tests see these programs and no others, so none can come across an AI CLI that the machine has.
const TOOLS =
  `awk basename bash cat chmod cmp comm cp cut date dd diff dirname env expr false find git grep head kill ln ls
  mkdir mkfifo mktemp mv od paste printf ps readlink realpath rm rmdir sed seq setsid sh sleep sort stat stty tail tee test
  touch tr true uname uniq wc xargs yes`.split(/\s+/);

export const toolsPath = join(scratch, "tools");

function linkTools() {
  fs.mkdirSync(toolsPath, { recursive: true });
  for (const name of TOOLS) {
    const found = Bun.which(name);
    if (found) fs.symlinkSync(found, join(toolsPath, name));
  }
  // macOS has no setsid, but its Perl can do the same.
  if (!Bun.which("setsid")) {
    const script = `#!${Bun.which("perl")}\nuse POSIX "setsid";\nsetsid();\nexec @ARGV;\n`;
    fs.writeFileSync(join(toolsPath, "setsid"), script, { mode: 0o755 });
  }
}

/** A routine with the usual header and pre-check. */
export const routine = (body, description = "Does a test's work.") =>
  `#!/usr/bin/env bash\n# Test\n#\n# ${description}\nset -eu\nif [ "\${DECREE_PRE_CHECK:-}" = true ]; then exit 0; fi\n${body}\n`;

/** A message with these fields, each value as YAML text. */
export const message = (fields, body = "Do it.\n") =>
  `---\n${Object.entries(fields)
    .map(([key, value]) => `${key}: ${value}\n`)
    .join("")}---\n${body}`;

export async function waitFor(condition, what = String(condition), timeoutMs = 20_000) {
  for (const deadline = Date.now() + timeoutMs; Date.now() < deadline; await Bun.sleep(10)) {
    const value = await condition();
    if (value) return value;
  }
  throw new Error(`timed out waiting for ${what}`);
}

/**
 * A throwaway project. `routines` maps names to script bodies, `migrations` and `inbox` map file names to text, `files`
 * maps paths from the root, and `programs` maps names to bash scripts that go on PATH. `bare` leaves out `.decree/`.
 */
export function makeProject(spec = {}) {
  const base = scratchDir();
  const [dir, home, bin] = [spec.folder ?? "project", "home", "bin"].map((name) => join(base, name));
  for (const each of [dir, home, bin]) fs.mkdirSync(each, { recursive: true });
  const env = {
    PATH: `${bin}:${toolsPath}`,
    HOME: home,
    XDG_STATE_HOME: process.env.XDG_STATE_HOME,
    TZ: "UTC",
    LANG: "C.UTF-8",
    ...Object.fromEntries(
      ["AUTHOR", "COMMITTER"].flatMap((who) => [
        [`GIT_${who}_NAME`, "test"],
        [`GIT_${who}_EMAIL`, "test@example.com"],
      ]),
    ),
    ...spec.env,
  };
  const path = (name) => join(dir, name);
  const spawn = (argv, options = {}) => {
    const child = Bun.spawn(argv, {
      cwd: path(options.cwd ?? "."),
      env: { ...env, ...options.env },
      stdin: options.input === undefined ? "ignore" : Buffer.from(options.input),
      stdout: "pipe",
      stderr: "pipe",
    });
    started.add(child);
    const seen = { stdout: "", stderr: "" };
    const reading = ["stdout", "stderr"].map(async (name) => {
      const decoder = new TextDecoder();
      for await (const chunk of child[name]) seen[name] += decoder.decode(chunk, { stream: true });
    });
    const done = Promise.all([child.exited, ...reading]).then(([code]) => {
      started.delete(child);
      return { code, ...seen, output: seen.stdout + seen.stderr };
    });
    return { pid: child.pid, kill: (signal) => child.kill(signal), seen, done };
  };
  const project = {
    dir,
    home,
    bin,
    env,
    path,
    write(name, text) {
      fs.mkdirSync(dirname(path(name)), { recursive: true });
      fs.writeFileSync(path(name), text);
    },
    program: (name, body) => fs.writeFileSync(join(bin, name), `#!/usr/bin/env bash\n${body}\n`, { mode: 0o755 }),
    exists: (name) => fs.existsSync(path(name)),
    read: (name) => fs.readFileSync(path(name), "utf8"),
    lines: (name) => (project.exists(name) ? project.read(name).split("\n").filter(Boolean) : []),
    list: (name) => (project.exists(name) ? fs.readdirSync(path(name)).sort() : []),
    /** A path in the private state. */
    state: (name = "") => join(projectAt(dir).state, name),
    ledger: () => project.lines(".decree/processed.md"),
    inbox: () => project.list(".decree/inbox").filter((name) => name.endsWith(".md")),
    dead: () => project.list(".decree/inbox/dead"),
    runs: () => project.list(".decree/runs"),
    /** The folder, from the root, of the last run whose id ends with `suffix`. */
    runDir: (suffix) => `.decree/runs/${project.runs().findLast((id) => id.endsWith(suffix))}`,
    record: (suffix) => JSON.parse(project.read(`${project.runDir(suffix)}/run.json`)),
    /** Starts decree: `{pid, kill, seen: {stdout, stderr}, done}`. Options: `cwd`, `env`, `input`. */
    start: (args, options) => spawn([decreeBin, ...args], options),
    /** Runs decree to its end: `{code, stdout, stderr, output}`. */
    run: (...args) => project.start(args).done,
    json: async (...args) => JSON.parse((await project.run(...args, "--json")).stdout),
    /** Resolves to the wait that `status` shows, once there is one. */
    waiting: () => waitFor(async () => (await project.json("status")).waiting, "a wait"),
    /** Ends the saved wait of a run that has no runner. */
    endWait: async () => project.run("retry", (await project.waiting()).id),
    /** Runs a bash command in the project, with the binary's path in `$DECREE`. */
    sh: (command) => spawn(["bash", "-c", command], { env: { DECREE: decreeBin } }).done,
  };
  if (!spec.bare) project.write(".decree/config.yml", spec.config ?? "");
  const each = (entries, use) => Object.entries(entries ?? {}).map(([name, text]) => use(name, text));
  each(spec.routines, (name, body) => project.write(`.decree/routines/${name}.sh`, routine(body)));
  each(spec.migrations, (name, text) => project.write(`.decree/migrations/${name}`, text));
  each(spec.inbox, (name, text) => project.write(`.decree/inbox/${name}`, text));
  each(spec.files, project.write);
  each(spec.programs, project.program);
  return project;
}

/** Starts decree in a real pseudo-terminal: `{pid, type, resize, raw, text, sees, kill, exited}`. */
export function startInTerminal(project, args, { cols = 100, rows = 30, env = {} } = {}) {
  let raw = "";
  const decoder = new TextDecoder();
  const child = Bun.spawn([decreeBin, ...args], {
    cwd: project.dir,
    env: { ...project.env, TERM: "xterm-256color", ...env },
    terminal: {
      cols,
      rows,
      data(_, chunk) {
        raw += decoder.decode(chunk, { stream: true });
      },
    },
  });
  started.add(child);
  const text = () => Bun.stripANSI(raw);
  return {
    pid: child.pid,
    terminal: child.terminal,
    type: (keys) => child.terminal.write(keys),
    resize: (width, height) => child.terminal.resize(width, height),
    raw: () => raw,
    text,
    sees: (wanted) =>
      waitFor(() => text().includes(wanted)).catch(() => {
        throw new Error(`never saw ${JSON.stringify(wanted)} in:\n${text()}`);
      }),
    kill: (signal) => child.kill(signal),
    exited: child.exited,
  };
}

export function isRunning(pid) {
  const state = Bun.spawnSync(["ps", "-o", "stat=", "-p", String(pid)]).stdout.toString();
  return state.trim() !== "" && !state.includes("Z");
}
