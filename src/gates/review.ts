import { isQuotedFrom, type Review, readReview } from "../ai/review-answer.ts";
import { type Question, reviewedDiff, reviewPrompt, splitDiff } from "../ai/review-prompt.ts";
import { removeFile, writeAtomic } from "../os/files.ts";
import { maskSecrets } from "../os/secrets.ts";
import { count, cut, printableLine, someOf } from "../os/text.ts";
import { type Failure, failureAt } from "../runs/entries.ts";
import { IN_DEPENDENCIES, pathsOf } from "../workspace/repository.ts";
import { type Attempt, type Gate, hasEdited, matchesAny } from "./gate.ts";

const NO_VERDICT = `
An earlier answer to this had no verdict, so it was of no use. The last line of yours must be \`VERDICT: PASS\` or
\`VERDICT: FAIL\`, with nothing after it.
`;

/** A fresh, read-only session judges the work, or with no `review` setting only the files in question. */
export const reviewGate: Gate = async (attempt) => {
  const { plan, message, evidence: { inQuestion = [] } = {} } = attempt;
  const open = plan.review === false ? [] : inQuestion.filter(({ path }) => !matchesAny(plan.mayChange, path));
  const review = open.length > 0 || (plan.review && hasEdited(attempt)) ? await askForReview(attempt, open) : undefined;
  const allowances = review?.allowed.filter(({ quotation }) => isQuotedFrom(message.body, quotation)) ?? [];
  const allowanceOf = ({ path }: Question) => allowances.find(({ glob }) => matchesAny([glob], path));
  const refused = open.filter((question) => !allowanceOf(question));
  if (review && (refused.length > 0 || review.verdict !== "PASS")) return objection(review, refused);

  const grounds = inQuestion.map((question) => {
    if (matchesAny(plan.mayChange, question.path)) return "by may_change";
    const { quotation } = allowanceOf(question) ?? {};
    return quotation ? `by the reviewer, for "${cut(quotation, 200)}"` : "unasked, since review is false";
  });
  const allowed = `allowed ${someOf([...new Set(grounds)], 3)}`;
  if (inQuestion.length > 0)
    attempt.flag("test_change", printableLine(`Old tests or the check changed, ${allowed}: ${describe(inQuestion)}.`));
  if (review?.notes.length)
    attempt.flag("review_note", `The reviewer notes: ${cut(printableLine(review.notes.join(" ")), 1000)}`);
  return undefined;
};

const describe = (questions: Question[]): string =>
  [...Map.groupBy(questions, ({ reason }) => reason)]
    .slice(0, 10)
    .map(([reason, same]) => `${someOf(pathsOf(same))} (${reason})`)
    .join("; ");

function objection({ findings, allowed, verdict }: Review, refused: Question[]): Failure {
  const said = cut(printableLine(findings), 2000);
  if (refused.length === 0) return failureAt("review", `the review failed: ${said || "no reason"}`);
  const claim = allowed.find(({ glob }) => refused.some(({ path }) => matchesAny([glob], path)));
  const reason = [
    `the message does not call for the change to ${count(refused.length, "old test or check file")}: ${describe(refused)}.`,
    claim && `The reviewer quoted "${cut(claim.quotation, 200)}", which is not in the message.`,
    "Put the old text back and make the code pass it.",
    verdict === "FAIL" && said && `The reviewer says: ${said}`,
  ];
  return failureAt("old tests", printableLine(reason.filter(Boolean).join(" ")));
}

async function askForReview(attempt: Attempt, inQuestion: Question[]): Promise<Review> {
  const { project, runDir, message, plan, state, workspace, worktree, evidence, task } = attempt;
  // The reviewer reads what will land, and not what the check has left.
  if (plan.check) await worktree?.restore();
  const edits = await attempt.edits();
  // A checkout with no `.gitignore` shows each installed package as new work.
  const files = [...splitDiff(await edits.diff())].filter(
    ([path, text]) => !(IN_DEPENDENCIES.test(path) && /^.*\nnew file /.test(text)),
  );
  // An agent's notes on its task are its account of its work, unless they are all the work that it has done.
  const diff = files.flatMap(([path, text]) => (files.length > 1 && task?.isOwnFile(path) ? [] : text)).join("");
  const standing = await task?.lookUp();
  // Some tools read nothing outside the project, nor any file that git ignores.
  const diffFile = `${workspace.dir}/.decree/review-${state.id}.diff`;
  try {
    const prompt = reviewPrompt({
      root: project.root,
      runDir,
      message,
      // An earlier step's check may not have run on this work.
      plan: evidence?.checkOutput === undefined ? { ...plan, check: "" } : plan,
      state,
      diffFile,
      evidence: { ...evidence, inQuestion },
      diff,
      unread: edits.unread,
      handedOn: typeof standing === "object" && standing.handedOn,
    });
    let why = "";
    for (const text of [prompt, prompt + NO_VERDICT]) {
      const { answer, failure } = await attempt.askReviewer(text);
      const review = readReview(maskSecrets(answer));
      if (!failure && review.verdict) {
        writeAtomic(reviewedDiff(runDir), diff);
        return review;
      }
      why =
        failure ?? (answer.trim() ? `its answer ends: ${printableLine(answer.trim().slice(-200))}` : "it said nothing");
    }
    return attempt.stop({
      cause: `the reviewer gave no verdict, twice: ${why}`,
      next: `The work is kept. Run decree again to ask once more, or change \`review\` and run \`decree retry ${state.id}\`.`,
    });
  } finally {
    removeFile(diffFile);
  }
}
