import { oneLine } from "../ai/output.ts";
import { readText } from "../os/files.ts";
import { answerFile } from "../runs/calls.ts";
import { failureAt } from "../runs/entries.ts";
import type { Edit } from "../workspace/edits.ts";
import type { Attempt, Gate } from "./gate.ts";
import { withoutProgress } from "./task.ts";

/** What test runs and `nohup` leave, which is no evidence of work even where no `.gitignore` says so. */
const BY_PRODUCT =
  /(^|\/)(coverage\/(lcov|tmp\/|[\w-]+\.(json|xml|html|out|txt|info)$)|\.coverage$|coverage\.(out|xml)$|nohup\.out$|(htmlcov|\.nyc_output|node_modules|__pycache__|\.\w+_cache)\/)/;
/** The `backlog` command tidies this whenever it runs. */
const BOARD_CONFIG = /(^|\/)\.?backlog[./]config\.ya?ml$/;
const NO_CHANGE = /^[^\p{L}\n]*NO CHANGE NEEDED[^\p{L}\p{N}]*(?!VERDICT|COMMIT:)([\p{L}\p{N}].*)/mu;

/** A develop routine or an agent must have changed something, or have said why nothing needed changing. */
export const changeGate: Gate = async (attempt) => {
  const { state, calls, runDir, task } = attempt;
  if (!attempt.edited || !(task || state.current?.develops)) return undefined;
  if (await hasChanged(attempt)) return undefined;
  const answers = calls.map(({ number = 0 }) => readText(answerFile(runDir, number)) ?? "");
  const why = answers.map((answer) => NO_CHANGE.exec(answer)?.[1]).findLast(Boolean);
  if (why)
    return void attempt.flag(
      "no_change",
      `The AI changed nothing, and says that nothing needed it: ${oneLine(why, 300)}`,
    );
  const what = task ? `changed nothing but the status and ticks of ${task.id},` : "changed no file";
  const reason = `the AI reported success, but ${what} and gave no reason why none was needed`;
  return failureAt("change", reason);
};

async function hasChanged({ edits, calls, task, state }: Attempt): Promise<boolean> {
  const { files, unread, read } = await edits();
  // Nothing can be said of a checkout whose snapshots are incomplete.
  if (unread.length > 0 || state.snapshots?.failed === "last" || state.hasUnseenWork) return true;
  const written = new Set(calls.flatMap((call) => call.files_changed ?? []));
  // No snapshot follows a parallel agent, so only its stream tells of other files than the board's.
  if (state.holder.parallel && [...written].some((path) => !task?.isOwnFile(path))) return true;
  const isByProduct = (path: string): boolean => BY_PRODUCT.test(path) || (!!task && BOARD_CONFIG.test(path));
  const isEvidence = ({ path, after }: Edit): boolean =>
    state.hookFiles?.[path] !== after && (!isByProduct(path) || written.has(path));
  const { own = [], others = [] } = Object.groupBy(files, ({ path }) => (task?.isOwnFile(path) ? "own" : "others"));
  if (others.some(isEvidence)) return true;
  // Its file may have moved, as into `completed/`.
  const sides = read(own);
  const before = sides.find((each) => each.before)?.before ?? "";
  const after = sides.find((each) => each.after)?.after ?? "";
  return withoutProgress(before) !== withoutProgress(after);
}
