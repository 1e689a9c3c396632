import { KIB, readBytes, withFile } from "../os/files.ts";

export interface Parameter {
  name: string;
  default: string;
}

export interface RoutineHeader {
  /** The description's lines. Lists join them with spaces. */
  description: string[];
  parameters: Parameter[];
  /** Without a pre-check block, running the pre-check would do the routine's work. */
  hasPreCheck: boolean;
}

const NOT_PARAMETERS = ["message_file", "message_id", "message_dir", "chain", "seq", "spec_file"];

export function readRoutineHeader(path: string): RoutineHeader {
  return parseRoutineHeader(new TextDecoder().decode(withFile(path, "r", (fd) => readBytes(fd, 0, 256 * KIB))));
}

export function parseRoutineHeader(script: string): RoutineHeader {
  const lines = script.split("\n").map((line) => line.trim());
  return {
    description: descriptionOf(lines),
    parameters: parametersOf(lines),
    hasPreCheck: lines.some((line) => !line.startsWith("#") && line.includes("DECREE_PRE_CHECK")),
  };
}

/** The comment lines after the title and a bare `#`; failing that, the title itself. */
function descriptionOf(lines: string[]): string[] {
  const start = lines.findIndex((line) => line !== "" && !line.startsWith("#!") && !line.startsWith("# shellcheck"));
  const end = lines.findIndex((line, index) => index >= start && !line.startsWith("#"));
  const comment = lines.slice(start, end < 0 ? undefined : end).map((line) => line.replace(/^#+\s*/, ""));
  const rest = comment.includes("") ? comment.slice(comment.indexOf("")) : [];
  const first = rest.findIndex((line) => line !== "");
  const paragraph = first < 0 ? comment : rest.slice(first);
  return paragraph.includes("") ? paragraph.slice(0, paragraph.indexOf("")) : paragraph;
}

function parametersOf(lines: string[]): Parameter[] {
  const parameters: Parameter[] = [];
  let depth = 0; // of `if` blocks and braces, while inside the pre-check
  for (const line of lines) {
    if (line === "" || line.startsWith("#") || line.startsWith("set ")) continue;
    if (depth > 0 || line.includes("DECREE_PRE_CHECK")) {
      depth = Math.max(0, depth + nesting(line));
      continue;
    }
    const [, name, fallback] = /^(\w+)="?\$\{\1:?-(.*?)\}"?(?:\s+#.*)?$/.exec(line.slice(0, 2000)) ?? [];
    if (name === undefined) break;
    if (!NOT_PARAMETERS.includes(name)) parameters.push({ name, default: fallback ?? "" });
  }
  return parameters;
}

function nesting(line: string): number {
  const code = line.slice(0, 2000).replace(/"(?:[^"\\]|\\.)*"|'[^']*'|\s#.*/g, "");
  const words = code.split(/[\s;]+/);
  const total = (wanted: string[]): number => words.filter((word) => wanted.includes(word)).length;
  return total(["if", "{", "case"]) - total(["fi", "}", "esac"]);
}
