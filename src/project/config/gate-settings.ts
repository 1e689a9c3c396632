import { parseJson } from "../../os/files.ts";
import { parseSwitch } from "../../os/text.ts";
import { fieldText, type Message } from "../messages/message.ts";
import { type AiTool, toolNamed } from "./ai-tools.ts";

/** What the gates are told. An absent `review` is not `false`: it still has a changed old test reviewed. */
export interface GateSettings {
  check?: string;
  checkRetries?: number;
  review?: boolean | { tool?: AiTool; model?: string };
  protect?: string[];
  mayChange?: string[];
  /** A list is `true` with more writable paths. */
  sandbox?: boolean | string[];
}

type ConfigBlock = Pick<GateSettings, "check" | "review" | "protect" | "sandbox"> & {
  check_retries?: number;
  may_change?: string[];
};

export const GATE_KEYS: string[] = ["check", "check_retries", "review", "protect", "may_change", "sandbox"];

/** Those of a routine's entry, or of the top of the config. */
export function gateSettingsOf(block: ConfigBlock = {}): GateSettings {
  const { check, check_retries, review, protect, may_change, sandbox } = block;
  return { check, checkRetries: check_retries, review, protect, mayChange: may_change, sandbox };
}

/** Those of a message or an agent's file. `onBadValue` hears of each that is left out, and of the rule that it breaks. */
export function gateSettingsIn(message: Message, onBadValue: (key: string, rule: string) => void): GateSettings {
  const read = <T>(key: string, rule: string, parse: (text: string) => T | undefined): T | undefined => {
    const text = fieldText(message, key);
    const value = text === undefined ? undefined : parse(text);
    if (text !== undefined && value === undefined) onBadValue(key, rule);
    return value;
  };
  return {
    check: message.fields.has("check") ? (fieldText(message, "check") ?? "") : undefined,
    checkRetries: read("check_retries", "a whole number", (text) => (/^\d{1,9}$/.test(text) ? +text : undefined)),
    review: read("review", "true, false or {tool, model}", parseReview),
    protect: read("protect", "a list of paths or globs", parseGlobs),
    mayChange: read("may_change", "a list of paths or globs", parseGlobs),
    sandbox: read("sandbox", "true, false or a list of paths", parseSandbox),
  };
}

/** Each setting from the first of these that has it. */
export function nearestGateSettings(...nearestFirst: GateSettings[]): GateSettings {
  const keys = ["check", "checkRetries", "review", "protect", "mayChange", "sandbox"] as const;
  const found = keys.map((key) => [key, nearestFirst.find((each) => each[key] !== undefined)?.[key]]);
  return Object.fromEntries(found.filter(([, value]) => value !== undefined));
}

function parseReview(text: string): GateSettings["review"] {
  const block = text.startsWith("{") ? parseJson<Record<string, unknown>>(text) : undefined;
  if (!block) return parseSwitch(text);
  const { tool: named, model, ...rest } = block;
  const tool = toolNamed(named ? String(named) : undefined);
  return (named && !tool) || Object.keys(rest).length > 0 ? undefined : { tool, model: model ? `${model}` : undefined };
}

/** A bare word is more likely a mistyped switch than a path. */
function parseSandbox(text: string): GateSettings["sandbox"] {
  return parseSwitch(text) ?? (/[[/]/.test(text) ? parseGlobs(text) : undefined);
}

/** A YAML list, or globs with commas between them. A comma inside braces belongs to its glob. */
function parseGlobs(text: string): string[] | undefined {
  const parsed = parseJson<unknown[]>(text);
  const items = Array.isArray(parsed) ? parsed : /^\{"/.test(text) ? [{}] : text.split(/\n|,(?![^{]*\})/);
  if (items.some((item) => item && typeof item === "object")) return undefined;
  return items.map((item) => String(item ?? "").trim()).filter(Boolean);
}
