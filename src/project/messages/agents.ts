import { cut, nearestWord, shellWord } from "../../os/text.ts";
import { orProblem, UserError, usageError } from "../../os/user-error.ts";
import { readUserText } from "../../os/user-text.ts";
import type { AiTool } from "../config/ai-tools.ts";
import { GATE_KEYS, type GateSettings, gateSettingsIn, limitsIn } from "../config/gate-settings.ts";
import { type Config, type RegistryEntry, WORKSPACES } from "../config/schema.ts";
import { listMarkdown, type Project, stemOf } from "../layout.ts";
import { type Form, LIST, numberForm, readField, respellKeys, TOOL } from "./field-forms.ts";
import { splitFrontMatter } from "./front-matter.ts";
import { fieldSwitch, fieldText, type Message, parseMessage, warnOfTypos } from "./message.ts";

/** `agents/<name>.md`: settings in the front matter, and the prompt below it. */
export interface Agent extends GateSettings {
  name: string;
  /** Undefined if there is no such file. Its body is the prompt. */
  file?: Message;
  model?: string;
  tool?: AiTool;
  timeoutS?: number;
  maxAttempts?: number;
  doneStatus?: string;
  types: string[];
  labels: string[];
  parallel: boolean;
  /** How many tasks it works at once. */
  jobs?: number;
  workspace?: (typeof WORKSPACES)[number];
}

/** The settings that decree adds to letsdo's format of an agent's file. */
const OWN_KEYS = [
  "tool",
  ...GATE_KEYS,
  "timeout_s",
  "max_retries",
  "max_attempts",
  "done_status",
  "types",
  "skills",
  "labels",
  "parallel",
  "jobs",
  "workspace",
];
export const JOBS = { form: /^0*[1-9]\d?$/, rule: "a whole number from 1 to 99" };
const WORKSPACE: Form<Agent["workspace"]> = {
  rule: "worktree or checkout",
  parse: (text) => WORKSPACES.find((name) => name === text.toLowerCase()),
};

export const agentsFolder = (project: Project): string => `${project.root}/agents`;

/** Whether a path from the project's root may be an agent's file, which is always read from the checkout. */
export const isAgentFile = (path: string): boolean => /^agents\/[^/]+\.md$/i.test(path);

export function listAgents(project: Project): string[] {
  return listMarkdown(agentsFolder(project))
    .map(stemOf)
    .filter((name) => name.toLowerCase() !== "readme");
}

/** The name in a word such as `dev`, `@dev` or `dev.md`, spelt as its file is. */
export function agentNameOf(project: Project, word: string): string {
  const name = stemOf(word.trim().replace(/^@/, ""));
  if (!/^[^./\\,\p{Cc}][^/\\,\p{Cc}]*$/u.test(name) || Buffer.byteLength(name) > 100) {
    const next = "Use a short name such as `developer`, with no slash, comma or leading dot.";
    throw usageError(`"${cut(word, 60)}" cannot be an agent's name`, next);
  }
  const names = listAgents(project);
  return names.includes(name) ? name : (names.find((each) => each.toLowerCase() === name.toLowerCase()) ?? name);
}

/** Refuses a name that is close to an agent's, since a typo would start a new agent with the built-in prompt. */
export function refuseMistypedAgent(project: Project, name: string): void {
  const meant = nearestWord(name, listAgents(project), Math.min(2, Math.floor(name.length / 3)));
  if (meant === undefined || meant === name) return;
  const next = `Did you mean "${meant}"? For a new agent, run \`decree agent ${shellWord(name)} --init\`.`;
  throw new UserError({ cause: `there is no agent named "${name}"`, next });
}

export function readAgent(project: Project, name: string): Agent {
  const fileName = listMarkdown(agentsFolder(project)).find((each) => stemOf(each) === name);
  if (!fileName) return { name, types: [], labels: [], parallel: false };
  const path = `agents/${fileName}`;
  const read = parseAgentFile(readUserText(`${project.root}/${path}`, path), path);
  const file = respellKeys(read, [...OWN_KEYS, "model", "tools", "name", "description"]);
  const model = fieldText(file, "model");
  const has = (key: string): boolean => file.fields.has(key);
  const isSubAgent = model === "inherit" || has("tools") || (has("name") && has("description"));
  const unused = Object.entries(isSubAgent ? SUB_AGENT_KEYS : {}).filter(([key]) => has(key));
  const meant = (key: string): string | undefined => nearestWord(key, ["model", ...OWN_KEYS], key.length > 4 ? 2 : 1);
  file.warnings = [
    ...read.warnings,
    ...warnOfTypos(path, file.fields, (key) => (key === "tools" ? key : meant(key))),
    ...unused.map(([key, problem]) => ({ file: path, line: file.fields.get(key)?.line, ...problem })),
  ];
  return {
    name,
    file,
    model: model === "inherit" ? undefined : model,
    tool: readField(file, "tool", TOOL),
    ...gateSettingsIn(file),
    ...limitsIn(file),
    doneStatus: fieldText(file, "done_status"),
    types: readField(file, "types", LIST) ?? [],
    labels: (isSubAgent ? ["labels"] : ["labels", "skills"]).flatMap((key) => readField(file, key, LIST) ?? []),
    parallel: fieldSwitch(file, "parallel") ?? false,
    jobs: readField(file, "jobs", numberForm(JOBS.rule, JOBS.form)),
    workspace: readField(file, "workspace", WORKSPACE),
  };
}

/** The keys of a Claude Code sub-agent's file that do not mean here what they mean there. */
const SUB_AGENT_KEYS = {
  tools: { cause: "`tools` is not enforced by decree", next: "To limit what the AI may do, see `ai.allow`." },
  skills: {
    cause: "this looks like a Claude Code sub-agent, so its `skills` claim no task",
    next: "To take unassigned tasks by their labels, list those as `labels`.",
  },
};

/** The entry from which an agent takes the settings that its file lacks. */
export function developEntry({ routines, shared_routines }: Config): RegistryEntry | undefined {
  return routines.develop ?? shared_routines.develop;
}

/** An agent that changes only the board needs no worktree, unless its own file asks for one. */
export function worksInWorktrees({ workspace, jobs = 1, parallel }: Agent, config: Config): boolean {
  const inherited = parallel ? undefined : (developEntry(config)?.workspace ?? config.workspace);
  return jobs > 1 || (workspace ?? inherited) === "worktree";
}

/** letsdo ignores front matter that is not YAML. So does decree, unless that would drop a setting such as the check. */
function parseAgentFile(text: string, file: string): Message {
  const { value, problem } = orProblem(() => parseMessage(text, file));
  if (value) return value;
  const header = splitFrontMatter(text);
  const settings = new RegExp(`^[ \\t]*(${OWN_KEYS.join("|").replaceAll("_", ".")})\\b`, "im");
  if (typeof header === "string" || settings.test(header.yaml)) throw new UserError(problem);
  const warning = { ...problem, cause: `${problem.cause}; the front matter is ignored` };
  return { file, fields: new Map(), body: header.body, warnings: [warning] };
}
