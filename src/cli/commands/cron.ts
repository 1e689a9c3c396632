import { basename } from "node:path";
import { cut, didYouMean, printable, printableLine } from "../../os/text.ts";
import { DAY, HOUR, isoTime, MINUTE, SECOND } from "../../os/time.ts";
import { orProblem, type Problem, UserError, usageError } from "../../os/user-error.ts";
import type { Config } from "../../project/config/schema.ts";
import { type Project, stemOf } from "../../project/layout.ts";
import { fieldText, type Message } from "../../project/messages/message.ts";
import { readDaemonState } from "../../project/queue/daemon-state.ts";
import { overlookedCronFiles } from "../../project/queue/overlooked.ts";
import { loadSyncedConfig } from "../../project/routines/registry.ts";
import { defaultRoutine, requireRoutine } from "../../project/routines/routines.ts";
import { listRunIds } from "../../runs/folders.ts";
import { chainNamer } from "../../runs/new-ids.ts";
import { describeSchedule, lastRunOf, listCronFiles } from "../../sources/cron/files.ts";
import { writeFiring } from "../../sources/cron/scheduler.ts";
import { projectToWorkIn } from "../find-project.ts";
import type { Invocation } from "../table.ts";
import { color, columns, joined, printWarnings, problemLine } from "../terminal.ts";

type Row = ReturnType<typeof listRows>[number];

export function run({ args: [action, name], print }: Invocation): void {
  if (action === "run" && name === undefined) throw usageError("missing NAME", "Run `decree cron` to list the jobs.");
  if (action !== "run" && name !== undefined) throw usageError(`unexpected argument '${name}'`);
  const project = projectToWorkIn();
  if (name !== undefined) {
    const id = queueJob(project, name);
    const next = readDaemonState(project) ? "The daemon will take it up." : "Run `decree process` to run it.";
    print({ id }, printable(`Queued ${id}. ${next}`));
    return;
  }
  const now = Date.now();
  const rows = listRows(project, now);
  printWarnings(overlookedCronFiles(project));
  print(rows, rows.length > 0 ? tableText(project, rows, now) : "No cron files.");
}

/** The job's schedule stays as it is, and one that is turned off runs too. */
function queueJob(project: Project, word: string): string {
  const files = listCronFiles(project);
  const stems = files.map(({ name }) => stemOf(name));
  const stem = stemOf(basename(word)).replace(/^cron:/, "");
  const file = files[stems.indexOf(stem)] ?? files.find((_, at) => stems[at]?.toLowerCase() === stem.toLowerCase());
  const next = didYouMean(stem, stems) ?? "Run `decree cron` to list the jobs.";
  if (!file) throw new UserError({ cause: `there is no cron job named '${word}'`, next });
  if (file.problem) throw new UserError(file.problem);
  return writeFiring(project, file, () => chainNamer(project)(stemOf(file.name), Date.now()), project.inbox);
}

function tableText(project: Project, rows: Row[], now: number): string {
  const heading = ["CRON FILE", "SCHEDULE", "ROUTINE", "LAST RUN", "NEXT RUN", "WHEN"].map(color.bold);
  const paragraphs = [
    columns([heading, ...rows.map((row) => cellsOf(row, now))], ""),
    ...rows.flatMap((row) => row.problem ?? row.warning ?? []).map((problem) => problemLine("warning", problem)),
    !readDaemonState(project) && color.dim("Nothing fires until `decree daemon` is started."),
  ];
  return joined(paragraphs, "\n\n");
}

function listRows(project: Project, now: number) {
  const files = listCronFiles(project, now);
  if (files.length === 0) return [];
  const { config } = loadSyncedConfig(project, { save: false });
  const fallback = defaultRoutine(config);
  const runIds = listRunIds(project);
  const iso = (ms: number | undefined): string | null => (ms === undefined ? null : isoTime(ms));
  return files.map((file) => {
    const field = (key: string): string | null => (file.message && fieldText(file.message, key)) ?? null;
    return {
      name: file.name,
      enabled: file.problem !== undefined || file.enabled,
      cron: field("cron"),
      when: file.problem || !file.enabled ? null : describeSchedule(field("cron") ?? ""),
      timezone: field("timezone"),
      routine: file.message ? (field("routine") ?? fallback) : null,
      last_run: iso(lastRunOf(project, file.name, runIds)),
      next_run: iso(file.problem ? undefined : file.schedule(now)),
      problem: file.problem,
      /** Why a job that does fire will not run as meant. */
      warning: file.problem ? undefined : warningOf(project, config, file.message),
    };
  });
}

function warningOf(project: Project, config: Config, message: Message): Problem | undefined {
  const name = fieldText(message, "routine");
  const problem = name === undefined ? undefined : orProblem(() => requireRoutine(project, config, name)).problem;
  return problem ? { ...problem, file: message.file, line: message.fields.get("routine")?.line } : message.warnings[0];
}

function cellsOf(row: Row, now: number): string[] {
  const schedule = row.cron && row.timezone ? `${row.cron} (${row.timezone})` : row.cron;
  return [
    printable(row.name),
    ...[schedule, row.routine].map((text) => printableLine(cut(text ?? "—", 80))),
    row.last_run ? `${inOneUnit(now - Date.parse(row.last_run))} ago` : "never",
    row.next_run ? inOneUnit(Date.parse(row.next_run) - now) : row.enabled ? "—" : "off",
    printableLine(row.when ?? "—"),
  ];
}

function inOneUnit(ms: number): string {
  const [unit, size] = Object.entries({ d: DAY, h: HOUR, m: MINUTE }).find(([, each]) => ms >= each) ?? ["s", SECOND];
  return `${Math.max(0, Math.floor(ms / size))}${unit}`;
}
