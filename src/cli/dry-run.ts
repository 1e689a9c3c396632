import { abortOnSignals, exitCodeOfSignal } from "../os/signals.ts";
import { printable } from "../os/text.ts";
import { EXIT } from "../os/user-error.ts";
import type { Project } from "../project/layout.ts";
import { findOverlooked } from "../project/queue/overlooked.ts";
import { loadSyncedConfig } from "../project/routines/registry.ts";
import { preChecker } from "../runner/pre-check.ts";
import { type PreviewItem, previewQueue } from "../sources/migrations/preview.ts";
import { verdictText } from "./render/run-text.ts";
import type { Invocation } from "./table.ts";
import { color, printJson, printProblem } from "./terminal.ts";

export async function dryRun(project: Project, { json }: Invocation): Promise<number> {
  const { config, warnings } = loadSyncedConfig(project, { save: false });
  const { signal } = abortOnSignals();
  const { inbox, migrations, warnings: found } = await previewQueue(project, config, preChecker(project, signal));
  if (signal.aborted) return exitCodeOfSignal(signal);
  for (const warning of [...warnings, ...findOverlooked(project), ...found]) printProblem("warning", warning);
  const items = [...inbox, ...migrations];
  const failures = items.filter((item) => item.failure !== undefined).length;
  if (json) {
    printJson({ inbox, migrations, failures });
  } else {
    const lines = [
      "Dry run: nothing is processed.",
      ...(inbox.length > 0 ? ["Inbox:", ...inbox.map(itemLine)] : []),
      ...(migrations.length > 0 ? ["Migrations:", ...migrations.map(itemLine)] : ["No unprocessed migrations."]),
      ...(failures > 0 ? [`Pre-check failures: ${failures} of ${items.length}`] : []),
    ];
    console.log(lines.join("\n"));
  }
  return failures > 0 ? EXIT.notReady : EXIT.ok;
}

function itemLine({ file, routine, routed, stop, ...readiness }: PreviewItem): string {
  const notes = [
    routed ? "unless the router chooses another" : "",
    stop ? `process stops here: ${stop.cause}` : "",
  ].filter(Boolean);
  const note = notes.length > 0 ? color.dim(`  (${printable(notes.join("; "))})`) : "";
  return `  ${printable(`${file} → ${routine}`)}  ${verdictText(readiness)}${note}`;
}
