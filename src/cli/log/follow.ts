import { SECOND } from "../../os/clock.ts";
import { listMarkdown, type Project } from "../../project/layout.ts";
import { chainOf } from "../../project/queue/ids.ts";
import { chainOfFile } from "../../project/queue/inbox.ts";
import { attemptLogNumber, listLogs, runFolder } from "../../runs/folders.ts";
import { readUnfinished } from "../../runs/journal.ts";
import { type RunReport, runReporter } from "../../runs/report.ts";
import type { LogPrinter } from "./printer.ts";
import { type LogReader, openLogReader } from "./reader.ts";

const POLL_MS = 50;

/** Prints the runs that `find` gives, each until it ends. Those that join them, as follow-ups do, are printed too. */
export async function followRuns(project: Project, find: () => string[], printer: LogPrinter): Promise<void> {
  const printed = new Set<string>();
  const unprinted = (): string[] => find().filter((id) => !printed.has(id));
  for (let ids = unprinted(); ids.length > 0; ) {
    // A reporter may read every dead letter, so the runs share one.
    const report = runReporter(project);
    for (const id of ids) {
      printed.add(id);
      await followRun(project, id, printer, report);
    }
    const chain = chainOf(ids.at(-1) ?? "");
    // Between two steps of a chain, neither is running.
    const stepIsDue = (): boolean => listMarkdown(project.inbox).some((name) => chainOfFile(name) === chain);
    for (let waited = 0; unprinted().length === 0 && waited < SECOND && stepIsDue(); waited += POLL_MS) {
      await Bun.sleep(POLL_MS);
    }
    ids = unprinted();
  }
}

async function followRun(
  project: Project,
  id: string,
  printer: LogPrinter,
  report: (id: string) => RunReport,
): Promise<void> {
  const dir = runFolder(project, id);
  const opened = new Set<string>();
  let reader: LogReader | undefined;
  for (;;) {
    // Asked before reading, so that the last pass sees everything.
    const running = readUnfinished(project, id)?.live;
    // A routine's own logs come last, when they are whole.
    const logs = listLogs(dir).filter((name) => !running || attemptLogNumber(name) !== undefined);
    reader?.drain(printer.write);
    for (const name of logs.filter((each) => !opened.has(each))) {
      reader?.close();
      reader = openLogReader(`${dir}/${name}`);
      if (!reader) continue;
      printer.startFile(id, name, opened.size === 0 && logs.length === 1);
      opened.add(name);
      reader.drain(printer.write);
    }
    if (!running) break;
    await Bun.sleep(POLL_MS);
  }
  reader?.close();
  printer.endRun(report(id), opened.size > 0);
}
