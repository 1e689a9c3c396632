import { maskSecrets } from "../../os/secrets.ts";
import { count, cut, printableLine } from "../../os/text.ts";
import { clockTime, formatDuration, localTime, SECOND } from "../../os/time.ts";
import { describeCause } from "../../os/user-error.ts";
import type { Project } from "../../project/layout.ts";
import { type NightRun, outcomeReader, readNight } from "../../runs/night.ts";
import { readStatus } from "../status/facts.ts";
import { flagNeed, listNeeds, type Need } from "../status/needs.ts";
import { color, joined, pad, screenWidth, shorten, widest, wrapLine } from "../terminal.ts";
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
  const presentOutcome = outcomeReader(project, runs);
  return { presentOutcome, now, since, runs, needs, flagged: flagged.filter((id) => !id.includes("/")) };
}

export function reportData({ presentOutcome, needs, runs }: Report): object {
  return {
    needs_you: needs.map((need) => ({
      id: need.id ?? null,
      kind: need.kind,
      text: maskSecrets(needText(need)),
      next: need.next ?? null,
    })),
    runs: runs.map((run) => ({
      id: run.id,
      migration: run.migration ?? null,
      task: run.task ?? null,
      outcome: presentOutcome(run),
      commit: run.commit ?? null,
      flags: run.flags.map(({ kind, text }) => ({ kind, text: maskSecrets(text) })),
      summary: maskSecrets(run.summary() ?? ""),
    })),
  };
}

/** Every piece is escaped and starts no line, so nothing that an AI wrote becomes a heading, a link or HTML. */
export function reportMarkdown(report: Report): string {
  const { heading, totals, needs, rows, moreNeeds, moreRows } = layOut(report);
  const needLines = needs.map(({ kind, text, next }) => `**${kind}**: ${escaped(text)} ${escaped(next)}`);
  const rowLines = rows.map(({ title, name, outcome, facts, summary }) => {
    const head = `**${escaped(title)}**${name && ` (${escaped(name)})`}`;
    return `${head}: ${escaped(joined([outcome, facts], ", "))}. ${escaped(shorten(summary, 300))}`;
  });
  const section = (title: string, items: string[]): string => {
    const list = joined(items.map((item) => item && `- ${item.trimEnd()}`));
    return list && `## ${title}\n\n${list}`;
  };
  const sections = [section("Needs you", [...needLines, moreNeeds]), section("Runs", [...rowLines, moreRows])];
  return joined([`# ${heading}`, totals, ...sections], "\n\n");
}

/** Leaves the summaries out if the report then fits the screen, so that what needs you does not scroll off its top. */
export function reportForTerminal(report: Report): string {
  const layout = layOut(report);
  const [full, brief] = [terminalText(layout, false), terminalText(layout, true)];
  const fits = (text: string): boolean => text.split("\n").length < (process.stdout.rows || 24);
  return !fits(full) && fits(brief) ? brief : full;
}

function terminalText({ heading, totals, needs, rows, moreNeeds, moreRows }: Layout, brief: boolean): string {
  const width = screenWidth();
  const needLines = needs.flatMap(({ kind, text, next }) => {
    const label = (kind === "flag" || kind === "waiting" ? color.yellow : color.red)(kind.padEnd(8));
    const indent = " ".repeat(10);
    if (brief) return wrapLine(`  ${label}${text} ${next}`.trimEnd(), width, indent);
    return [wrapLine(`  ${label}${text}`, width, indent), next && color.dim(wrapLine(indent + next, width, indent))];
  });
  const outcomeWidth = widest(rows.map(({ outcome }) => outcome));
  const indent = " ".repeat(outcomeWidth + 4);
  const room = width - indent.length;
  // The number is enough for `undo`, `retry` and `log`.
  const labels = rows.map(({ name, title }) => `${/^\d+(?=\D)/.exec(name)?.[0] ?? name} ${title}`.trim());
  const labelWidth = Math.min(widest(labels), room - 2 - widest(rows.map(({ facts }) => facts)));
  const rowLines = rows.flatMap(({ outcome, facts, summary }, at) => {
    const label = color.bold(pad(shorten(labels[at] ?? "", Math.max(16, labelWidth)), labelWidth));
    const head = `  ${pad(paintState(outcome), outcomeWidth)}  ${label}  ${color.dim(facts)}`;
    return [wrapLine(head, width, indent), summary && !brief ? indent + shorten(summary, room) : ""];
  });
  const section = (title: string, lines: string[], more: string): string =>
    lines.length > 0 ? joined([color.bold(`${title}:`), ...lines, more && `  ${more}`]) : "";
  const runsTitle = brief ? "Runs (`decree report | less` adds the summaries)" : "Runs";
  const sections = [section("Needs you", needLines, moreNeeds), section(runsTitle, rowLines, moreRows)];
  return joined([wrapLine(`${color.bold(`${heading}:`)} ${totals}`, width, "  "), ...sections], "\n\n");
}

type Layout = ReturnType<typeof layOut>;

/** What the report says, as plain lines that each form dresses in its own way. */
function layOut({ presentOutcome, runs, needs, since, now }: Report) {
  // A cron job may run every minute, so its runs that ended alike share a line.
  const groups = [...Map.groupBy(runs, (run) => (run.cron ? `${run.outcome} ${run.cron}` : run)).values()];
  const shown = groups.slice(-MOST_LINES);
  const more = (left: number, what: string): string =>
    left > 0 ? `and ${count(left, what)}; \`decree report --json\` lists all` : "";
  const [from, to] = [runs[0], runs.at(-1)].map((run) => localTime(run?.at ?? now).slice(0, 10));
  const none = since === undefined ? "Nothing has run yet." : `Nothing has run since ${clockTime(since, now)}.`;
  const outcomes = new Map(shown.flatMap(([run]) => (run ? [[run, presentOutcome(run)]] : [])));
  const outcomeOf = (run: NightRun): string => outcomes.get(run) ?? run.outcome;
  // An undo is counted with its migration, and so is the death of one that has been skipped since.
  const skipped = new Set(runs.flatMap(({ outcome, migration }) => (outcome === "skipped" && migration) || []));
  const work = runs.filter(
    ({ isUndo, outcome, migration = "" }) => !isUndo && !(outcome === "dead" && skipped.has(migration)),
  );
  const tally = [...Map.groupBy(work.length > 0 ? work : runs, outcomeOf)].map(
    ([outcome, { length }]) => `${length} ${plain(outcome)}`,
  );
  const totals = runs.length > 0 ? `${[...tally, ...spentOn(runs)].join(", ")}.` : none;
  return {
    heading: `Report for ${from === to ? to : `${from} to ${to}`}`,
    totals: needs.length > 0 ? totals : `${totals} Nothing needs you.`,
    needs: needs.slice(0, MOST_LINES).map((need) => ({
      kind: need.kind,
      text: shorten(plain(needText(need)), 500).replace(/[^.!?…]$/, "$&."),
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
  const ownTitle = shorten(plain(title).replace(`${name}: `, "").trim(), 100);
  return {
    title: ownTitle || name,
    name: ownTitle && name,
    outcome: plain(outcome),
    facts: joined(facts, ", "),
    summary: plain(run.summary()),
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

/** A code span; or what a forge acts on even when it is escaped: `@name`, `#12`, a URL. */
const CODE = /`[^`]+`|((?<!\w)@[\w/-]+|#\d+|\bGH-\d+|(?:https?:\/\/|www\.)[^\s`<[)]+)/;
const MARK = /[\\`*[\]|<]|~(?!\$)|&(?=#?\w+;)|(?<![a-z\d])_|_(?![a-z\d])/;
const SPECIAL = new RegExp(`${CODE.source}|${MARK.source}`, "gi");

/** Some readers would let a backtick that only a backslash escapes join the next code span's, and so undo that span. */
const ENTITIES: Record<string, string> = { "<": "&lt;", "`": "&#96;" };

/** Makes one line of text mean itself in markdown. */
function escaped(text: string): string {
  return text.replace(SPECIAL, (found, bare?: string) =>
    bare ? `\`${bare}\`` : found.length > 1 ? found : (ENTITIES[found] ?? `\\${found}`),
  );
}
