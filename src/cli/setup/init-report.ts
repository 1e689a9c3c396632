import { ADAPTERS } from "../../ai/tools.ts";
import { count, printable, someOf } from "../../os/text.ts";
import { columns } from "../render/columns.ts";
import { wrap } from "../render/wrap.ts";
import { color } from "../terminal.ts";
import { type Choices, describeAllow, EMPTY_FOLDER_ADVICE } from "./choices.ts";
import type { Survey } from "./survey.ts";

interface InitResult {
  root: string;
  /** Whether the project had its `config.yml` before. */
  already: boolean;
  example?: string;
  created: string[];
  /** The example's files that were there already, and were left alone. */
  kept: string[];
  /** Absent when `config.yml` was not ours to write. */
  choices?: Choices;
}

/** What was set up, what was chosen on the user's behalf, and what to do next. */
export function describeInit(result: InitResult, survey: Survey, wasAsked: boolean): string {
  const { already, example, created, kept, choices } = result;
  const added = created.length === 0 ? "Nothing was missing." : `Added ${someOf(created, 12)}.`;
  const paragraphs = [
    already ? wrap(`Decree is already set up here. ${added}`, 0) : color.green("Decree initialized successfully."),
    example && `Copied the example ${example}.`,
    kept.length > 0 && wrap(`Kept your ${count(kept.length, "file")} in place of the example's: ${someOf(kept)}.`, 0),
    choices && describeChoices(choices, survey),
    ...(choices && !wasAsked ? notesOn(choices, survey).map((note) => wrap(note, 0)) : []),
    `Next:\n${columns(nextSteps(result))}`,
  ];
  return paragraphs.filter(Boolean).join("\n\n");
}

function describeChoices({ tool, allow, check, gitHooks }: Choices, survey: Survey): string {
  const others = survey.installed.filter((each) => each !== tool);
  return `Settings, in .decree/config.yml:\n${columns([
    ["AI tool", tool + (others.length > 0 ? color.dim(` (also found: ${others.join(", ")})`) : "")],
    ["Allowed to", printable(describeAllow(allow))],
    ["Check", printable(check) || "none, so only the AI's own verdict judges its work"],
    ["Git hooks", gitHooks ? "on" : survey.inGit ? "off" : "off (not a git repository)"],
  ])}`;
}

/** What the questions would have explained. */
function notesOn({ tool, check }: Choices, survey: Survey): string[] {
  return [
    ADAPTERS[tool].allowNote,
    ...(survey.isEmpty ? [`${EMPTY_FOLDER_ADVICE} List them under ai.allow, such as [npm, node].`] : []),
    ...(check ? [`Run \`${check}\` once yourself: if it fails already, so will every migration.`] : []),
  ];
}

function nextSteps({ example, created }: InitResult): string[][] {
  const readme = created.find((name) => /^README\b/i.test(name));
  const steps = example
    ? [...(readme ? [[`cat ${readme}`, "how to run this example"]] : []), ["decree status", "see what is pending"]]
    : [
        ['decree new "Your first change"', "write a migration"],
        ["decree prompt migration", "or plan several with the AI"],
      ];
  return [...steps, ["decree doctor", "check the set-up"], ["decree process", "run what is pending"]].map(
    ([command = "", purpose = ""]) => [color.cyan(command), purpose],
  );
}
