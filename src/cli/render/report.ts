import { maskSecrets } from "../../os/secrets.ts";
import { count, cut, printableLine } from "../../os/text.ts";
import { clockTime, formatDuration, localTime, SECOND } from "../../os/time.ts";
import { describeCause } from "../../os/user-error.ts";
import type { Project } from "../../project/layout.ts";
import { type NightRun, presentOutcome, readNight } from "../../runs/night.ts";
import { flagNeed, listNeeds, type Need } from "../needs-you.ts";
import { readStatus } from "../status-facts.ts";
import { color, screenWidth, wrapLine } from "../terminal.ts";
import { costText, paintState, totalCost } from "./run-text.ts";

export type Report = Awaited<ReturnType<typeof readReport>>;

/** No list is longer than this, so that the text stays within what a pull request's body may hold. */
const MOST_LINES = 50;

/** Changes nothing. Without `since`, it also has the older flags that no report has shown. */
export async function readReport(project: Project, now: number, since?: number) {
  const runs = readNight(project, now, since);
  const status = await readStatus(project, now);
  const ids = new Set(runs.map(({ id }) => id));
  const older = status.flags.filter(({ id }) => id === undefined || (!ids.has(id) && since === undefined));
  const ofRuns = runs.flatMap(({ id, migration, task, flags }) =>
    flags.map((flag) => flagNeed({ ...flag, id, subject: migration ?? task })),
  );
  const needs = [...listNeeds({ ...status, flags: older }, now), ...ofRuns];
  const flagged = [...new Set(needs.flatMap(({ kind, id }) => (kind === "flag" && id) || []))];
  return { project, now, since, runs, needs, flagged: flagged.filter((id) => !id.includes("/")) };
}

export function reportData({ project, needs, runs }: Report): object {
  return {
    needs_you: needs.map((need) => ({
      ...{ id: need.id ?? null, kind: need.kind },
      ...{ text: maskSecrets(needText(need)), next: need.next ?? null },
    })),
    runs: runs.map((run) => ({
      ...{ id: run.id, migration: run.migration ?? null, task: run.task ?? null },
      ...{ outcome: presentOutcome(project, run), commit: run.commit ?? null },
      flags: run.flags.map(({ kind, text }) => ({ kind, text: maskSecrets(text) })),
      summary: maskSecrets(run.summary() ?? ""),
    })),
  };
}

/** Every piece is escaped and starts no line, so nothing that an AI wrote becomes a heading, a link or HTML. */
export function reportMarkdown(report: Report): string {
  const { heading, totals, needs, rows, moreNeeds, moreRows } = layOut(report);
  const needLines = needs.map(
    ({ kind, text, next }) => `- **${kind}**: ${escaped(text)}${next && ` ${escaped(next)}`}`,
  );
  const rowLines = rows.map(({ title, name, outcome, facts, summary }) => {
    const head = `- **${escaped(title)}**${name && ` (${escaped(name)})`}: ${escaped([outcome, ...facts].join(", "))}.`;
    return summary ? `${head} ${escaped(shortened(summary, 300))}` : head;
  });
  const section = (title: string, lines: string[], more: string): string[] =>
    lines.length > 0 ? [`## ${title}`, [...lines, ...(more ? [`- ${more}`] : [])].join("\n")] : [];
  return [
    `# ${heading}`,
    [totals, needs.length === 0 && "Nothing needs you."].filter(Boolean).join(" "),
    ...section("Needs you", needLines, moreNeeds),
    ...section("Runs", rowLines, moreRows),
  ].join("\n\n");
}

export function reportForTerminal(report: Report): string {
  const { heading, totals, needs, rows, moreNeeds, moreRows } = layOut(report);
  const width = screenWidth();
  const fitted = (text: string, indent: string): string => wrapLine(text, width, indent);
  const needLines = needs.flatMap(({ kind, text, next }) => {
    const label = (kind === "flag" || kind === "waiting" ? color.yellow : color.red)(kind.padEnd(8));
    const indent = " ".repeat(10);
    return [fitted(`  ${label}${text}`, indent), next && color.dim(fitted(indent + next, indent))];
  });
  const widest = (texts: string[]): number => Math.max(0, ...texts.map((text) => Bun.stringWidth(text)));
  const pad = (text: string, to: number): string => text + " ".repeat(Math.max(0, to - Bun.stringWidth(text)));
  const outcomeWidth = widest(rows.map(({ outcome }) => outcome));
  const indent = " ".repeat(outcomeWidth + 4);
  const room = width - indent.length;
  // The number is enough for `undo`, `retry` and `log`.
  const labels = rows.map(({ name, title }) => `${/^\d+(?=\D)/.exec(name)?.[0] ?? name} ${title}`.trim());
  const labelWidth = Math.min(widest(labels), room - widest(rows.map(({ facts }) => `  ${facts.join(", ")}`)));
  const rowLines = rows.flatMap(({ outcome, facts, summary }, at) => {
    const rest = `  ${facts.join(", ")}`;
    const head = color.bold(pad(shortened(labels[at] ?? "", Math.max(16, room - rest.length)), labelWidth));
    return [
      fitted(`  ${pad(paintState(outcome), outcomeWidth)}  ${head}${color.dim(rest)}`, indent),
      summary && indent + shortened(summary, room),
    ];
  });
  const section = (title: string, lines: string[], more: string): string =>
    lines.length > 0 ? [color.bold(`${title}:`), ...lines, more && `  ${more}`].filter(Boolean).join("\n") : "";
  return [
    fitted(`${color.bold(`${heading}:`)} ${totals}${needs.length === 0 ? " Nothing needs you." : ""}`, "  "),
    section("Needs you", needLines, moreNeeds),
    section("Runs", rowLines, moreRows),
  ]
    .filter(Boolean)
    .join("\n\n");
}

/** What the report says, as plain lines that each form dresses in its own way. */
function layOut({ project, runs, needs, since, now }: Report) {
  // A cron job may run every minute, so its runs that ended alike share a line.
  const groups = [...Map.groupBy(runs, (run) => (run.cron ? `${run.outcome} ${run.cron}` : run)).values()];
  const shown = groups.slice(-MOST_LINES);
  const more = (left: number, what: string): string =>
    left > 0 ? `and ${count(left, what)}; \`decree report --json\` lists all` : "";
  const [from, to] = [runs[0], runs.at(-1)].map((run) => localTime(run?.at ?? now).slice(0, 10));
  const none = since === undefined ? "Nothing has run yet." : `Nothing has run since ${clockTime(since, now)}.`;
  const outcomes = new Map(shown.flatMap(([run]) => (run ? [[run, presentOutcome(project, run)]] : [])));
  const outcomeOf = (run: NightRun): string => outcomes.get(run) ?? run.outcome;
  // An undo is counted with its migration, and so is the death of one that has been skipped since.
  const skipped = new Set(runs.flatMap(({ outcome, migration }) => (outcome === "skipped" && migration) || []));
  const work = runs.filter(
    ({ isUndo, outcome, migration = "" }) => !isUndo && !(outcome === "dead" && skipped.has(migration)),
  );
  const tally = [...Map.groupBy(work.length > 0 ? work : runs, outcomeOf)].map(
    ([outcome, { length }]) => `${length} ${plain(outcome)}`,
  );
  return {
    heading: `Report for ${from === to ? to : `${from} to ${to}`}`,
    totals: runs.length > 0 ? `${[...tally, ...spentOn(runs)].join(", ")}.` : none,
    needs: needs.slice(0, MOST_LINES).map((need) => ({
      kind: need.kind,
      text: shortened(plain(needText(need)), 500).replace(/[^.!?…]$/, "$&."),
      next: plain(need.next),
    })),
    moreNeeds: more(needs.length - MOST_LINES, "other"),
    rows: shown.map((group) => rowOf(group, outcomeOf(group[0] as NightRun))),
    moreRows: more(groups.slice(0, -MOST_LINES).flat().length, "earlier run"),
  };
}

function rowOf(group: NightRun[], outcome: string) {
  const run = group.at(-1) as NightRun;
  const { title, files, added, removed } = run.details();
  const name = plain(run.migration ?? run.task ?? (run.cron && `cron:${run.cron}`) ?? run.id);
  const lines = added === undefined ? "" : ` +${added} -${removed}`;
  const facts = [
    group.length > 1 ? count(group.length, "run") : plain(run.commit).slice(0, 7),
    group.length === 1 && files ? count(files, "file") + lines : "",
    group.length === 1 && Number(run.attempts) > 0 ? count(Number(run.attempts), "attempt") : "",
    ...spentOn(group, true),
  ];
  const ownTitle = shortened(plain(title).replace(`${name}: `, "").trim(), 100);
  return {
    ...{ title: ownTitle || name, name: ownTitle && name, outcome: plain(outcome) },
    ...{ facts: facts.filter(Boolean), summary: plain(run.summary()) },
  };
}

/** The time and the cost of these runs. A record is a file, which may hold anything. */
function spentOn(runs: NightRun[], brief = false): string[] {
  const sum = (amounts: unknown[]): number | undefined => {
    const numbers = amounts.filter((amount) => typeof amount === "number");
    return numbers.length > 0 ? numbers.reduce((a, b) => a + b) : undefined;
  };
  const seconds = sum(runs.map(({ durationS }) => durationS));
  const costs = runs.flatMap(({ cost }) => (typeof cost?.cost_usd === "number" ? cost : []));
  const review = costText({ cost_usd: sum(costs.map((cost) => cost.review_cost_usd)) });
  const total = costText(totalCost(costs), brief);
  const cost = review && !brief ? `${total}, of which ${review} for review` : total;
  return [seconds === undefined ? "" : formatDuration(seconds * SECOND), cost].filter(Boolean);
}

function needText(need: Need): string {
  return need.text ?? describeCause(need);
}

function plain(text: unknown): string {
  return printableLine(cut(Bun.stripANSI(maskSecrets(String(text ?? ""))), 2000)).trim();
}

function shortened(text: string, width: number): string {
  return Bun.stringWidth(text) <= width ? text : `${Bun.sliceAnsi(text, 0, width - 1).trimEnd()}…`;
}

/** A simple code span; or what a forge acts on even when it is escaped: `@name`, `#12`, a URL. */
const CODE = /`[^`<[]+`|((?<!\w)@[\w/-]+|#\d+|\bGH-\d+|(?:https?:\/\/|www\.)[^\s`<[)]+)/;
const MARK = /[\\`*[\]|<]|~(?!\$)|&(?=#?\w+;)|(?<![a-z\d])_|_(?![a-z\d])/;
const SPECIAL = new RegExp(`${CODE.source}|${MARK.source}`, "gi");

/** Makes one line of text mean itself in markdown. */
function escaped(text: string): string {
  return text.replace(SPECIAL, (found, bare?: string) =>
    bare ? `\`${bare}\`` : found.length > 1 ? found : found === "<" ? "&lt;" : `\\${found}`,
  );
}
