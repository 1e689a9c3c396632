// Follows the check through the project, to the package scripts, make targets and script files that it runs.
import { basename, join } from "node:path";
import { parseJson } from "../../os/files.ts";

/** What a check runs: the names of package scripts and of make targets, and the paths or globs of script files.
 * `phony` has the paths of the targets that make no file, and so are not run once a file has their name. */
export type Definition = Record<"scripts" | "targets" | "files" | "phony", Set<string>>;

/** A stretch of a file. Those with a key can be told apart and exchanged. `code` is a doc test as a plain test. */
export type Block = { key?: string; text: string; code?: string };

const DEFAULT_GOAL = "";
const JUDGES = /(^|[^a-z])(tests?|specs?|checks?|verify|lint|smoke|unit|e2e|ci)([^a-z]|$)|runtests/i;
const WRAPPER = /^(\w+=.*|[@+!{-]+|if|then|do|exec|env|time|timeout|\d+[sm]?|nice|npx|cross-env|uv|poetry|run)$/;
const INTERPRETER = /^((ba|z|da)?sh|node|bun|deno|tsx|ts-node|python[\d.]*|ruby|perl|php|Rscript)$/;
const TAKES_TESTS = /^(for|source|\.|pytest|mocha|jest|vitest|bats|prove)$/;
const SCRIPT_RUNNER = /^(npm|pnpm|yarn|bun|turbo|nx|lerna|run-[sp]|npm-run-all|concurrently)$/;
/** What `npm init` writes, which is the lack of a test script. */
const NO_SCRIPT = /no test specified/;

/** Follows the check through the project as it was before the work. `read` gives a file's old text. */
export function findDefinition(check: string, read: (path: string) => string | undefined): Definition {
  const found: Definition = { scripts: new Set(), targets: new Set(), files: new Set(), phony: new Set() };
  const seen = new Set<string>();
  const follow = (text: string, start: string, inFile = false): void => {
    if (seen.has(`${start}\0${text}`) || seen.size > 200) return;
    seen.add(`${start}\0${text}`);
    let dir = start;
    for (const { words, isCaptured } of commandsIn(text)) {
      const [program = "", ...args] = words;
      const names = args.filter((word) => !/^-|=/.test(word));
      const folder = args[args.findIndex((word) => /^(-C|--prefix|--cwd|--dir)$/.test(word)) + 1 || -1];
      const place = join(dir, folder ?? "");
      if (program === "cd" && !args[0]?.includes("$")) dir = join(dir, args[0] ?? "");
      if (/^(g?make|just)$/.test(program)) {
        const goals = names.filter((name) => name !== folder && !/^\d+$/.test(name));
        for (const name of goals.length > 0 ? goals : [DEFAULT_GOAL]) found.targets.add(name);
        const makefile = ["GNUmakefile", "makefile", "Makefile", "justfile"].map((name) => read(join(place, name)));
        const rules = reachedBlocks(makefile.find(Boolean) ?? "", found.targets).filter(({ key }) => key);
        for (const { key = "", text: rule } of rules)
          if (/^[\w-]+$/.test(key) && !/\$@|-o |>|\btouch /.test(rule)) found.phony.add(join(place, key));
        follow(recipesOf(rules), place);
      } else if ((SCRIPT_RUNNER.test(program) && words.join(" ") !== "bun test") || args.includes("--run")) {
        for (const name of names) found.scripts.add(name === "t" ? "test" : name.replace(/^npm:/, ""));
        for (const [, script] of reachedScripts(read(join(place, "package.json")), found.scripts))
          follow(script, place);
      }
      for (const name of TAKES_TESTS.test(program) ? names : [])
        if (name.includes(".") && (JUDGES.test(name) || name.startsWith("t/"))) found.files.add(join(dir, name));
      const isRun = INTERPRETER.test(basename(program)) && !args.some((word) => /^(-[ncem]|--check)$/.test(word));
      const file = isRun ? names.find((name) => /[./]/.test(name)) : program.includes("/") ? program : undefined;
      const path = file && join(dir, file.replace(/^\$[^/]*\//, ""));
      // A script whose output is looked at, or that a test script starts, is more likely the thing under test.
      if (!path || !(JUDGES.test(path) || (!isCaptured && !inFile))) continue;
      found.files.add(path);
      if (/\.(ba|z)?sh$|(^|\/)[^.]+$/.test(path)) follow(read(path) ?? "", dir, true);
    }
  };
  follow(check, "");
  return found;
}

/** The commands of shell text, from their programs on, and whether each one's output is piped, saved or substituted. */
function commandsIn(text: string): { words: string[]; isCaptured: boolean }[] {
  const plain = text
    .replace(/(?<!\S)#.*|\\\r?\n|\d>&\d/g, " ")
    .replace(/\$[({]MAKE[)}]/g, "make")
    .replace(/\$\(dirname [^)]*\)/g, "$HERE")
    .replace(/\b(?:ba)?sh +-\w*c +|["']/g, "");
  return [...plain.matchAll(/(?<=(\$\(|`)?)([^;&|()`\n]+)(\|(?!\|))?/g)].map(([, opened, command = "", piped]) => {
    const words = command
      .trim()
      .replace(/^[@+-]+/, "")
      .split(/\s+/);
    const start = words.findIndex((word) => !WRAPPER.test(word));
    return { words: start < 0 ? [] : words.slice(start), isCaptured: Boolean(opened || piped || />/.test(command)) };
  });
}

export type Manifest = Record<string, unknown> & { scripts?: Record<string, unknown> };
export const readManifest = (text = ""): Manifest => parseJson<Manifest>(text.replace(/^\uFEFF/, "")) ?? {};

/** The scripts that these names run, with those that run before and after them. A name may end in a star. */
export function reachedScripts(manifest: string | undefined, names: Set<string>): [name: string, script: string][] {
  const isNamed = (name: string): boolean =>
    names.has(name) || [...names].some((each) => /.\*$/.test(each) && name.startsWith(each.replace(/\*+$/, "")));
  return Object.entries(readManifest(manifest).scripts ?? {})
    .map(([name, script]): [string, string] => [name, String(script)])
    .filter(([name, script]) => (isNamed(name) || isNamed(name.replace(/^(pre|post)/, ""))) && !NO_SCRIPT.test(script))
    .sort();
}

/** A rule is keyed by its targets, and a variable by `$NAME`. */
function makeBlocks(text: string): Block[] {
  return text.split(/(?<=^(?:.*[^\\\r\n])?\r?\n)(?=\S)/m).map((block) => {
    const variable = /^(?:export +|override +)?([\w.]+) *[:+?!]*=/.exec(block)?.[1];
    return { key: variable ? `$${variable}` : /^([^#:=\n]+):/.exec(block)?.[1]?.trim(), text: block };
  });
}

/** Keeps the keys only of the targets' rules, of their variables, and of what changes how every rule runs. */
export function reachedBlocks(makefile: string, targets: Set<string>): Block[] {
  const blocks = makeBlocks(makefile);
  const names = new Set([...targets, "$SHELL", "$.SHELLFLAGS", "$MAKEFLAGS", ".IGNORE"]);
  if (targets.has(DEFAULT_GOAL))
    names.add("$.DEFAULT_GOAL").add(blocks.find(({ key }) => /^\w/.test(key ?? ""))?.key ?? "");
  const keys = new Set<string>();
  for (const name of names) {
    for (const { key, text } of blocks) {
      if (!key || !(key === name || key.split(/\s+/).includes(name))) continue;
      keys.add(key);
      const needs = (/:(.*)/.exec(text)?.[1] ?? "").split(/\s+/);
      // What a test target builds first is the product, unless the target is only a list of others.
      for (const each of needs) if (JUDGES.test(each) || !/\n[ \t]+\S/.test(text)) names.add(each);
      for (const [, used] of text.matchAll(/\$[({](\w+)/g)) names.add(`$${used}`);
    }
  }
  return blocks.map(({ key = "", text }) => ({ key: keys.has(key) ? key : undefined, text }));
}

function recipesOf(blocks: Block[]): string {
  const variable = (name: string): string | undefined =>
    /= *(.*)/.exec(blocks.find(({ key }) => key === `$${name}`)?.text ?? "")?.[1];
  const recipes = blocks.map(({ text }) => text.replace(/^.*/, "")).join("");
  return recipes.replace(/\$[({](\w+)[)}]/g, (whole, name: string) => variable(name) ?? whole);
}

export const runsFile = (files: Set<string>, path: string): boolean =>
  files.has(path) || [...files].some((glob) => glob.includes("*") && new Bun.Glob(glob).match(path));
