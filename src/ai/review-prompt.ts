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
import type { Plan, RunState } from "../runs/state.ts";
import { ownFields } from "./context.ts";
import { readReview } from "./review-answer.ts";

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
  checkOutput?: string;
  questions: { path: string; reason: string }[];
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
  const { root, message, plan, state, questions, checkOutput = "" } = input;
  const own = (): string | undefined => ifExists(() => readUserText(`${root}/${OWN_INSTRUCTIONS}`, OWN_INSTRUCTIONS));
  const fields = Object.entries(ownFields(message)).map(([key, value]) => `\n- ${key}: ${value}`);
  const { origin } = state;
  const output = printable(Bun.stripANSI(maskSecrets(checkOutput)).replace(/\r\n?/g, "\n").slice(-3000)).trim();
  const files = questions.map(({ path, reason }) => `- ${path} ${reason}`);
  const prompt = fillTemplate(reviewTemplate, {
    message: () => message.body.trim(),
    about: () =>
      origin.kind === "task"
        ? `\nThis is a task of the agent "${origin.agent}", whose role is in agents/${origin.agent}.md if that exists.\nIf it has handed the task on, judge only its own part.\n`
        : `${fields.length > 0 ? `\nIts fields:${fields.join("")}\n` : ""}`,
    diff: () => presentDiff(input),
    check: () =>
      plan.check
        ? `\`${plan.check}\` passes with the change. The end of its output:\n\n<output>\n${output}\n</output>`
        : "There is none, so nothing has been run on this change but what its author chose to.",
    questions: () => (files.length > 0 ? fillTemplate(questionsTemplate, { files: () => files.join("\n") }) : ""),
    earlier: () => earlierReview(input),
    instructions: () => (plan.review ? (own() ?? builtInInstructions) : ONLY_QUESTIONS).trim(),
  });
  return maskSecrets(prompt);
}

/** A diff's part for each file, by its path. */
function splitDiff(diff: string): Map<string, string> {
  const parts = diff.split(/^(?=diff --git )/m).filter(Boolean);
  return new Map(parts.map((part) => [/ "?b\/(.*?)"?\n/.exec(part)?.[1] ?? "", part]));
}

/** Of a large diff, the prompt holds the files in question and then the smallest, as many as fit. */
function presentDiff({ diff, diffFile, questions, unread }: ReviewInput): string {
  const omitted = unread.length > 0 ? `\n\nThese changed too, and are in no diff: ${someOf(unread, 50)}` : "";
  if (!diff.trim()) return omitted.trim() || NO_DIFF;
  if (diff.length <= DIFF_IN_PROMPT) return `<diff>\n${diff}</diff>${omitted}`;
  writeAtomic(diffFile, maskSecrets(diff));
  const asked = new Set(questions.map(({ path }) => path));
  let line = 1;
  const parts = [...splitDiff(diff)].map(([path, text]) => {
    const place = `${path} (from line ${line})`;
    line += text.split("\n").length - 1;
    return { text, place, rank: asked.has(path) ? 0 : text.length };
  });
  let room = DIFF_IN_PROMPT / 2;
  const { shown = [], left = [] } = Object.groupBy(
    parts.toSorted((a, b) => a.rank - b.rank),
    ({ text }) => {
      if (text.length > room) return "left";
      room -= text.length;
      return "shown";
    },
  );
  const places = left.map(({ place }) => place);
  return `The diff is too large to give here whole. All of it is in this file, which is no part of the change:
${diffFile}
Read there, or in the project, the changes to: ${someOf(places, 200)}
Lockfiles and generated files need only a glance. The rest is:

<diff>\n${shown.map(({ text }) => text).join("")}</diff>${omitted}`;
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
