import { AI_TOOLS } from "../project/config/ai-tools.ts";

export interface Flag {
  help: string;
  /** The name of its value in help. A flag without one is a switch. */
  value?: string;
  choices?: readonly string[];
  repeats?: boolean;
  completes?: NameKind;
}

/** The kinds of names that shell completion offers. */
export type NameKind = "routine" | "migration" | "agent" | "run" | "dead" | "prompt" | "example" | "command";

export interface Invocation {
  args: string[];
  json: boolean;
  /** Whether a switch was given. */
  has(flag: string): boolean;
  value(flag: string): string | undefined;
  values(flag: string): string[];
  /** Prints the command's result: `data` with `--json`, otherwise `text` unless it is empty. */
  print(data: unknown, text: string): void;
}

/** What a command's `run` returns. Nothing means success. */
// biome-ignore lint/suspicious/noConfusingVoidType: a function without a `return` must fit this type
export type ExitCode = number | void;

export interface Command {
  name: string;
  summary: string;
  /** Positional arguments, as usage shows them: `NAME` is required, `[NAME]` optional, and `...` repeats. */
  args?: string;
  /** For the first argument. */
  choices?: readonly string[];
  completes?: NameKind[];
  flags?: Record<string, Flag>;
}

export const GLOBAL_FLAGS: Record<string, Flag> = {
  json: { help: "Report as JSON" },
  "no-color": { help: "Turn colour off" },
  help: { help: "Show help" },
  version: { help: "Show the version" },
};

const tool: Flag = { value: "TOOL", choices: AI_TOOLS, help: "The AI CLI to use" };
const model: Flag = { value: "MODEL", help: "The model to use" };
const routine: Flag = { value: "NAME", completes: "routine", help: "The routine that runs it" };
const budgets: Record<string, Flag> = {
  "max-runs": { value: "N", help: "Stop after this many runs" },
  "max-time": { value: "TIME", help: "Start no attempt after this long, such as 8h" },
  "max-cost": { value: "USD", help: "Start no attempt once the AI has cost this much" },
};

/** Parsing, help and completions all come from this table. `dispatch.ts` loads the module for a row. */
const TABLE = {
  init: {
    summary: "Set up decree in this folder; never overwrites",
    flags: { ai: tool, example: { value: "NAME", completes: "example", help: "Copy a shipped example" } },
  },
  plan: {
    summary: "Have the AI turn an idea, an issue or a plan file into migrations",
    args: "[FILE|TEXT...]",
    flags: { ready: { help: "Ask nothing, and write no drafts" }, routine, tool, model },
  },
  "new": {
    summary: "Write the next numbered migration, as a draft; a last - takes its body from stdin",
    args: "TITLE...",
    flags: { routine, ready: { help: "With -, write no draft" } },
  },
  process: {
    summary: "Drain the inbox, then run pending migrations, or only those named (the default)",
    args: "[NAME...]",
    completes: ["migration"],
    flags: {
      "keep-going": { help: "Pass a dead migration, and run those that do not need it" },
      "dry-run": { help: "Show what would run, with each routine's pre-check" },
      ...budgets,
    },
  },
  send: {
    summary: "Queue a message; inside a routine, a follow-up",
    args: "[TEXT...]",
    flags: {
      routine,
      set: { value: "KEY=VALUE", repeats: true, help: "Set a field" },
      inherit: { help: "Pass on the fields of the chain's first message" },
    },
  },
  daemon: {
    summary: "Run cron jobs and inbox messages as they come",
    flags: { interval: { value: "SECONDS", help: "How often to look without a file event (default 2)" }, ...budgets },
  },
  cron: { summary: "Show the schedules, or queue a job now", args: "[list | run NAME]", choices: ["list", "run"] },
  agent: {
    summary: "Work an agent's Backlog.md tasks; alone, list the agents",
    args: "[NAME]",
    completes: ["agent"],
    flags: {
      init: { help: "Write a starter prompt" },
      all: { help: "Start every agent" },
      jobs: { value: "N", help: "Work this many tasks at once, in worktrees" },
      drain: { help: "Stop when no task is ready or running" },
      once: { help: "Run one task, then stop" },
      "dry-run": { help: "Show the run order, and why other tasks are passed over" },
      ...budgets,
    },
  },
  ai: {
    summary: "Make one headless call of the AI CLI",
    args: "[PROMPT...]",
    flags: {
      tool,
      model,
      "read-only": { help: "Allow no edits and no commands" },
      verdict: { help: "Succeed only if the answer ends with VERDICT: PASS" },
      ready: { help: "Make no call; only check that the tool is installed" },
    },
  },
  context: { summary: "Inside a routine, print the message, earlier migrations and what last failed" },
  develop: {
    summary: "Inside a routine, have the AI carry out the message",
    flags: {
      tool,
      model,
      rust: { help: "Ask for idiomatic Rust" },
      repair: { help: "Repair what the run's build.log and test-output.log show cargo rejecting" },
    },
  },
  answer: { summary: "Inside a run, have the AI answer a markdown routine", args: "FILE" },
  snapshot: {
    summary: "Inside a hook, ask for a git baseline or a rollback",
    args: "ACTION",
    choices: ["baseline", "rollback"],
  },
  status: {
    summary: "Show what is pending, running, waiting and dead",
    flags: { check: { help: "Exit 1 if anything needs a person" } },
  },
  report: {
    summary: "Tell what ran and what needs you; markdown when piped",
    flags: {
      since: { value: "TIME", help: "How far back, such as 12h or 2027-01-31 (default: the last day with runs)" },
    },
  },
  log: {
    summary: "Show a run's output",
    args: "[ID]",
    completes: ["run", "migration"],
    flags: { follow: { help: "Keep printing until the run ends" }, diff: { help: "Show what the run changed" } },
  },
  retry: {
    summary: "Queue dead letters again, or mark a migration as pending",
    args: "[ID...]",
    completes: ["dead", "migration"],
    flags: { message: { value: "TEXT", help: "Tell the next run what to do differently" } },
  },
  skip: {
    summary: "Record migrations as processed without running them, or drop dead letters",
    args: "NAME...",
    completes: ["migration", "dead"],
    flags: { through: { help: "Also skip every pending migration before it" } },
  },
  cancel: { summary: "End a running, waiting or queued run", args: "ID", completes: ["run", "migration"] },
  pause: { summary: "Hold the next run of every runner" },
  resume: { summary: "Let the runners go on after a pause" },
  stop: { summary: "End every runner after its present run" },
  undo: {
    summary: "Revert what a migration landed, as one checked commit",
    args: "NAME",
    completes: ["migration"],
    flags: { "dry-run": { help: "Try the revert and the check, and land nothing" } },
  },
  prune: {
    summary: "Delete old finished runs, their git refs, and idle worktrees",
    flags: {
      "older-than": { value: "AGE", help: "The age of the runs to delete, such as 30d (default: keep_runs)" },
      "dry-run": { help: "Only list them" },
    },
  },
  routine: { summary: "List routines, show one, or at a terminal run one", args: "[NAME]", completes: ["routine"] },
  "routine-sync": {
    summary: "Bring the registry in step with the scripts on disk",
    flags: { source: { value: "DIR", help: "Use this folder of shared routines, this once" } },
  },
  verify: { summary: "Run every routine's and hook's pre-check" },
  prompt: {
    summary: "Fill in a prompt template, to copy or to start the AI with",
    args: "[NAME]",
    completes: ["prompt"],
  },
  skill: {
    summary: "Teach an AI CLI how to write for decree",
    flags: {
      scope: { value: "SCOPE", choices: ["project", "user"], help: "Install for this project or for you" },
      target: { value: "TARGET", choices: ["claude", "copilot", "agents"], help: "Which tools will read it" },
      force: { help: "Overwrite a file that differs" },
    },
  },
  doctor: { summary: "Check everything that a night depends on" },
  schema: { summary: "Print the JSON Schema of config.yml" },
  completions: {
    summary: "Print a shell's completion script",
    args: "[SHELL]",
    choices: ["bash", "zsh", "fish"],
    flags: { names: { value: "KINDS", help: "List names of these kinds, as the scripts do" } },
  },
  help: { summary: "Show the manual, or one command's help", args: "[COMMAND]", completes: ["command"] },
} satisfies Record<string, Omit<Command, "name">>;

export type CommandName = keyof typeof TABLE;

export const COMMANDS: Command[] = Object.entries(TABLE).map(([name, row]) => ({ name, ...row }));
