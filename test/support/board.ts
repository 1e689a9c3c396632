import * as fs from "node:fs";
import { join } from "node:path";
import { shellWord } from "../../src/os/text.ts";
import { makeProject, repoRoot } from "./project.ts";

/** The real CLI's own executable. node_modules/.bin/backlog only starts it, and would need Node on a test's PATH. */
export const backlogBin = require(join(repoRoot, "node_modules/backlog.md/resolveBinary.cjs")).resolveBinaryPath();

/** The CLI lives for a quarter of a second, too short for its optimising compiler and garbage collector to pay. */
const SHORT_LIVED = { BUN_JSC_useDFGJIT: "0", BUN_JSC_useGC: "0" };

// Every key that the CLI would otherwise add, even on a read.
export const boardConfig = (more = "") => `project_name: "Test"
default_port: 6420
auto_open_browser: false
remote_operations: false
auto_commit: false
filesystem_only: true
check_active_branches: false
${more}`;

/** A task file. Each field is YAML text; undefined leaves it out. */
export function taskText(number, { body = "", ...fields } = {}) {
  const all = { id: `TASK-${number}`, title: `Task ${number}`, status: "To Do", assignee: "['@dev']", ...fields };
  const lines = Object.entries(all).flatMap(([key, value]) => (value === undefined ? [] : `${key}: ${value}\n`));
  return `---\n${lines.join("")}---\n\n${body}\n`;
}

export const taskPath = (number, folder = "tasks") => `backlog/${folder}/task-${number} - Task.md`;

/** Puts the real `backlog` on a project's PATH, and adds `backlog(...args)` and `task(number)`, which ask it. */
export function withBacklogCli(project) {
  const options = Object.entries(SHORT_LIVED).map(([name, value]) => `${name}=${value}`);
  const script = `${options.join(" ")} exec ${shellWord(backlogBin)} "$@"`;
  if (!fs.existsSync(join(project.bin, "backlog"))) project.program("backlog", script);
  const backlog = (...args) => {
    const child = Bun.spawnSync([backlogBin, ...args], { cwd: project.dir, env: { ...project.env, ...SHORT_LIVED } });
    if (!child.success) throw new Error(`backlog ${args.join(" ")}: ${child.stderr}`);
    return child.stdout.toString();
  };
  const task = (number) => JSON.parse(backlog("task", "view", String(number), "--json")).task;
  return Object.assign(project, { backlog, task });
}

/** The files of a board. `tasks` maps numbers to fields, which may name a `folder`. */
export function boardFiles(tasks, config) {
  const files = Object.entries(tasks).map(([number, { folder, ...fields }]) => [
    taskPath(number, folder),
    taskText(number, fields),
  ]);
  return { "backlog/config.yml": boardConfig(config), ...Object.fromEntries(files) };
}

/** A project with a board and the agent `dev`. `spec` is makeProject's, with `board` (config) and `agent` (its file). */
export function makeBoardProject(tasks, { board, agent = "Work well.\n", ...spec } = {}) {
  const files = { ...boardFiles(tasks, board), "agents/dev.md": agent, ...spec.files };
  return withBacklogCli(makeProject({ ...spec, files, env: { LETSDO_RETRY_BASE: "0", ...spec.env } }));
}

/** Bash for a fake AI that sets a field of its task, many times sooner than the CLI would. */
export const setField = (key, value) =>
  `for file in backlog/tasks/"task-\${task#TASK-} - "*; do
  sed "s/^${key}: .*/${key}: ${value}/" "$file" >"$HOME/edit-$$" && mv "$HOME/edit-$$" "$file"
done`;

export const FINISH = {
  run: `echo "$task" >>"$HOME/worked"\n${setField("status", "Done")}\necho "Worked in $$." >>"$file"`,
};

export const tasksGiven = (ai) => ai.calls().map(({ prompt }) => /^# Your task: (.*)/m.exec(prompt)[1]);
