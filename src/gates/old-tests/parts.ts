// Finds what judges the work inside files that hold other things too: the scripts and targets that the check runs, a
// runner's section of a manifest, and the tests in a Rust source file.
import { basename } from "node:path";
import {
  type Block,
  type Definition,
  type Manifest,
  reachedBlocks,
  reachedScripts,
  readManifest,
  runsFile,
} from "./definition.ts";
import { rustBlocks } from "./rust.ts";
import { isTestFile, type Role } from "./test-code.ts";

/** The part of a file that judges, before and after a change. `restored` is the new file with the old part in it. */
export interface Part {
  role: Role;
  old: string;
  now: string;
  restored?: string;
}

const MAKEFILE = /(^|\/)((GNUm|M|m)akefile|[Jj]ustfile|[^/]+\.mk)$/;
const RUNNER_KEYS = ["jest", "mocha", "ava", "tap", "vitest", "c8", "nyc", "workspaces"];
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
    /^["']?(?:script-?shell|node-?options|yarn-?path)\b.*\n?|^packages:.*(?:\r?\n[ \t-].*)*\r?\n?/im,
  ],
  [/(^|\/)vite\.config\.\w+$/, /^([ \t]*)test: *\{(?:.*\},?[ \t]*$|[\s\S]*?^\1\},?)\n?/m],
];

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

function partOfBlocks(role: Role, old: Block[], now: Block[]): Part {
  const joined = (texts: string[]): string => texts.map((text) => text.replace(/\n?$/, "\n")).join("");
  const codeOf = (blocks: Block[]): string =>
    joined(blocks.flatMap(({ key, text, code }) => (key ? (code ?? text) : [])));
  const oldText = (isWanted: (block: Block) => boolean): string => joined(old.filter(isWanted).map(({ text }) => text));
  const placeOf = (key: string): number => now.findIndex((block) => block.key === key);
  const inPlace = now.map(({ key, text }, at) => {
    if (!key) return text;
    return placeOf(key) === at ? oldText((block) => block.key === key) : "";
  });
  // A doc test cannot stand without its item.
  const gone = oldText(({ key, code }) => !!key && !code && placeOf(key) < 0);
  return { role, old: codeOf(old), now: codeOf(now), restored: inPlace.join("") + (gone && `\n${gone}`) };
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

function passageBlocks(text: string, passage: RegExp): Block[] {
  const { index = 0, 0: found } = passage.exec(text) ?? {};
  if (!found) return [{ text }];
  const rest = passageBlocks(text.slice(index + found.length), passage);
  return [{ text: text.slice(0, index) }, { key: /\w+/.exec(found)?.[0], text: found }, ...rest];
}
