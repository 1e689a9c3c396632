import { parseJson } from "../../os/files.ts";
import { cut, nearestWord, shellWord } from "../../os/text.ts";
import { orProblem, UserError, usageError } from "../../os/user-error.ts";
import { readUserText } from "../../os/user-text.ts";
import { AI_TOOLS, type AiTool, toolNamed } from "../config/ai-tools.ts";
import {
  GATE_KEYS,
  type GateSettings,
  gateSettingsIn,
  gateSettingsOf,
  nearestGateSettings,
} from "../config/gate-settings.ts";
import { type Config, WORKSPACES } from "../config/schema.ts";
import { listMarkdown, type Project, stemOf } from "../layout.ts";
import { splitFrontMatter } from "./front-matter.ts";
import { fieldError, fieldSwitch, fieldText, type Message, parseMessage, warnOfTypos } from "./message.ts";

/** `agents/<name>.md`: settings in the front matter, and the prompt below it. */
export interface Agent extends GateSettings {
  name: string;
  /** Undefined if there is no such file. Its body is the prompt. */
  file?: Message;
  model?: string;
  tool?: AiTool;
  timeoutS?: number;
  maxRetries?: number;
  doneStatus?: string;
  types: string[];
  skills: string[];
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
  "done_status",
  "types",
  "skills",
  "labels",
  "parallel",
  "jobs",
  "workspace",
];
export const JOBS = { form: /^0*[1-9]\d?$/, rule: "a whole number from 1 to 99" };

export const agentsFolder = (project: Project): string => `${project.root}/agents`;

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
  if (!fileName) return { name, types: [], skills: [], parallel: false };
  const path = `agents/${fileName}`;
  const read = parseAgentFile(readUserText(`${project.root}/${path}`, path), path);
  const fields = [...read.fields].map(([key, field]) => [key.toLowerCase().replaceAll("-", "_"), field] as const);
  const file: Message = { ...read, fields: new Map(fields) };
  const meant = (key: string): string | undefined => nearestWord(key, ["model", ...OWN_KEYS], key.length > 4 ? 2 : 1);
  const model = fieldText(file, "model");
  // In a Claude Code sub-agent's file, `skills` are Claude's own, and say nothing of tasks.
  const has = (key: string): boolean => file.fields.has(key);
  const isSubAgent = model === "inherit" || has("tools") || (has("name") && has("description"));
  const unused = Object.entries(isSubAgent ? SUB_AGENT_KEYS : {}).filter(([key]) => has(key));
  file.warnings = [
    ...read.warnings,
    ...warnOfTypos(path, file.fields, (key) => (key in SUB_AGENT_KEYS ? key : meant(key))),
    ...unused.map(([key, problem]) => ({ file: path, line: file.fields.get(key)?.line, ...problem })),
  ];
  return {
    name,
    file,
    model: model === "inherit" ? undefined : model,
    tool: toolOf(file),
    ...gateSettingsIn(file, (key, rule) => {
      throw fieldError(file, key, `${key} must be ${rule}`, "Correct it, or remove the line.");
    }),
    timeoutS: numberOf(file, "timeout_s", /^\d+(\.\d+)?$/, "a number of seconds"),
    maxRetries: numberOf(file, "max_retries", /^0*[1-9]\d*$/, "a whole number, 1 or more"),
    doneStatus: fieldText(file, "done_status"),
    types: listOf(file, "types"),
    skills: [...listOf(file, "labels"), ...(isSubAgent ? [] : listOf(file, "skills"))],
    parallel: fieldSwitch(file, "parallel") ?? false,
    jobs: numberOf(file, "jobs", JOBS.form, JOBS.rule),
    workspace: workspaceOf(file),
  };
}

/** An agent that changes only the board needs no worktree, unless its own file asks for one. */
export function worksInWorktrees({ workspace, jobs = 1, parallel }: Agent, config: Config): boolean {
  const inherited = parallel ? undefined : (config.routines.develop?.workspace ?? config.workspace);
  return jobs > 1 || (workspace ?? inherited) === "worktree";
}

const SUB_AGENT_KEYS = {
  tools: { cause: "`tools` is not enforced by decree", next: "To limit what the AI may do, see `ai.permissions`." },
  skills: {
    cause: "this looks like a Claude Code sub-agent, so its `skills` claim no task",
    next: "To take unassigned tasks by their labels, list those as `labels`.",
  },
};

function workspaceOf(file: Message): Agent["workspace"] {
  const text = fieldText(file, "workspace");
  const workspace = WORKSPACES.find((name) => name === text?.toLowerCase());
  if (workspace || text === undefined) return workspace;
  throw fieldError(file, "workspace", `workspace must be worktree or checkout, not "${cut(text, 60)}"`, "Correct it.");
}

/** What an agent's file lacks, it takes from the `develop` entry. */
export function agentGates(agent: Agent, { routines, shared_routines }: Config): GateSettings {
  return nearestGateSettings(agent, gateSettingsOf(routines.develop ?? shared_routines.develop));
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

function toolOf(file: Message): AiTool | undefined {
  const text = fieldText(file, "tool");
  const tool = toolNamed(text);
  if (tool || text === undefined) return tool;
  throw fieldError(file, "tool", `tool must be one of ${AI_TOOLS.join(", ")}, not "${cut(text, 60)}"`, "Correct it.");
}

function numberOf(file: Message, key: string, form: RegExp, rule: string): number | undefined {
  const text = fieldText(file, key);
  if (text === undefined) return undefined;
  if (form.test(text)) return Number(text);
  throw fieldError(file, key, `${key} must be ${rule}, not "${cut(text, 60)}"`, "Correct it, or remove the line.");
}

/** A YAML list, or words with commas between them. */
function listOf(file: Message, key: string): string[] {
  const text = fieldText(file, key) ?? "";
  const parsed = parseJson(text);
  return (Array.isArray(parsed) ? parsed : text.split(",")).map((each) => String(each ?? "").trim()).filter(Boolean);
}
