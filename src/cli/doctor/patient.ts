import type { Config } from "../../project/config/schema.ts";
import type { Project } from "../../project/layout.ts";

/** The project under examination. In a letsdo project, `.decree/` may not exist, and doctor does not make it. */
export interface Patient {
  project: Project;
  config: Config;
  signal: AbortSignal;
}
