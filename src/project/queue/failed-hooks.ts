// beforeAll and afterAll belong to no run, so their failures are kept here for `status` and `report`.
import { readJson, removeFile, writeAtomic } from "../../os/files.ts";
import { orProblem, type Problem } from "../../os/user-error.ts";
import type { Config } from "../config/schema.ts";
import type { Project } from "../layout.ts";

const HOOKS = ["beforeAll", "afterAll"] as const;
type SessionHook = (typeof HOOKS)[number];

const fileOf = (project: Project, hook: SessionHook): string => `${project.state}/failed-${hook}.json`;

/** With no `cause`, the hook has passed. */
export function noteHookResult(project: Project, { hooks }: Config, hook: SessionHook, cause?: string): void {
  const path = fileOf(project, hook);
  orProblem(() => (cause ? writeAtomic(path, JSON.stringify({ routine: hooks[hook], cause })) : removeFile(path)));
}

/** A failure stands until its hook has passed, or the config no longer names that routine. */
export function listFailedHooks(project: Project, { hooks }: Config): Problem[] {
  return HOOKS.flatMap((hook) => {
    const failed = readJson<{ routine: string; cause: string }>(fileOf(project, hook));
    if (!failed || failed.routine !== hooks[hook]) return [];
    return { cause: failed.cause, next: "Run `decree process` again to see its output, and mend it." };
  });
}
