import { fingerprint, MIB, readJson, readText, rewriteUserFile, statOf, writeAtomic } from "../../os/files.ts";
import { orProblem, type Problem } from "../../os/user-error.ts";
import { type Changes, editYaml } from "../config/edit.ts";
import { CONFIG_FILE, type LoadedConfig, parseConfig, readConfigText } from "../config/load.ts";
import type { Config } from "../config/schema.ts";
import type { Project } from "../layout.ts";
import { listScripts, sharedFolder } from "./routines.ts";

interface SyncOptions {
  /** False for a dry run, which sees the result but leaves the file alone. */
  save?: boolean;
  /** Stands in for `routine_source` this once. */
  source?: string;
}

/** `unsaved` is true if the file should have changed and could not. A warning says why. */
type SyncedConfig = LoadedConfig & { unsaved: boolean };

/** Loads the config with its registry brought in step with the scripts on disk. */
export function loadSyncedConfig(project: Project, { save = true, source }: SyncOptions = {}): SyncedConfig {
  const text = readConfigText(project);
  const { config: stored, warnings } = parseConfig(text ?? "");
  const config = { ...stored, routine_source: source ?? stored.routine_source };
  const shared = sharedFolder(project, config);
  const changes = syncBlock(config, "routines", project.routines);
  // A shared folder that is absent may only be unmounted, so its entries are left alone.
  if (shared && statOf(shared)?.isDirectory()) Object.assign(changes, syncBlock(config, "shared_routines", shared));
  const wanted = { ...config, routine_source: stored.routine_source };
  const due = save && text !== undefined && Object.keys(changes).length > 0;
  const problem = due ? saveChanges(project, text, changes, wanted) : undefined;
  return { config, warnings: problem ? [...warnings, problem] : warnings, unsaved: problem !== undefined };
}

/** Updates one block of `config` to match the scripts in `folder`, and returns the same changes for the file. */
function syncBlock(config: Config, block: "routines" | "shared_routines", folder: string): Changes {
  const enabled = block === "routines";
  // Maps, since a script may have any name, `__proto__` included.
  const registry = new Map(Object.entries(config[block]));
  const changes = new Map<string, Changes>();
  const present = new Set(listScripts(folder));
  for (const [name, entry] of registry) {
    if (entry.deprecated !== present.has(name)) continue;
    registry.set(name, { ...entry, deprecated: !entry.deprecated });
    changes.set(name, { deprecated: entry.deprecated ? undefined : true });
  }
  for (const name of present.difference(registry)) {
    registry.set(name, { enabled, deprecated: false });
    changes.set(name, { enabled });
  }
  config[block] = Object.fromEntries(registry);
  return changes.size > 0 ? { [block]: Object.fromEntries(changes) } : {};
}

/** The registry is only a record, so failing to save it stops nothing. */
function saveChanges(project: Project, text: string, changes: Changes, wanted: Config): Problem | undefined {
  const edited = editYaml(text, changes);
  if (Buffer.byteLength(edited) > MIB) {
    return { file: CONFIG_FILE, cause: "the registry was not updated, because the file would pass its limit of 1 MiB" };
  }
  if (!Bun.deepEquals(orProblem(() => parseConfig(edited).config).value, wanted)) {
    const cause = "the registry was not updated, because that would have changed other settings";
    return { file: CONFIG_FILE, cause, next: "Write its entries as plain blocks, without YAML aliases." };
  }
  return orProblem(() => {
    // Reading dropped the BOM, if there was one.
    const bom = readText(project.config)?.startsWith("\ufeff") ? "\ufeff" : "";
    const savedAt = configSavedAt(project);
    rewriteUserFile(project.config, bom + edited);
    const lastSync = { print: fingerprint(project.config), savedAt };
    orProblem(() => writeAtomic(lastSyncFile(project), JSON.stringify(lastSync)));
  }).problem;
}

const lastSyncFile = (project: Project): string => `${project.state}/last-sync.json`;

/** When the config was last saved, not counting decree's own updates of the registry. */
export function configSavedAt(project: Project): number {
  const sync = readJson<{ print: string; savedAt: number }>(lastSyncFile(project));
  return sync?.print === fingerprint(project.config) ? sync.savedAt : (statOf(project.config)?.ctimeMs ?? 0);
}
