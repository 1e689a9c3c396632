import { parseDuration } from "../../os/time.ts";
import { usageError } from "../../os/user-error.ts";
import { markSeen } from "../../runs/unseen-flags.ts";
import { projectToReport } from "../find-project.ts";
import { readReport, reportData, reportForTerminal, reportMarkdown } from "../render/report.ts";
import type { Invocation } from "../table.ts";
import { isTerminal } from "../terminal.ts";

export async function run({ value, json, print }: Invocation): Promise<void> {
  const now = Date.now();
  const since = readSince(value("since"), now);
  const project = projectToReport();
  const report = await readReport(project, now, since);
  if (json) print(reportData(report), "");
  else print(undefined, isTerminal(1) ? reportForTerminal(report) : reportMarkdown(report));
  markSeen(project, report.flagged);
}

function readSince(text: string | undefined, now: number): number | undefined {
  if (text === undefined) return undefined;
  const length = parseDuration(text);
  if (length !== undefined) return Math.max(0, now - length);
  // A date alone would be read as UTC.
  const local = text.trim().replace(/^\d{4}-\d\d-\d\d$/, "$&T00:00");
  const [day = ""] = /^\d{4}-\d\d-\d\d(?=[T ])/.exec(local) ?? [];
  // The parser would take 30 February for a day in March.
  if (new Date(day).toJSON()?.startsWith(day) && !Number.isNaN(Date.parse(local))) return Date.parse(local);
  const next = "Give a length of time, such as 12h or 7d, or a date, such as 2027-01-31.";
  throw usageError(`invalid value '${text}' for --since`, next);
}
