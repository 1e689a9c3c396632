// The forms that a field's value may have. Messages, agents' files and markdown routines all read them alike.
import { parseJson } from "../../os/files.ts";
import { cut } from "../../os/text.ts";
import { AI_TOOLS, type AiTool, toolNamed } from "../config/ai-tools.ts";
import { sameKey } from "../typed-values.ts";
import { fieldError, fieldText, type Message } from "./message.ts";

export interface Form<T> {
  /** What the value must be, in words. */
  rule: string;
  /** Undefined for a text that breaks the rule. */
  parse(text: string): T | undefined;
}

export type OnBadValue = (key: string, rule: string) => void;

/** A field's value. One that breaks the rule is an error, unless `onBadValue` hears of it. Then it counts as absent. */
export function readField<T>(message: Message, key: string, form: Form<T>, onBadValue?: OnBadValue): T | undefined {
  const text = fieldText(message, key);
  if (text === undefined) return undefined;
  const value = form.parse(text);
  if (value !== undefined) return value;
  if (onBadValue) return void onBadValue(key, form.rule);
  const cause = `${key} must be ${form.rule}, not "${cut(text, 60)}"`;
  throw fieldError(message, key, cause, "Correct it, or remove the line.");
}

/** A copy in which these keys have their own spelling, however they were typed. */
export function respellKeys(message: Message, keys: string[]): Message {
  const respell = (typed: string): string => keys.find((key) => sameKey(key, typed)) ?? typed;
  return { ...message, fields: new Map([...message.fields].map(([key, field]) => [respell(key), field])) };
}

export function numberForm(rule: string, pattern: RegExp): Form<number> {
  return { rule, parse: (text) => (pattern.test(text) ? Number(text) : undefined) };
}

export const TOOL: Form<AiTool> = { rule: `one of ${AI_TOOLS.join(", ")}`, parse: toolNamed };

/** A YAML list, or items with commas between them. A comma inside braces belongs to its item, which may be a glob. */
export const LIST: Form<string[]> = {
  rule: "a list, such as [a, b]",
  parse(text) {
    if (text.startsWith('{"')) return undefined;
    const parsed = parseJson(text);
    const items: unknown[] = Array.isArray(parsed) ? parsed : text.split(/\n|,(?![^{]*\})/);
    if (items.some((item) => item && typeof item === "object")) return undefined;
    return items.map((item) => String(item ?? "").trim()).filter(Boolean);
  },
};
