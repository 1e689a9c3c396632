import { KIB, readHead } from "../../os/files.ts";
import { orProblem } from "../../os/user-error.ts";
import { fieldsAskedBy, isMarkdownPath, readMarkdownRoutine } from "./markdown.ts";
import { replacementFor } from "./shipped.ts";

export interface Parameter {
  name: string;
  default: string;
}

const NOT_PARAMETERS = ["message_file", "message_id", "message_dir", "chain", "seq", "spec_file"];

export function readRoutineHeader(path: string): ReturnType<typeof parseRoutineHeader> {
  if (isMarkdownPath(path)) {
    // A faulty one stops only the messages that go to it. Its pre-check names the fault.
    const { value: routine, problem } = orProblem(() => readMarkdownRoutine(path));
    const parameters = (routine ? fieldsAskedBy(routine) : []).map((name) => ({ name, default: "" }));
    return { description: routine?.description.split("\n") ?? [`(${problem?.cause})`], parameters, hasPreCheck: true };
  }
  return parseRoutineHeader(replacementFor(path) ?? new TextDecoder().decode(readHead(path, 256 * KIB)));
}

/** The description is in lines. Without a pre-check block, running the pre-check would do the routine's work. */
export function parseRoutineHeader(script: string) {
  const lines = script.split("\n").map((line) => line.trim());
  return { description: descriptionOf(lines), parameters: parametersOf(script), hasPreCheck: lines.some(usesPreCheck) };
}

/** Whether a line reads the variable outside a comment. Each is read alone: a here-document may hold a lone quote. */
function usesPreCheck(line: string): boolean {
  const mentions = (text: string): boolean => text.includes("DECREE_PRE_CHECK");
  return mentions(line) && (line.match(TOKEN) ?? []).some((token) => !token.startsWith("#") && mentions(token));
}

/** The comment lines after the title and a bare `#`; failing that, the title itself. */
function descriptionOf(allLines: string[]): string[] {
  const lines = allLines.filter((line) => !/^#!|^#\s*shellcheck \w+=/.test(line));
  const start = lines.findIndex((line) => line !== "");
  const end = lines.findIndex((line, index) => index >= start && !line.startsWith("#"));
  const comment = lines.slice(start, end < 0 ? undefined : end).map((line) => line.replace(/^#+\s*/, ""));
  const paragraphs = comment.join("\n").trim().split(/\n\n+/, 2);
  return (paragraphs[1] ?? paragraphs[0] ?? "").split("\n").filter(Boolean);
}

/** `name="${name:-default}"`, with or without quotes and the colon, or with `=` for `-`. */
const PARAMETER = /^([A-Za-z_]\w*)=("?)\$\{\1:?(?:[-=](.*)|\?.*)\}\2$/s;

function parametersOf(script: string): Parameter[] {
  const defaults = new Map<string, string>();
  let depth = 0; // How many blocks are open inside the pre-check, which is passed over.
  for (const words of commandsOf(script)) {
    if (depth > 0 || words.some((word) => word.includes("DECREE_PRE_CHECK"))) {
      depth = Math.max(0, depth + nesting(words));
    } else if (words[0] !== "set") {
      const assignments = (words[0] === "export" ? words.slice(1) : words).map((word) => PARAMETER.exec(word));
      if (assignments.includes(null)) break;
      for (const [, name = "", , fallback = ""] of assignments.filter((match) => match !== null)) {
        if (!NOT_PARAMETERS.includes(name) && !defaults.has(name)) defaults.set(name, fallback);
      }
    }
  }
  return [...defaults].map(([name, fallback]) => ({ name, default: fallback.replace(/^"([^"]*)"$/, "$1") }));
}

/** A comment, an operator, or a word with its quoted parts. An unclosed quote takes the rest, so nothing backtracks. */
const TOKEN =
  /#.*|\\\r?\n|&&|\|\||[;\n]|(?:"(?:\$\{[^}]*\}?|\\.|[^"])*"?|'[^']*'?|\$\{[^}]*\}?|\\.|(?!&&|\|\|)[^\s;\\])+/g;

/** The words of each command. One that is joined to the next by `&&` or `||` includes it. */
function* commandsOf(script: string): Generator<string[]> {
  let words: string[] = [];
  for (const [token] of `${script}\n`.matchAll(TOKEN)) {
    if (/^#|^\\\r?\n/.test(token)) continue;
    if (token !== ";" && token !== "\n") words.push(token);
    else if (words.length > 0 && !["&&", "||"].includes(words.at(-1) ?? "")) {
      yield words;
      words = [];
    }
  }
}

const BLOCK_WORDS = new Map(Object.entries({ if: 1, case: 1, "{": 1, fi: -1, esac: -1, "}": -1 }));

/** How many more blocks a command opens than it closes. A keyword counts only where a command can start. */
function nesting(words: string[]): number {
  const startsCommand = (before = "&&"): boolean => /^(&&|\|\||[{!|]|if|then|elif|else|do)$|\)$/.test(before);
  return words.reduce((sum, word, at) => sum + (startsCommand(words[at - 1]) ? (BLOCK_WORDS.get(word) ?? 0) : 0), 0);
}
