import { fingerprint } from "../os/files.ts";
import { orProblem } from "../os/user-error.ts";
import { loadSyncedConfig } from "../project/registry.ts";
import type { Runner } from "./runner.ts";

/** Returns a function that takes up edits to the config. A bad edit is reported once, and the last good one stays. */
export function configReloader(runner: Runner): () => void {
  const { project } = runner;
  let seen = "";
  return () => {
    const config = fingerprint(project.config);
    const now = config + fingerprint(project.routines);
    // An editor that saves by deleting and writing anew must not bring the defaults into force.
    if (config === "" || now === seen) return;
    seen = now;
    const { value, problem } = orProblem(() => loadSyncedConfig(project));
    if (problem)
      return runner.warnOnce({ ...problem, next: "The last good config stays in force until this is corrected." });
    runner.config = value.config;
    value.warnings.forEach(runner.warnOnce);
  };
}
