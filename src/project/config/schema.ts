import * as v from "valibot";
import { parseDuration } from "../../os/time.ts";
import { AI_TOOLS } from "./ai-tools.ts";

export const HOOKS = ["beforeAll", "afterAll", "beforeEach", "afterEach", "onDeadLetter"] as const;
export type Hook = (typeof HOOKS)[number];

/** The routines that `init` ships as hooks. */
export const GIT_HOOKS = { beforeEach: "git-baseline", afterEach: "git-stash-changes" } as const;

export const WORKSPACES = ["worktree", "checkout"] as const;

const about = <T extends v.GenericSchema>(description: string, schema: T) => v.pipe(schema, v.description(description));
const text = v.string("must be text");
const toggle = v.boolean("must be true or false");
const words = v.array(text, "must be a list, such as [a, b]");
const section = <T extends v.ObjectEntries>(entries: T) => v.object(entries, "must be a block of `key: value` lines");
const optionalSection = <T extends v.ObjectEntries>(entries: T) => v.optional(section(entries), {} as never);

function wholeNumber(least: number) {
  const rule = `must be a whole number, ${least} or more`;
  return v.pipe(v.number(rule), v.integer(rule), v.minValue(least, rule));
}

function amount(unit: string) {
  const rule = `must be a number of ${unit}, 0 or more`;
  return v.pipe(v.number(rule), v.minValue(0, rule));
}

const DURATION_RULE = "must be a length of time, such as 90m or 8h";
const duration = v.pipe(
  v.string(DURATION_RULE),
  v.check((value) => parseDuration(value) !== undefined, DURATION_RULE),
);

const tool = v.picklist(AI_TOOLS, `must be one of ${AI_TOOLS.join(", ")}`);
const REVIEW_RULE = "must be true, false or {tool, model}";
const reviewer = v.object({ tool: v.optional(tool), model: v.optional(text) }, REVIEW_RULE);

/** Settings that hold for every routine at the top of the file, and for one routine in its registry entry. */
const runSettings = {
  max_retries: v.optional(about("Total number of attempts (default 3).", wholeNumber(1))),
  max_attempts: v.optional(about("Another name for max_retries; it wins if both are set.", wholeNumber(1))),
  timeout_s: v.optional(about("Seconds that one attempt may take; 0 for no limit.", amount("seconds"))),
  retry_delay_s: v.optional(about("Seconds between attempts (default 0).", amount("seconds"))),
  workspace: v.optional(
    about("Where runs work (default checkout).", v.picklist(WORKSPACES, "must be worktree or checkout")),
  ),
  check: v.optional(about("Command that must pass after the routine; empty for none.", text)),
  check_retries: v.optional(about("Times that a failed check is run again, with no AI call.", wholeNumber(0))),
  review: v.optional(about("Whether a second AI session reviews the work.", v.union([toggle, reviewer], REVIEW_RULE))),
  protect: v.optional(about("Paths or globs that an AI must not change.", words)),
  may_change: v.optional(about("Protected paths and old tests that an AI may change all the same.", words)),
  sandbox: v.optional(
    about(
      "Whether a worktree run's AI, setup, check and commit hooks run under bubblewrap; or more writable paths.",
      v.union([toggle, words], "must be true, false or a list of paths"),
    ),
  ),
};

const registry = v.record(
  v.string(),
  section({
    enabled: v.optional(about("Whether the routine may run.", toggle), true),
    deprecated: v.optional(about("Set by decree while the script is missing.", toggle), false),
    ...runSettings,
  }),
  "must be a block with one entry for each routine",
);

const fallbacks = v.array(
  v.union(
    [tool, section({ tool, model: v.optional(text), args: v.optional(words) })],
    `${tool.message}, or such as {tool: gemini, model: NAME}`,
  ),
  "must be a list, such as [codex, {tool: gemini, model: NAME}]",
);

const hook = (when: string) => v.optional(about(`Routine that runs ${when}.`, text), "");

/** The one description of `config.yml`: it validates the file, and the JSON Schema is made from it. */
export const configSchema = section({
  commands: optionalSection({
    ai_router: v.optional(about("Command that picks a routine; {prompt} stands for the question.", text), ""),
    ai_interactive: v.optional(about("Command that `decree prompt` launches.", text), ""),
  }),
  ai: optionalSection({
    tool: v.optional(about("The AI CLI.", tool)),
    model: v.optional(about("The model; empty for the tool's default.", text), ""),
    allow: v.optional(about("Commands that the AI may run, `web`, or `all`.", words), []),
    args: v.optional(about("Arguments passed through to the tool.", words), []),
    command: v.optional(about("Any other CLI: prompt on stdin, judged by its exit code.", text), ""),
    fallback: v.optional(about("Tools that take over, in this order, while the first is out.", fallbacks), []),
    idle_timeout_s: v.optional(about("Seconds of silence that end a call; 0 for no limit.", amount("seconds")), 1800),
  }),
  ...runSettings,
  setup: v.optional(
    about("Command that makes a worktree ready; empty for none. By default it follows from the lockfile.", text),
  ),
  max_depth: v.optional(about("Depth at which a follow-up is refused.", wholeNumber(0)), 10),
  max_chain_messages: v.optional(about("Most messages in one chain.", wholeNumber(1)), 1000),
  max_log_size: v.optional(about("Bytes kept of each log; 0 for no cap.", wholeNumber(0)), 2097152),
  max_wait_s: v.optional(about("Longest wait for a usage limit, in seconds.", amount("seconds")), 8 * 86400),
  default_routine: v.optional(about("Routine for a message that routing cannot place.", text), "develop"),
  routine_source: v.optional(about("Folder of shared routines.", text), ""),
  keep_runs: v.optional(about("Age at which runners prune finished runs, such as 30d.", duration)),
  notify: v.optional(about("Command that runs whenever a person would want to know.", text), ""),
  keep_awake: v.optional(about("Keep the machine awake during long runs and waits.", toggle), true),
  budget: optionalSection({
    max_runs: v.optional(about("Most runs for one `process`, or a day of a daemon or agent.", wholeNumber(0))),
    max_time: v.optional(about("Most time, such as 8h.", duration)),
    max_cost: v.optional(about("Most cost, in US dollars.", amount("US dollars"))),
  }),
  hooks: optionalSection({
    beforeAll: hook("once, before any message"),
    afterAll: hook("once, after the last message"),
    beforeEach: hook("before each attempt"),
    afterEach: hook("after each attempt"),
    onDeadLetter: hook("when a message has failed its last attempt"),
  }),
  routines: v.optional(about("The project's routines.", registry), {}),
  shared_routines: v.optional(about("The routines in routine_source.", registry), {}),
});

export type Config = v.InferOutput<typeof configSchema>;
export type RegistryEntry = Config["routines"][string];
