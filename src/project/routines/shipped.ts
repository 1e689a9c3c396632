import { basename, dirname } from "node:path";
import develop from "../../../templates/routines/develop.sh" with { type: "text" };
import gitBaseline from "../../../templates/routines/git-baseline.sh" with { type: "text" };
import gitStashChanges from "../../../templates/routines/git-stash-changes.sh" with { type: "text" };
import rustDevelop from "../../../templates/routines/rust-develop.sh" with { type: "text" };
import { KIB, listNames, readHead } from "../../os/files.ts";
import { shortSum } from "../../os/text.ts";
import { orProblem } from "../../os/user-error.ts";
import { AI_TOOLS } from "../config/ai-tools.ts";

interface Shipped {
  /** With `{tool}` where `init` names the chosen tool. */
  text: string;
  /** The sum of each version that 1.0 shipped, with `{tool}` put back. */
  oldSums: string[];
  /** 1.0's git hooks share their functions and their state, so both are replaced or neither is. */
  partner?: string;
}

const BASELINE_SUMS = ["2e4833595a363bb8", "59c69243bd55b6cc", "c6d301ff94e1147e", "e0fed3943ba5add5"];
const STASH_SUMS = ["fcf53af1372b881f", "18ef7fca9bd41fbe"];

/** The scripts that `init` writes, by file name. */
export const SHIPPED: ReadonlyMap<string, Shipped> = new Map([
  ["develop.sh", { text: develop, oldSums: ["e0fbe7993ff817f4", "e07c3e8edd826e8d", "9d9ca852d08fe5d6"] }],
  ["rust-develop.sh", { text: rustDevelop, oldSums: ["11c33710a72d2f93", "36f11ded5b9deee4", "3c6839aa1de334e6"] }],
  ["git-baseline.sh", { text: gitBaseline, oldSums: BASELINE_SUMS, partner: "git-stash-changes.sh" }],
  ["git-stash-changes.sh", { text: gitStashChanges, oldSums: STASH_SUMS, partner: "git-baseline.sh" }],
]);

const TOOL_LINE = new RegExp(`started out with (${AI_TOOLS.join("|")})\\.`);

/** Whether running this file runs the current text of a shipped script. */
export function isShipped(path: string): boolean {
  return uneditedCopy(path)?.old === false || replacementFor(path) !== undefined;
}

/** The current text to run in place of an unedited copy of a script that 1.0 shipped. */
export function replacementFor(path: string): string | undefined {
  const copy = uneditedCopy(path);
  return !copy?.old || (copy.partner && runsAsWritten(path, copy.partner)) ? undefined : copy.text;
}

/** Whether the old text of a pair is in use: its partner has been edited, or a person's own script starts one of them. */
function runsAsWritten(path: string, partner: string): boolean {
  const [folder, pair] = [dirname(path), [basename(path), partner]];
  const startsOne = (name: string): boolean => {
    const code = headOf(`${folder}/${name}`)?.replace(/^\s*#.*/gm, "");
    return pair.some((script) => code?.includes(script));
  };
  const others = listNames(folder).filter((name) => name.endsWith(".sh") && !pair.includes(name));
  return !uneditedCopy(`${folder}/${partner}`) || others.some(startsOne);
}

const headOf = (path: string): string | undefined => orProblem(() => readHead(path, 32 * KIB).toString()).value;

function uneditedCopy(path: string): { old: boolean; text: string; partner?: string } | undefined {
  const shipped = SHIPPED.get(basename(path));
  const found = shipped && headOf(path);
  if (!shipped || !found) return undefined;
  const template = found
    .replace(/^\uFEFF/, "")
    .replace(/\r\n?/g, "\n")
    .replace(TOOL_LINE, "started out with {tool}.");
  const old = template !== shipped.text;
  if (old && !shipped.oldSums.includes(shortSum(template))) return undefined;
  return { old, text: shipped.text.replace("{tool}", TOOL_LINE.exec(found)?.[1] ?? ""), partner: shipped.partner };
}
