// Reads what an AI tool prints. It may be any version of the tool, so no field's shape and no length is trusted.
import { maskSecrets } from "../os/secrets.ts";
import { cut, singleSpaced } from "../os/text.ts";
import type { Usage } from "../runs/calls.ts";
import type { Action, Reader, StreamEvent } from "./adapter.ts";

/** The value at a dotted path. */
export function pick(value: unknown, path: string): unknown {
  return path.split(".").reduce((inner, key) => (inner as Record<string, unknown> | null | undefined)?.[key], value);
}

/** Empty if there is no text at the path. */
export function textAt(value: unknown, path: string): string {
  const found = pick(value, path);
  return typeof found === "string" ? found : "";
}

export function numberAt(value: unknown, path: string): number | undefined {
  const found = pick(value, path);
  return typeof found === "number" && found >= 0 && found < 1e15 ? found : undefined;
}

/** The items of a list, or the values of an object. */
export function itemsAt(value: unknown, path: string): unknown[] {
  const found = pick(value, path);
  return typeof found === "object" && found !== null ? Object.values(found) : [];
}

/** Epoch seconds, as milliseconds. */
export function instantAt(value: unknown, path: string): number | undefined {
  const seconds = numberAt(value, path);
  return seconds && seconds < 1e11 ? seconds * 1000 : undefined;
}

/** A reader that chooses among `readers` by the value of one field. Any other value gives no events. */
export function byField(field: string, readers: Record<string, Reader>): Reader {
  return (json) => lookUp(readers, json, field)?.(json) ?? [];
}

/** The entry of `table` that a field names. */
export function lookUp<T>(table: Record<string, T>, value: unknown, path: string): T | undefined {
  const key = textAt(value, path);
  return Object.hasOwn(table, key) ? table[key] : undefined;
}

/** The usage that `json` reports, given the paths of its token counts and of its cost. */
export function usageAt(json: unknown, input: string[], output: string[], cost?: string): Usage {
  const sum = (paths: string[]): number => paths.reduce((total, path) => total + (numberAt(json, path) ?? 0), 0);
  return { input_tokens: sum(input), output_tokens: sum(output), cost_usd: cost ? numberAt(json, cost) : undefined };
}

/** The start of the action that `json` reports, given the paths of its id, name and input. */
export function actionStarted(json: unknown, id: string, name: string, input: string): StreamEvent {
  return { type: "action_started", id: textAt(json, id), action: toAction(textAt(json, name), pick(json, input)) };
}

const KINDS: [Action["kind"], RegExp][] = [
  ["command", /^(bash|powershell|shell|run_shell_command)$/i],
  ["edit", /^(write|write_file|create|replace|(multi|notebook)?edit|(apply_)?patch)$/i],
  ["web", /^(google_)?web_?(fetch|search)$/i],
];
const TARGET_FIELDS = "command file_path filePath notebook_path pattern path url query description prompt".split(" ");
const PATCHED_FILE = /^\*\*\* (?:Add|Update|Delete) File: (.+)$/gm;

/** The tools name their built-in actions and those actions' inputs much alike, so one reading serves them all. */
export function toAction(name: string, input: unknown): Action {
  const kind = KINDS.find(([, names]) => names.test(name))?.[0] ?? "other";
  const target = TARGET_FIELDS.map((field) => textAt(input, field)).find(Boolean);
  const patch = typeof input === "string" ? input : textAt(input, "patchText");
  return { kind, name, targets: target ? [target] : [...patch.matchAll(PATCHED_FILE)].map(([, path = ""]) => path) };
}

/** `Bash npm test`, `Write src/main.ts` */
export function describeAction({ name, targets }: Action): string {
  return oneLine(`${name} ${targets.join(", ")}`, 160);
}

/** A tool's or a model's text, made fit for a line of a report. */
export function oneLine(text: string, length = 300): string {
  const flat = singleSpaced(Bun.stripANSI(cut(maskSecrets(text.trim()), 4 * length)));
  return flat.length > length ? `${cut(flat, length - 1)}…` : flat;
}

/**
 * Splits bytes into lines; `end` hands over an unfinished last one. To bound memory, a line over `limit` is dropped.
 */
export function readLines(limit: number, onLine: (line: string) => void) {
  let pieces: Uint8Array[] = [];
  let size = 0;
  const hold = (piece: Uint8Array): void => {
    size += piece.length;
    if (size > limit) pieces = [];
    else pieces.push(piece);
  };
  const end = (): void => {
    const line = Buffer.concat(pieces).toString();
    [pieces, size] = [[], 0];
    if (line) onLine(line);
  };
  const add = (chunk: Uint8Array): void => {
    let start = 0;
    for (let at = chunk.indexOf(10); at >= 0; at = chunk.indexOf(10, start)) {
      hold(chunk.subarray(start, at));
      end();
      start = at + 1;
    }
    hold(chunk.subarray(start));
  };
  return { add, end };
}
