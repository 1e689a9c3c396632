import earlierTemplate from "../../templates/review/earlier.md" with { type: "text" };
import builtInInstructions from "../../templates/review/instructions.md" with { type: "text" };
import reviewTemplate from "../../templates/review/prompt.md" with { type: "text" };
import questionsTemplate from "../../templates/review/questions.md" with { type: "text" };
import { ifExists, KIB, readText, writeAtomic } from "../os/files.ts";
import { maskSecrets } from "../os/secrets.ts";
import { cut, fillTemplate, printable, someOf } from "../os/text.ts";
import { readUserText } from "../os/user-text.ts";
import type { Message } from "../project/messages/message.ts";
import { aiFolder, answerFile } from "../runs/calls.ts";
import type { Plan } from "../runs/entries.ts";
import type { RunState } from "../runs/state.ts";
import { ownFields } from "./context.ts";
import { readReview } from "./review-answer.ts";

/** A changed old test, or definition of the check, that must be allowed. `reason` goes on from its path. */
export type Question = { path: string; reason: string };

/** The outputs are those of the check that passed, and of one that failed with the old tests. */
export type Evidence = { inQuestion: Question[]; checkOutput?: string; oldOutput?: string };

interface ReviewInput {
  root: string;
  runDir: string;
  message: Message;
  plan: Plan;
  state: RunState;
  diff: string;
  /** Changed files that the diff leaves out. */
  unread: string[];
  /** Where to write a diff that is too large for the prompt. */
  diffFile: string;
  evidence: Evidence;
  /** For a task: whether its agent has left it to someone else. */
  handedOn: boolean;
}

const OWN_INSTRUCTIONS = ".decree/instructions/review.md";
const DIFF_IN_PROMPT: number = 80 * KIB;
const ONLY_QUESTIONS = `# How to review

Judge only the files in question, by their old and new text and the code that
they test. Pass the change if the message calls for all that was done to them.`;
const NO_DIFF = `No file was changed. That is right only if the message asks for no change, or if
all that it asks for is in the project already. Find that there, or fail it.`;

/** The reviewer gets the evidence, but not the author's account of its work, which would only lead it. */
export function reviewPrompt(input: ReviewInput): string {
  const { root, message, plan, evidence } = input;
  const own = (): string | undefined => ifExists(() => readUserText(`${root}/${OWN_INSTRUCTIONS}`, OWN_INSTRUCTIONS));
  const { inQuestion, checkOutput = "", oldOutput } = evidence;
  const questions = fillTemplate(questionsTemplate, {
    files: () => inQuestion.map(({ path, reason }) => `- ${path} ${reason}`).join("\n"),
    old: () => (oldOutput ? `\nWith the old versions put back, the check fails. ${presentOutput(oldOutput)}\n` : ""),
  });
  return fillTemplate(reviewTemplate, {
    message: () => maskSecrets(message.body.trim()),
    about: () => maskSecrets(aboutMessage(input)),
    diff: () => maskSecrets(presentDiff(input)),
    check: () =>
      plan.check
        ? `\`${plan.check}\` passes with the change. ${presentOutput(checkOutput)}`
        : "There is none, so nothing has been run on this change but what its author chose to.",
    questions: () => (inQuestion.length > 0 ? questions : ""),
    earlier: () => maskSecrets(earlierReview(input)),
    instructions: () => (plan.review ? (own() ?? builtInInstructions) : ONLY_QUESTIONS).trim(),
  });
}

function aboutMessage({ message, state: { origin }, handedOn }: ReviewInput): string {
  const fields = Object.entries(ownFields(message)).map(([key, value]) => `- ${key}: ${value}\n`);
  if (origin.kind !== "task") return fields.length > 0 ? `\nIts fields:\n${fields.join("")}` : "";
  const part = handedOn ? "It has handed the task on, so judge only the part that it did." : "Judge its part.";
  return `
This is a task as it stood when the agent "${origin.agent}" took it. Its status and ticks have been checked.
The agent's role is in agents/${origin.agent}.md, if that exists. ${part}\n`;
}

function presentOutput(output: string): string {
  const end = printable(Bun.stripANSI(maskSecrets(output)).replace(/\r\n?/g, "\n").slice(-3000)).trim();
  return `The end of its output:\n\n<output>\n${end}\n</output>`;
}

/** A diff's part for each file, by its path. */
export function splitDiff(diff: string): Map<string, string> {
  const parts = diff.split(/(?<=\n)(?=diff --git )/).filter(Boolean);
  // A file that has become a link has two parts.
  const byPath = Map.groupBy(parts, (part) => / "?b\/(.*?)"?\n/.exec(part)?.[1] ?? "");
  return new Map([...byPath].map(([path, texts]) => [path, texts.join("")]));
}

/** Of a large diff, the prompt holds the files in question and then the smallest, as many as fit. */
function presentDiff({ diff, diffFile, evidence, unread }: ReviewInput): string {
  const omitted = unread.length > 0 ? `\n\nThese changed too, and are in no diff: ${someOf(unread, 50)}` : "";
  if (!diff.trim()) return omitted.trim() || NO_DIFF;
  if (diff.length <= DIFF_IN_PROMPT) return `<diff>\n${diff}</diff>${omitted}`;
  writeAtomic(diffFile, maskSecrets(diff));
  const asked = new Set(evidence.inQuestion.map(({ path }) => path));
  let line = 1;
  const parts = [...splitDiff(diff)].map(([path, text]) => {
    const place = `${path} (from line ${line})`;
    line += text.split("\n").length - 1;
    return { text, place, rank: asked.has(path) ? 0 : text.length };
  });
  let room = DIFF_IN_PROMPT / 2;
  const [shown, places]: [string[], string[]] = [[], []];
  for (const { text, place } of parts.toSorted((a, b) => a.rank - b.rank)) {
    if (text.length > room) {
      places.push(place);
    } else {
      shown.push(text);
      room -= text.length;
    }
  }
  return `The diff is too large to give here whole. All of it is in this file, which is no part of the change:
${diffFile}
Read there, or in the project, the changes to: ${someOf(places, 200)}
Lockfiles and generated files need only a glance. The rest is:

<diff>\n${shown.join("")}</diff>${omitted}`;
}

/** The diff that got the latest verdict, kept so that the next review can be told what is new. */
export const reviewedDiff = (runDir: string): string => `${aiFolder(runDir)}/reviewed.diff`;

function earlierReview({ runDir, state: { calls }, diff }: ReviewInput): string {
  const answerOf = ({ number = 0 } = {}): string => (readText(answerFile(runDir, number)) ?? "").trim();
  const last = calls.findLast((call) => call.review && readReview(answerOf(call)).verdict);
  if (!last) return "";
  const [before, now] = [splitDiff(readText(reviewedDiff(runDir)) ?? ""), splitDiff(diff)];
  const changed = [...new Set([...before.keys(), ...now.keys()])].filter((path) => before.get(path) !== now.get(path));
  const authors = calls.slice(calls.indexOf(last)).filter((call) => !call.read_only);
  return fillTemplate(earlierTemplate, {
    review: () => cut(answerOf(last), 8000),
    answer: () => authors.map(answerOf).join("\n\n").slice(-8000),
    changed: () =>
      changed.length > 0 ? `Changed since then: ${someOf(changed, 100)}` : "No file has changed since then.",
  });
}
