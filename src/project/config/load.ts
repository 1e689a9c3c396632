import * as v from "valibot";
import { ifExists, MIB } from "../../os/files.ts";
import { cut, nearestWord, parseSwitch } from "../../os/text.ts";
import { type Problem, UserError } from "../../os/user-error.ts";
import { readUserText } from "../../os/user-text.ts";
import type { Project } from "../layout.ts";
import { aboutCurlyQuotes, sameKey } from "../typed-values.ts";
import { parseYaml } from "../yaml.ts";
import { type Config, configSchema } from "./schema.ts";

export const CONFIG_FILE = ".decree/config.yml";

export interface LoadedConfig {
  config: Config;
  warnings: Problem[];
}

/** A missing file gives the defaults. */
export function loadConfig(project: Project): LoadedConfig {
  return parseConfig(readConfigText(project) ?? "");
}

export function readConfigText(project: Project): string | undefined {
  return ifExists(() => readUserText(project.config, CONFIG_FILE, MIB));
}

export function parseConfig(text: string): LoadedConfig {
  const { toValue, lineOf } = parseYaml(text, CONFIG_FILE, 1, { stringKeys: true });
  const warnings: Problem[] = [];
  const complain: Complain = (path, problem, isError) => {
    const placed = { file: CONFIG_FILE, line: lineOf(path, sameKey), ...problem };
    if (isError) throw new UserError(placed);
    warnings.push(placed);
  };
  const result = v.safeParse(configSchema, tidy(toValue() ?? {}, configSchema, [], complain));
  if (result.success) {
    const { routines, shared_routines } = result.output;
    const registries = { routines: unmarkNames(routines), shared_routines: unmarkNames(shared_routines) };
    return { config: { ...result.output, ...registries }, warnings };
  }
  const [issue] = result.issues;
  const path = issue.path?.map((step) => unmark(String(step.key))) ?? [];
  throw new UserError({
    file: CONFIG_FILE,
    line: lineOf(path, sameKey),
    cause: `${path.join(".") || "the file"} ${issue.message}, not ${cut(JSON.stringify(issue.input) ?? "", 60)}`,
    next: "Correct the value, or remove the line to get the default.",
  });
}

/** valibot drops an entry named `prototype` or `constructor`, so routines' names have a prefix during parsing. */
const NAME_MARK = "/";
const unmark = (key: string): string => (key.startsWith(NAME_MARK) ? key.slice(1) : key);
const unmarkNames = (registry: Config["routines"]): Config["routines"] =>
  Object.fromEntries(Object.entries(registry).map(([name, entry]) => [unmark(name), entry]));

type Complain = (path: string[], problem: Problem, isError?: boolean) => void;
/** The parts of a valibot schema that `tidy` reads. */
type Shape = {
  type: string;
  wrapped?: Shape;
  entries?: Record<string, Shape>;
  value?: Shape;
  item?: Shape;
  options?: readonly unknown[];
};

/** Brings a value as people type it to the schema's spelling and types. What cannot be read is left to validation. */
function tidy(value: unknown, schema: Shape, path: string[], complain: Complain): unknown {
  const shape = schema.wrapped ?? schema;
  // A union is of a scalar and a block.
  const option =
    shape.type === "union" && value !== null && (shape.options?.[typeof value === "object" ? 1 : 0] as Shape);
  const { type, entries, item, value: entrySchema } = option || shape;
  // An empty value means the default, but an empty check turns the check off.
  if (value === null) return type === "object" ? {} : path.at(-1) === "check" ? "" : undefined;
  const curly = typeof value === "string" && aboutCurlyQuotes(path.join("."), value);
  if (curly) complain(path, curly);
  if (typeof value !== "object") {
    if (!item) return coerceScalar(value as string, type);
    // A list may be typed as words on one line. Any curly quote has been told of.
    const words = String(value).split(/[,\s]+(?![^{]*\})/);
    return tidy(words.filter(Boolean), schema, path, () => {});
  }
  if (Array.isArray(value)) {
    if (item) return value.map((each) => tidy(each, item, path, complain));
    // valibot would take a list for an object.
    if (value.length === 0) return type === "object" ? {} : undefined;
    return entries || entrySchema ? JSON.stringify(value) : value;
  }
  if (!entries && !entrySchema) return value;
  const known = Object.keys(entries ?? {});
  const tidied = Object.entries(value as object).flatMap(([typed, child]) => {
    const key = known.find((each) => sameKey(each, typed)) ?? typed;
    const childSchema = entrySchema ?? (known.includes(key) ? entries?.[key] : undefined);
    if (childSchema) {
      return [[entrySchema ? NAME_MARK + key : key, tidy(child, childSchema, [...path, key], complain)]];
    }
    const meant = nearestWord(typed, known, typed.length > 5 ? 3 : Math.floor(typed.length / 2));
    const at = [...path, typed];
    const places = placesOf(typed);
    if (places.length > 0) {
      const next = `Move it ${places.join(", or ")}; the spaces before a key say what it belongs to.`;
      complain(at, { cause: `${at.join(".")} is in the wrong place, where it would do nothing`, next }, true);
    }
    if (meant) complain(at, { cause: `unknown key "${at.join(".")}"; did you mean "${meant}"?` });
    return [];
  });
  return Object.fromEntries(tidied);
}

/** Where the config has a key of this name, in words. */
export function placesOf(key: string, schema: Shape = configSchema, path: string[] = []): string[] {
  const { entries = {}, value } = schema.wrapped ?? schema;
  if (value) return path[0] === "routines" ? placesOf(key, value, [...path, "NAME"]) : [];
  const here = path.length === 0 ? "to the start of its line" : `under ${path.join(".")}`;
  const below = Object.entries(entries).flatMap(([name, child]) => placesOf(key, child, [...path, name]));
  return Object.keys(entries).some((name) => sameKey(name, key)) ? [here, ...below] : below;
}

/** Turns a scalar into the type that the schema wants, where the meaning is plain: `"3"`, `yes`, `Claude`. */
function coerceScalar(value: string | number | boolean, wanted: string): unknown {
  const typed = String(value);
  if (wanted === "string") return typed;
  if (wanted === "boolean") return parseSwitch(typed) ?? value;
  if (wanted === "number") return /^\d+(\.\d+)?$/.test(typed.trim()) ? Number(typed) : value;
  return wanted === "picklist" ? typed.trim().toLowerCase() || undefined : value;
}
