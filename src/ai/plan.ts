// The prompt that asks for a plan, and the reader of its answer.
import template from "../../templates/plan.md" with { type: "text" };
import { cut, fillTemplate } from "../os/text.ts";
import { cleanTitle } from "../project/migrations/add.ts";

export interface PlanItem {
  title: string;
  body: string;
  /** Positions in the plan, from 1. */
  needs: number[];
}

const MOST_ITEMS = 100;

/** What the plan must fit. */
interface Setting {
  migrations: string;
  check?: string;
  /** The description of the routine that will run the migrations. */
  routine?: string;
  allow: string[];
}

export function planPrompt(request: string, { migrations, check, routine, allow }: Setting): string {
  const commands = allow.includes("all") ? "any command" : [check, ...allow].filter(Boolean).join(", ") || "no command";
  return fillTemplate(template, {
    request: () => request.trim(),
    migrations: () => migrations,
    worker: () =>
      `Besides editing files, a session may run: ${commands}.${routine ? `\nEach migration goes to this routine: ${routine}` : ""}`,
    most: () => String(MOST_ITEMS),
    check: () =>
      check
        ? `The project's check, which must pass after every migration, is: ${check}`
        : "The project has no check yet, so each migration must name the command that shows it to be done.",
  });
}

/** Each call is a fresh session, so it gets the whole prompt again. */
export function promptAgain(prompt: string, answer: string, heading: string, words: string): string {
  const earlier = `# Your earlier answer\n\n<answer>\n${answer}\n</answer>`;
  return `${prompt}\n${earlier}\n\n# ${heading}\n\n${words}\n\nAnswer again with the whole list.\n`;
}

/** The plan in an answer, or all that is wrong with it. */
export function readPlan(answer: string): { items: PlanItem[]; faults: string[] } {
  const list = findList(answer);
  if (typeof list === "string") return { items: [], faults: [list] };
  if (list.length === 0 || list.length > MOST_ITEMS)
    return { items: [], faults: [`the list must have 1 to ${MOST_ITEMS} items, and has ${list.length}`] };
  const faults: string[] = [];
  const items = list.map((item, index): PlanItem => {
    const { title: typed, body: text, needs } = (item ?? {}) as Record<string, unknown>;
    const fault = (what: string): unknown => faults.push(`item ${index + 1}: ${what}`);
    const title = typeof typed === "string" ? cleanTitle(typed).replace(/^#+ /, "") : "";
    const body = typeof text === "string" ? text.replace(/\r\n?/g, "\n").replaceAll("\0", "").trim() : "";
    if (title === "" || title.length > 200) fault("title must be text of 1 to 200 characters");
    if (body === "") fault("body must be markdown text, and not empty");
    const isEarlier = (at: unknown): boolean => Number.isInteger(at) && Number(at) >= 1 && Number(at) <= index;
    const isSound = Array.isArray(needs) && needs.every(isEarlier);
    const given = cut(JSON.stringify(needs) ?? "absent", 60);
    if (!isSound) fault(`needs must be a list of positions of earlier items, counted from 1, not ${given}`);
    return { title, body, needs: isSound ? [...new Set<number>(needs)].sort((a, b) => a - b) : [] };
  });
  return { items, faults };
}

/** The last fenced list, or a bare one. A JSON string has no line break, so a fence inside a body cannot end it. */
function findList(answer: string): unknown[] | string {
  const fence = /(?:```|~~~)\w*\s*(\[.*?\])\s*(?:```|~~~)[`~]*[ \t]*$/gms;
  const fenced = [...answer.matchAll(fence)].map(([, json = ""]) => json);
  const text =
    fenced.findLast((json) => /^\[\s*\{/.test(json)) ?? fenced.at(-1) ?? /\[\s*\{.*\}\s*\]/s.exec(answer)?.[0];
  if (text === undefined) return "there is no fenced JSON list in it";
  try {
    return JSON.parse(text);
  } catch (error) {
    return `the list is not valid JSON (${(error as Error).message})`;
  }
}
