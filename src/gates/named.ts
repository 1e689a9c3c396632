// A person works in the checkout too. There a change to decree's files or to the board counts as the AI's only if its
// stream names the file, in an edit or in a command.

import { basename, dirname, resolve } from "node:path";
import { split } from "shlex";
import type { Action } from "../ai/adapter.ts";
import { simpleCommands } from "../ai/request.ts";
import { plainTaskId, taskIdOfFile } from "../project/queue/inbox.ts";

/** A command that cannot have changed the files that it names, unless it hands them to another. */
const ONLY_READS = /^(cat|ls|head|tail|wc|grep|rg|tree|stat|diff|sed -n|git (add|diff|log|show|status))\b[^>]*$/;
const HANDS_ON = /xargs|\$\(|`|\bread\b/;
const WRITES = /^(>|(tee|cp|mv|touch) |(sed|perl) (.* )?-\w*i)/;

/** One command of a line. `pathsOf` gives the absolute paths that a word of it may mean. */
type Command = { line: string; text: string; words: string[]; pathsOf(word: string): string[] };

/** Gives the test for an absolute path. `cwd` is where the call began, and `checkout` the real project's folder. */
export function pathNamer(actions: Action[], cwd: string, checkout: string): (path: string, gone: boolean) => boolean {
  const edits = actions.flatMap(({ kind, targets }) => (kind === "edit" ? targets : []));
  const exact = new Set(edits.map((target) => resolve(cwd, target)));
  const lines = linesOf(actions).map((line) => line.replace(/\$\{?DECREE_CHECKOUT\}?/g, () => checkout));
  const mayWrite = ({ text, line }: Command): boolean => !ONLY_READS.test(text) || HANDS_ON.test(line);
  const loose = new Set(
    commandsOf(lines, cwd)
      .filter(mayWrite)
      .flatMap(({ words, pathsOf }) => words.flatMap(pathsOf)),
  );
  // A glob counts only below a folder that it spells out, since `/**` is more often a comment's start.
  const isGlob = (path: string): boolean =>
    /[*?[{]/.test(path) && dirname(path.replace(/[*?[{].*/s, "x")).length > checkout.length;
  const globs = [...loose].filter(isGlob).map((path) => new Bun.Glob(path));
  const names = new Set([...loose].map((path) => basename(path)));
  const isLoose = (path: string): boolean => loose.has(path) || globs.some((glob) => glob.match(path));
  const isInNamed = (path: string): boolean =>
    dirname(path).length > checkout.length && (isLoose(dirname(path)) || isInNamed(dirname(path)));
  return (path, gone) => exact.has(path) || isLoose(path) || (isInNamed(path) && (gone || names.has(basename(path))));
}

/** The absolute paths that commands write by hand, as with a redirection, `tee` or `cp`, and not by a build. */
export function writtenByCommands(actions: Action[], cwd: string): string[] {
  const writing = commandsOf(linesOf(actions), cwd).filter(({ text }) => WRITES.test(text));
  const paths = writing.flatMap(({ text, words, pathsOf }) => {
    const last = /^(cp|mv) /.test(text) ? wordsOf(text.replace(/^.* (?=\S)/s, ""))[0] : undefined;
    const names = last ? [last, ...words.map((word) => `${last}/${basename(word)}`)] : words;
    return names.flatMap(pathsOf);
  });
  return [...new Set(paths)];
}

/** Gives the test for a file of the board, which the `backlog` command names by its task's id. */
export function taskNamer(actions: Action[]): (path: string, isNew: boolean) => boolean {
  const ofBacklog = linesOf(actions).filter((command) => /backlog(?![\w/])/i.test(command));
  const edits = ofBacklog.filter((command) => !/^\S+ task (view|list)\b[^;&|\n]*$/.test(command));
  const numberOf = (id: string): string => plainTaskId(id).replace(/^\D*/, "");
  // The number that follows an option, as in `--check-ac 2`, is not an id.
  const ids = edits.flatMap((command) => wordsOf(command.replace(/ (--?\w[\w-]*)[ =]+("[^"]*"|'[^']*'|\d+)/g, " $1")));
  const numbers = new Set(ids.filter((word) => /^(\p{L}+-)?\d[\d.]*$/u.test(word)).map(numberOf));
  const isOfTask = (path: string): boolean => /\/(tasks|completed)\//.test(path);
  return (path, isNew) => edits.length > 0 && (isNew || !isOfTask(path) || numbers.has(numberOf(taskIdOfFile(path))));
}

function linesOf(actions: Action[]): string[] {
  return actions.flatMap(({ kind, targets }) => (kind === "command" ? targets.map(unwrapped) : []));
}

/** A shell may keep its folder from one line to the next, so a path may start from any that a `cd` has led to. */
function commandsOf(lines: string[], cwd: string): Command[] {
  const commands: Command[] = [];
  let folders = [cwd];
  for (const line of lines) {
    for (const text of partsOf(line)) {
      const words = wordsOf(text);
      const from = folders;
      const pathsOf = (word: string): string[] => from.map((folder) => resolve(folder, word));
      if (words[0] === "cd" && words[1] && folders.length < 20) folders = [...new Set([...from, ...pathsOf(words[1])])];
      else commands.push({ line, text, words, pathsOf });
    }
  }
  return commands;
}

/** codex tells of each command as the argument of a shell. */
function unwrapped(command: string): string {
  try {
    return (/^\S*sh -l?c /.test(command) && split(command)[2]) || command;
  } catch {
    return command;
  }
}

/** The commands of a line. Their redirections, which `simpleCommands` drops, are one more. */
function partsOf(command: string): string[] {
  return [...simpleCommands(command), command.match(/>>? *("[^"]*"|'[^']*'|[^\s;&|]+)/g)?.join(" ") ?? ""];
}

/** The shell's words, and then the paths inside them, as in `python -c "open('a.txt')"`. */
function wordsOf(command: string): string[] {
  const words = (command.match(/(?:'[^']*'|"[^"]*"|\\.|[^\s<>])+/g) ?? []).map((word) =>
    word.replace(/'([^']*)'|"([^"]*)"|\\(.)/g, (_, single, double, escaped) =>
      double === undefined ? (single ?? escaped) : double.replace(/\\([$`\\])/g, "$1"),
    ),
  );
  return [...new Set([...words, ...command.split(/[\s"'`<>=,;:()]+/)])].filter(Boolean).slice(0, 2000);
}
