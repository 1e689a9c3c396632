import builtInInstructions from "../../templates/develop/instructions.md" with { type: "text" };
import developTemplate from "../../templates/develop/prompt.md" with { type: "text" };
import repairTemplate from "../../templates/develop/repair.md" with { type: "text" };
import { ifExists, listNames, readText } from "../os/files.ts";
import { maskedTail } from "../os/secrets.ts";
import { fillTemplate, shortSum } from "../os/text.ts";
import { readUserText } from "../os/user-text.ts";
import type { GateSettings } from "../project/config/gate-settings.ts";
import { gatesBriefing } from "./gates-briefing.ts";

const OWN_INSTRUCTIONS = ".decree/instructions/develop.md";
const STYLE = "Follow the conventions of the code around your change.";
const RUST_STYLE =
  "Write idiomatic Rust with no new warnings, and return\n   errors rather than panicking on bad input.";
const STARTED_RED = "The project's check already failed before you began. Find out why, and mend that too.\n\n";
const COMMIT = `
This folder is a git worktree of your own, and your work will become one commit.
Edit the project only here, never in the person's checkout, where the logs are.
Propose the commit's subject, in the style of this repository's history, on a
line of its own that starts with "COMMIT:". The subject and the summary are of
the whole commit, with the work that earlier attempts have left here.
`;

interface DevelopInput {
  root: string;
  runDir: string;
  /** The text of `decree context`. It goes into the prompt because some tools cannot read files that git ignores. */
  context: string;
  gates: GateSettings;
  rust: boolean;
  worktree?: { startedRed?: boolean };
}

export function developPrompt({ root, runDir, context, gates, rust, worktree }: DevelopInput): string {
  const instructions =
    ifExists(() => readUserText(`${root}/${OWN_INSTRUCTIONS}`, OWN_INSTRUCTIONS)) ??
    fillTemplate(builtInInstructions, { style: () => (rust ? RUST_STYLE : STYLE) });
  return fillTemplate(developTemplate, {
    context: () => context,
    instructions: () => instructions.trim(),
    gates: () => gatesBriefing(gates),
    red: () => (gates.check && worktree?.startedRed ? STARTED_RED : ""),
    commit: () => (worktree ? COMMIT : ""),
    message_file: () => `${runDir}/message.md`,
    message_dir: () => runDir,
  });
}

export function repairPrompt(runDir: string, context: string): string {
  const tail = (name: string, bytes: number) => (): string => maskedTail(`${runDir}/${name}`, bytes).trimEnd();
  return fillTemplate(repairTemplate, {
    context: () => context,
    answer: tail("answer.md", 4000),
    build: tail("build.log", 8000),
    tests: tail("test-output.log", 8000),
  });
}

/** The prompt with this sum among those that the run has sent. A session resumes only for the very same text. */
export function savedPrompt(runDir: string, sum: string): string | undefined {
  const names = listNames(`${runDir}/ai`).filter((name) => name.endsWith(".prompt.md"));
  return names.map((name) => readText(`${runDir}/ai/${name}`) ?? "").find((prompt) => shortSum(prompt) === sum);
}
