import { fingerprint, statOf } from "../os/files.ts";
import { orProblem } from "../os/user-error.ts";
import { settlesAt } from "../os/watch.ts";
import { loadSyncedConfig } from "../project/registry.ts";
import type { Runner } from "./runner.ts";

/** Returns a function that takes up edits to the config. A bad edit is reported once, and the last good one stays. */
export function configReloader(runner: Runner): () => void {
  const { project } = runner;
  let seen = "";
  return () => {
    const stat = statOf(project.config);
    const now = fingerprint(project.config) + fingerprint(project.routines);
    // An editor in mid-save leaves no file, or part of one. That must not come into force, nor be written over.
    const settled = stat !== undefined && settlesAt(project.config, Date.now()) === undefined;
    if (now === seen || (!settled && !stat?.size)) return;
    if (settled) seen = now;
    const { value, problem } = orProblem(() => loadSyncedConfig(project, { save: settled }));
    if (problem && settled) {
      runner.warnOnce({ ...problem, next: "The last good config stays in force until this is corrected." });
    }
    if (problem) return;
    runner.config = value.config;
    value.warnings.forEach(runner.warnOnce);
  };
}
