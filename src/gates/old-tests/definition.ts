// Finds what judges the work inside files that hold other things too: the scripts and targets that the check runs, a
// runner's section of a manifest, and the tests in a Rust source file.
import { basename, join } from "node:path";
import { parseJson } from "../../os/files.ts";
import { bareCode, isTestFile, type Role } from "./test-code.ts";

/** What a check runs: the names of package scripts and of make targets, and the paths or globs of script files.
 * `phony` has the paths of the targets that make no file, and so are not run once a file has their name. */
export type Definition = Record<"scripts" | "targets" | "files" | "phony", Set<string>>;

/** The part of a file that judges, before and after a change. `restored` is the new file with the old part in it. */
export interface Part {
  role: Role;
  old: string;
  now: string;
  restored?: string;
}

/** A stretch of a file's text. Those with a key can be told apart and exchanged. */
type Block = { key?: string; text: string };

const MAKEFILE = /(^|\/)((GNUm|M|m)akefile|[Jj]ustfile|[^/]+\.mk)$/;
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

type Manifest = Record<string, unknown> & { scripts?: Record<string, unknown> };
const readManifest = (text = ""): Manifest => parseJson<Manifest>(text.replace(/^\uFEFF/, "")) ?? {};
const RUNNER_KEYS = ["jest", "mocha", "ava", "tap", "vitest", "c8", "nyc", "workspaces"];

/** The scripts that these names run, with those that run before and after them. A name may end in a star. */
function reachedScripts(manifest: string | undefined, names: Set<string>): [name: string, script: string][] {
  const isNamed = (name: string): boolean =>
    names.has(name) || [...names].some((each) => /.\*$/.test(each) && name.startsWith(each.replace(/\*+$/, "")));
  return Object.entries(readManifest(manifest).scripts ?? {})
    .map(([name, script]): [string, string] => [name, String(script)])
    .filter(([name, script]) => (isNamed(name) || isNamed(name.replace(/^(pre|post)/, ""))) && !NO_SCRIPT.test(script))
    .sort();
}

function manifestPart(before: string | undefined, after: string | undefined, names: Set<string>): Part[] {
  const [old, now] = [readManifest(before), readManifest(after)];
  const [oldScripts, newScripts] = [reachedScripts(before, names), reachedScripts(after, names)];
  const others = Object.entries(now.scripts ?? {}).filter(([name]) => !newScripts.some(([each]) => each === name));
  const settings = (manifest: Manifest): Manifest => Object.fromEntries(RUNNER_KEYS.map((key) => [key, manifest[key]]));
  const merged = { ...now, ...settings(old), scripts: Object.fromEntries([...others, ...oldScripts]) };
  const restored = after === undefined ? before : `${JSON.stringify(merged, null, 2)}\n`;
  const lines = (scripts: [string, string][]): string => scripts.map((pair) => pair.join(": ")).join("\n");
  const shown = (manifest: Manifest): string => JSON.stringify(settings(manifest), null, 1).replace(/^\{|,$|\}$/gm, "");
  // A script that runs before or after an old one changes what that does, though it is on a line of its own.
  const tally = (scripts: unknown[]): string => (oldScripts.length > 0 ? `\n${scripts.length}` : "");
  return [
    {
      role: "command",
      old: lines(oldScripts) + tally(oldScripts),
      now: lines(newScripts) + tally(newScripts),
      restored,
    },
    { role: "config", old: shown(old), now: shown(now), restored },
  ];
}

/** A rule is keyed by its targets, and a variable by `$NAME`. */
function makeBlocks(text: string): Block[] {
  return text.split(/(?<=^(?:.*[^\\\r\n])?\r?\n)(?=\S)/m).map((block) => {
    const variable = /^(?:export +|override +)?([\w.]+) *[:+?!]*=/.exec(block)?.[1];
    return { key: variable ? `$${variable}` : /^([^#:=\n]+):/.exec(block)?.[1]?.trim(), text: block };
  });
}

/** Keeps the keys only of the targets' rules, of the variables that they use, and of what changes how every rule runs. */
function reachedBlocks(makefile: string, targets: Set<string>): Block[] {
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

/** Of a TOML or INI file, the sections whose names match, and single settings that choose tests. */
function sectionBlocks(text: string, names: RegExp): Block[] {
  return text.split(/^(?=\[)/m).flatMap((section): Block[] => {
    const name = /^\[+(.*?)\]/.exec(section)?.[1] ?? "";
    if (names.test(name)) return [{ key: name, text: section }];
    const parts = section.split(/^((?:(?:auto|doc)?tests?|harness|(?:default-)?members) *=(?: *\[[^\]]*\])?.*\n?)/m);
    return parts.map((part, index) => ({ key: index % 2 ? `${name} ${part.split(/ *=/)[0]}` : undefined, text: part }));
  });
}

const RUST_ITEM = /^[ \t]*((?:#\[.*\]\s*)*)(?:pub(?:\(\w+\))? +)?(?:async +)?(mod|fn|use|impl|struct|const) +(\w+)/gm;
const RUST_TEST = /#\[(cfg\((all\()?test\b|(\w+::)*(rs)?test\b)/;

/** The items of a Rust file that exist only for its tests. */
function rustBlocks(text: string): Block[] {
  const code = bareCode(".rs", text);
  const blocks: Block[] = [];
  let end = 0;
  for (const { index, 1: attributes = "", 2: kind, 3: name } of code.matchAll(RUST_ITEM)) {
    if (index < end || !(RUST_TEST.test(attributes) || /^mod tests?$/.test(`${kind} ${name}`))) continue;
    blocks.push({ text: text.slice(end, index) });
    let depth = 0;
    for (end = index + attributes.length; end < code.length; ) {
      const char = code[end++];
      depth += char === "{" ? 1 : char === "}" ? -1 : 0;
      if (depth === 0 && (char === ";" || (char === "}" && kind !== "use"))) break;
    }
    if (text[end] === "\n") end++;
    blocks.push({ key: `${kind} ${name}`, text: text.slice(index, end) });
  }
  return [...blocks, { text: text.slice(end) }];
}

function partOfBlocks(role: Role, old: Block[], now: Block[]): Part {
  const textOf = (blocks: Block[], wanted: (key: string) => boolean): string =>
    blocks.flatMap(({ key = "", text }) => (key && wanted(key) ? text.replace(/\n?$/, "\n") : [])).join("");
  const inPlace = now.map(({ key = "", text }, at) => {
    if (!key) return text;
    return now.findIndex((block) => block.key === key) === at ? textOf(old, (each) => each === key) : "";
  });
  const gone = textOf(old, (key) => !now.some((block) => block.key === key));
  const restored = inPlace.join("") + (gone && `\n${gone}`);
  return { role, old: textOf(old, () => true), now: textOf(now, () => true), restored };
}

const RUNNER_CONFIG =
  /(^|\/)((jest|vitest|playwright|cypress|ava|karma)\.(conf(ig)?|workspace|setup)[^/]*|\.(mocharc|taprc|rspec|nycrc|c8rc)[^/]*|\.?pytest\.(ini|toml)|conftest\.py|sitecustomize\.py|phpunit\.xml[^/]*|nextest\.toml)$/;
const SECTIONS: [file: RegExp, names: RegExp][] = [
  [/(^|\/)(pyproject\.toml|setup\.cfg|tox\.ini)$/, /^(tool[.:])?pytest|^testenv/],
  [/(^|\/)bunfig\.toml$/, /^test/],
  [/(^|\/)Cargo\.toml$/, /^test$/],
  [/(^|\/)\.cargo\/config(\.toml)?$/, /^(target|alias)/],
];
/** In these files, only the text that matches says how tests run. */
const PASSAGES: [file: RegExp, passage: RegExp][] = [
  [
    /(^|\/)(\.npmrc|\.yarnrc(\.yml)?|pnpm-workspace\.yaml)$/,
    /^(?:script-?[sS]hell|node-options)\b.*\n?|^packages:.*(?:\r?\n[ \t-].*)*\r?\n?/m,
  ],
  [/(^|\/)vite\.config\.\w+$/, /^([ \t]*)test: *\{(?:.*\},?[ \t]*$|[\s\S]*?^\1\},?)\n?/m],
];

function passageBlocks(text: string, passage: RegExp): Block[] {
  const { index = 0, 0: found } = passage.exec(text) ?? {};
  if (!found) return [{ text }];
  const rest = passageBlocks(text.slice(index + found.length), passage);
  return [{ text: text.slice(0, index) }, { key: /\w+/.exec(found)?.[0], text: found }, ...rest];
}

export const runsFile = (files: Set<string>, path: string): boolean =>
  files.has(path) || [...files].some((glob) => glob.includes("*") && new Bun.Glob(glob).match(path));

/** How to find the judging parts of the file at this path, or undefined if it can have none. */
export function partReader(
  path: string,
  { scripts, targets, files }: Definition,
): ((before?: string, after?: string) => Part[]) | undefined {
  const whole = (role: Role) => (old?: string, now?: string) => [
    { role, old: old ?? "", now: now ?? "", restored: old },
  ];
  const inBlocks = (role: Role, split: (text: string) => Block[]) => (before?: string, after?: string) => {
    const part = partOfBlocks(role, split(before ?? ""), split(after ?? ""));
    return [before === undefined || after === undefined ? { ...part, restored: before } : part];
  };
  if (RUNNER_CONFIG.test(path)) return whole("config");
  if (basename(path) === "package.json") return (before, after) => manifestPart(before, after, scripts);
  if (MAKEFILE.test(path) && targets.size > 0) return inBlocks("command", (text) => reachedBlocks(text, targets));
  if (isTestFile(path)) return whole("test");
  if (runsFile(files, path)) return whole(/\.([cm]?[jt]s|py|rb)$/.test(path) ? "test" : "command");
  if (path.endsWith(".rs")) return inBlocks("test", rustBlocks);
  const names = SECTIONS.find(([file]) => file.test(path))?.[1];
  if (names) return inBlocks("config", (text) => sectionBlocks(text, names));
  const passage = PASSAGES.find(([file]) => file.test(path))?.[1];
  return passage && inBlocks("config", (text) => passageBlocks(text, passage));
}
