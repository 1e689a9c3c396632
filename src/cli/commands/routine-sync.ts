import { existsSync } from "node:fs";
import { resolve } from "node:path";
import { sortByBytes, statOf } from "../../os/files.ts";
import { EXIT, UserError } from "../../os/user-error.ts";
import { CONFIG_FILE } from "../../project/config/load.ts";
import type { Config } from "../../project/config/schema.ts";
import { shown } from "../../project/layout.ts";
import { loadSyncedConfig } from "../../project/routines/registry.ts";
import { sharedFolder } from "../../project/routines/routines.ts";
import { projectToWorkIn } from "../find-project.ts";
import type { Invocation } from "../table.ts";
import { cell, color, columns, printWarnings } from "../terminal.ts";

type Entry = { name: string; status: "enabled" | "disabled" | "deprecated" };

export function run({ value, print }: Invocation): number {
  const project = projectToWorkIn();
  const typed = value("source");
  // A path on the command line starts from the current folder, unlike one in the config.
  const source = typed === undefined || typed.startsWith("~") ? typed : resolve(typed);
  const { config, warnings, unsaved } = loadSyncedConfig(project, { source });
  const folder = sharedFolder(project, config);
  const absent = folder !== undefined && !statOf(folder)?.isDirectory();
  if (absent && typed !== undefined) {
    const next = "Give --source a folder of *.sh files.";
    throw new UserError({ file: typed, cause: "there is no such folder", next });
  }
  if (!existsSync(project.config)) {
    const cause = "this file is missing, so nothing was saved";
    warnings.push({ file: CONFIG_FILE, cause, next: "Run `decree init`." });
  }
  printWarnings(warnings);

  const [routines, shared] = [entriesOf(config.routines), folder ? entriesOf(config.shared_routines) : []];
  const sections = [section(`Project routines (${shown(project, project.routines)}):`, routines)];
  if (folder) sections.push(section(`Shared routines (${cell(folder)}${absent ? ", not found" : ""}):`, shared));
  print({ routines, source: folder ?? null, shared_routines: shared }, sections.join("\n\n"));
  return unsaved ? EXIT.failed : EXIT.ok;
}

function entriesOf(registry: Config["routines"]): Entry[] {
  return sortByBytes(Object.keys(registry)).map((name) => {
    const { deprecated, enabled } = registry[name] ?? {};
    return { name, status: deprecated ? "deprecated" : enabled ? "enabled" : "disabled" };
  });
}

function section(heading: string, entries: Entry[]): string {
  const paint = { enabled: color.green, disabled: color.dim, deprecated: color.yellow };
  const rows = entries.map(({ name, status }) => [cell(name), paint[status](status)]);
  return `${color.bold(heading)}\n${columns(rows) || "  (none)"}`;
}
