import type { AiTool } from "../../project/config/ai-tools.ts";
import type { Survey } from "./survey.ts";

/** What goes into a new `config.yml`. */
export interface Choices {
  tool: AiTool;
  allow: string[];
  /** Empty for none. */
  check: string;
  gitHooks: boolean;
}

/** With nobody to ask, the AI gets the project's own build tools and no more. */
export function defaultChoices(survey: Survey, tool: AiTool = survey.proposedTool): Choices {
  return { tool, allow: survey.commands, check: survey.check, gitHooks: survey.inGit };
}

export const EMPTY_FOLDER_ADVICE =
  "This folder has no project yet. Building one from nothing takes commands (a package manager, a compiler, a " +
  "test runner): an AI that may only edit files cannot install, build or test what it writes.";

export function describeAllow(allow: string[]): string {
  if (allow.includes("all")) return "edit files, run any command and use the web";
  const commands = allow.filter((word) => word !== "web");
  const rights = [
    "edit files",
    ...(commands.length > 0 ? [`run ${commands.join(", ")}`] : []),
    ...(allow.includes("web") ? ["use the web"] : []),
  ];
  return rights.join("; ");
}
