import { parseJson } from "../../os/files.ts";
import { parseSwitch } from "../../os/text.ts";
import { type Form, LIST, numberForm, type OnBadValue, readField, TOOL } from "../messages/field-forms.ts";
import { fieldText, type Message } from "../messages/message.ts";
import type { AiTool } from "./ai-tools.ts";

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

/** Those of a message or an agent's file. */
export function gateSettingsIn(message: Message, onBadValue?: OnBadValue): GateSettings {
  return {
    check: message.fields.has("check") ? (fieldText(message, "check") ?? "") : undefined,
    checkRetries: readField(message, "check_retries", RERUNS, onBadValue),
    review: readField(message, "review", REVIEW, onBadValue),
    protect: readField(message, "protect", GLOBS, onBadValue),
    mayChange: readField(message, "may_change", GLOBS, onBadValue),
    sandbox: readField(message, "sandbox", SANDBOX, onBadValue),
  };
}

/** How many attempts a message or an agent's file asks for, and how long each may take. */
export function limitsIn(message: Message, onBadValue?: OnBadValue): { maxAttempts?: number; timeoutS?: number } {
  const attemptsKey = message.fields.has("max_attempts") ? "max_attempts" : "max_retries";
  return {
    maxAttempts: readField(message, attemptsKey, ATTEMPTS, onBadValue),
    timeoutS: readField(message, "timeout_s", SECONDS, onBadValue),
  };
}

/** Each setting from the first of these that has it. */
export function nearestGateSettings(...nearestFirst: GateSettings[]): GateSettings {
  const keys = ["check", "checkRetries", "review", "protect", "mayChange", "sandbox"] as const;
  const found = keys.map((key) => [key, nearestFirst.find((each) => each[key] !== undefined)?.[key]]);
  return Object.fromEntries(found.filter(([, value]) => value !== undefined));
}

const RERUNS = numberForm("a whole number", /^\d{1,9}$/);
const ATTEMPTS = numberForm("a whole number, 1 or more", /^0*[1-9]\d{0,8}$/);
const SECONDS = numberForm("a number of seconds", /^\d+(\.\d+)?$/);
const GLOBS: Form<string[]> = { ...LIST, rule: "a list of paths or globs" };

const REVIEW: Form<GateSettings["review"]> = {
  rule: "true, false or {tool, model}",
  parse(text) {
    const block = text.startsWith("{") ? parseJson<Record<string, unknown>>(text) : undefined;
    if (!block) return parseSwitch(text);
    const { tool: named, model, ...rest } = block;
    const tool = named ? TOOL.parse(String(named)) : undefined;
    if ((named && !tool) || Object.keys(rest).length > 0) return undefined;
    return { tool, model: model ? String(model) : undefined };
  },
};

const SANDBOX: Form<GateSettings["sandbox"]> = {
  rule: "true, false or a list of paths",
  // A bare word is more likely a mistyped switch than a path.
  parse: (text) => parseSwitch(text) ?? (/[[/]/.test(text) ? LIST.parse(text) : undefined),
};
