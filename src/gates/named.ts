// A person works in the checkout too. There a change to decree's files or to the board counts as the AI's only if its
// stream names the file, in an edit or in a command.

import { basename, dirname, resolve } from "node:path";
import { split } from "shlex";
import type { Action } from "../ai/adapter.ts";
import { simpleCommands } from "../ai/request.ts";
import { plainTaskId, taskIdOfFile } from "../project/queue/inbox.ts";

/** A command that cannot have changed the files that it names, unless it hands them to another. */
const ONLY_READS = /^(cat|ls|head|tail|wc|grep|rg|tree|stat|diff|sed -n|git (add|diff|log|show|status))\b[^>]*$/;
const WRITES = /^(>|(tee|cp|mv|touch) |(sed|perl) (.* )?-\w*i)/;

/** Gives the test for an absolute path. `cwd` is where the call began, and `checkout` the real project's folder. */
export function pathNamer(actions: Action[], cwd: string, checkout: string): (path: string, gone: boolean) => boolean {
  const [exact, loose, folders] = [new Set<string>(), new Set<string>(), new Set([cwd])];
  for (const { kind, targets } of actions) {
    for (const target of kind === "edit" ? targets : []) exact.add(resolve(cwd, target));
    const command = kind === "command" ? unwrapped(targets[0] ?? "") : "";
    for (const part of partsOf(command.replace(/\$\{?DECREE_CHECKOUT\}?/g, () => checkout))) {
      if (ONLY_READS.test(part) && !/xargs|\$\(|`|\bread\b/.test(command)) continue;
      const words = wordsOf(part);
      const paths = [...folders].flatMap((folder) => words.map((word) => resolve(folder, word)));
      // A shell may keep its folder from one command to the next.
      if (words[0] === "cd" && words[1] && folders.size < 20)
        for (const folder of [...folders]) folders.add(resolve(folder, words[1]));
      else for (const path of paths) loose.add(path);
    }
  }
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

/** The absolute paths that commands write by hand, with a redirection, `tee`, `cp` or the like. A build's are not here. */
export function writtenByCommands(actions: Action[], cwd: string): string[] {
  const [paths, folders] = [new Set<string>(), new Set([cwd])];
  const commands = actions.flatMap(({ kind, targets }) => (kind === "command" ? unwrapped(targets[0] ?? "") : []));
  for (const part of commands.flatMap(partsOf)) {
    const words = wordsOf(part);
    const target = words[0] === "cd" && folders.size < 20 && words[1];
    if (target) for (const folder of [...folders]) folders.add(resolve(folder, target));
    if (!WRITES.test(part)) continue;
    const last = /^(cp|mv) /.test(part) ? wordsOf(part.replace(/^.* (?=\S)/s, ""))[0] : undefined;
    const names = last ? [last, ...words.map((word) => `${last}/${basename(word)}`)] : words;
    for (const folder of folders) for (const name of names) paths.add(resolve(folder, name));
  }
  return [...paths];
}

/** Gives the test for a file of the board, which the `backlog` command names by its task's id. */
export function taskNamer(actions: Action[]): (path: string, isNew: boolean) => boolean {
  const commands = actions.flatMap(({ kind, targets }) => (kind === "command" ? targets.map(unwrapped) : []));
  const ofBacklog = commands.filter((command) => /backlog(?![\w/])/i.test(command));
  const edits = ofBacklog.filter((command) => !/^\S+ task (view|list)\b[^;&|\n]*$/.test(command));
  const numberOf = (id: string): string => plainTaskId(id).replace(/^\D*/, "");
  // The number that follows an option, as in `--check-ac 2`, is not an id.
  const ids = edits.flatMap((command) => wordsOf(command.replace(/ (--?\w[\w-]*)[ =]+("[^"]*"|'[^']*'|\d+)/g, " $1")));
  const numbers = new Set(ids.filter((word) => /^(\p{L}+-)?\d[\d.]*$/u.test(word)).map(numberOf));
  const isOfTask = (path: string): boolean => /\/(tasks|completed)\//.test(path);
  return (path, isNew) => edits.length > 0 && (isNew || !isOfTask(path) || numbers.has(numberOf(taskIdOfFile(path))));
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
