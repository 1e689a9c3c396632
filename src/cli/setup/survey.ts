import { existsSync } from "node:fs";
import { homedir } from "node:os";
import { dirname, join } from "node:path";
import { listNames, parseJson, readText } from "../../os/files.ts";
import { askGit, hasAnyCommit } from "../../os/git.ts";
import type { AiTool } from "../../project/config/ai-tools.ts";
import { isStray, listMarkdown } from "../../project/layout.ts";

export type Survey = ReturnType<typeof surveyFolder>;

type Stack = { commands: string[]; check?: string };

export const SEARCH_ORDER: readonly AiTool[] = ["opencode", "claude", "copilot", "codex", "gemini", "pi"];

const OTHER_MANIFESTS = [
  "pom.xml",
  "build.gradle",
  "build.gradle.kts",
  "Gemfile",
  "composer.json",
  "mix.exs",
  "Package.swift",
  "CMakeLists.txt",
  "deno.json",
];

/** Finds out what `init` can tell about a folder and a machine without asking. */
export function surveyFolder(root: string) {
  const order = isLetsdoProject(root) ? [...new Set<AiTool>(["pi", ...SEARCH_ORDER])] : SEARCH_ORDER;
  const installed = order.filter((tool) => Bun.which(tool));
  const [rust, make] = [rustStack(root), makeStack(root)];
  const others = [nodeStack(root), goStack(root), pythonStack(root)].filter((stack) => stack !== undefined);
  const languages = rust ? [rust, ...others] : others;
  const checks = languages.flatMap((stack) => stack.check ?? []);
  return {
    /** The AI CLIs on PATH, the proposed one first. */
    installed,
    proposedTool: installed[0] ?? order[0] ?? "opencode",
    inGit: askGit(root, "rev-parse", "--is-inside-work-tree") === "true",
    hasCommit: hasAnyCommit(root),
    isEmpty: listNames(root).every((name) => isStray(name) || /^(readme|licen[cs]e)\b/i.test(name)),
    /** Whether the project is plainly built with something other than cargo. */
    isOtherThanRust: !rust && (others.length > 0 || make !== undefined || hasAny(root, ...OTHER_MANIFESTS)),
    /** The commands that the project is built and tested with. */
    commands: [...languages, make].flatMap((stack) => stack?.commands ?? []),
    // A Makefile's test target is the project's own word on how it is tested.
    check: make?.check ?? checks.join(" && "),
  };
}

function isLetsdoProject(root: string): boolean {
  return existsSync(join(root, "backlog")) && listMarkdown(join(root, "agents")).length > 0;
}

function hasAny(root: string, ...names: string[]): boolean {
  return names.some((name) => existsSync(join(root, name)));
}

const NODE_MARKS = {
  "pnpm-lock.yaml": "pnpm",
  "pnpm-workspace.yaml": "pnpm",
  "yarn.lock": "yarn",
  "bun.lock": "bun",
  "bun.lockb": "bun",
  "package-lock.json": "npm",
};

/** The first answer from `dir` up to its repository's top. A package of a workspace has its lockfile above it. */
function nearest(dir: string, ask: (dir: string) => string | undefined): string | undefined {
  const above = dirname(dir);
  return ask(dir) ?? (hasAny(dir, ".git") || [dir, homedir()].includes(above) ? undefined : nearest(above, ask));
}

function nodeManagerIn(dir: string): string | undefined {
  const named = /"packageManager"\s*:\s*"(npm|pnpm|yarn|bun)@/.exec(readText(join(dir, "package.json")) ?? "")?.[1];
  return named ?? Object.entries(NODE_MARKS).find(([file]) => hasAny(dir, file))?.[1];
}

function nodeStack(root: string): Stack | undefined {
  if (!hasAny(root, "package.json")) return undefined;
  const manager = nearest(root, nodeManagerIn) ?? "npm";
  const manifest = readText(join(root, "package.json"))?.trim() ?? "";
  const script = parseJson<{ scripts?: { test?: unknown } }>(manifest)?.scripts?.test;
  // `npm init` writes a test script that always fails.
  const isTested = typeof script === "string" && !script.includes("no test specified");
  // `bun test` would bypass the script.
  const check = manager === "bun" ? "bun run test" : `${manager} test`;
  return { commands: [manager, "node"], check: isTested ? check : undefined };
}

function rustStack(root: string): Stack | undefined {
  return hasAny(root, "Cargo.toml") ? { commands: ["cargo"], check: "cargo test" } : undefined;
}

function goStack(root: string): Stack | undefined {
  return hasAny(root, "go.mod") ? { commands: ["go", "gofmt"], check: "go test ./..." } : undefined;
}

function pythonStack(root: string): Stack | undefined {
  const manifests = ["pyproject.toml", "setup.py", "setup.cfg", "requirements.txt", "tox.ini"];
  const hasPytestFile = hasAny(root, "pytest.ini", "conftest.py");
  if (!hasPytestFile && !hasAny(root, ...manifests)) return undefined;
  const isTested =
    hasPytestFile ||
    manifests.some((name) => readText(join(root, name))?.includes("pytest")) ||
    [".", "tests", "test"].some((dir) => listNames(join(root, dir)).some((name) => /^test_.*\.py$/.test(name)));
  const manager = nearest(root, (dir) => ["uv", "poetry"].find((name) => hasAny(dir, `${name}.lock`)));
  const check = manager ? `${manager} run pytest` : "pytest";
  return { commands: manager ? [manager] : ["pytest", "python", "python3"], check: isTested ? check : undefined };
}

function makeStack(root: string): Stack | undefined {
  const name = ["GNUmakefile", "makefile", "Makefile"].find((each) => hasAny(root, each));
  if (!name) return undefined;
  const text = readText(join(root, name)) ?? "";
  const target = ["test", "check"].find((each) => new RegExp(`^${each}[ \\t]*:(?!:?=)`, "m").test(text));
  return { commands: ["make"], check: target && `make ${target}` };
}

/** What goes into a new `config.yml`. */
export interface Choices {
  tool: AiTool;
  allow: string[];
  /** Empty for none. */
  check: string;
  review: boolean;
  worktree: boolean;
  gitHooks: boolean;
  sandbox?: boolean;
  /** Only ever on the user's word. */
  firstCommit?: boolean;
}

/** The choices when there is nobody to ask: the AI gets the project's own build tools and no more. */
export function defaultChoices(survey: Survey, tool: AiTool = survey.proposedTool): Choices {
  return {
    tool,
    allow: survey.commands,
    check: survey.check,
    review: true,
    worktree: survey.inGit,
    gitHooks: survey.inGit,
  };
}

export const EMPTY_FOLDER_ADVICE =
  "This folder has no project yet. Building one from nothing takes commands (a package manager, a compiler, a " +
  "test runner): an AI that may only edit files cannot install, build or test what it writes.";
