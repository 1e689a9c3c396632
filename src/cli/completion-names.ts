import { orProblem, usageError } from "../os/user-error.ts";
import { loadConfig, parseConfig } from "../project/config/load.ts";
import type { Config } from "../project/config/schema.ts";
import { findProject, listMarkdown, type Project, stemOf } from "../project/layout.ts";
import { listAgents } from "../project/messages/agents.ts";
import { listPrompts } from "../project/routines/prompts.ts";
import { activeRoutines } from "../project/routines/routines.ts";
import { listRunIds, sortRunIds } from "../runs/folders.ts";
import { findAgentProject } from "../sources/backlog/board.ts";
import { EXAMPLES } from "./examples.ts";
import { COMMANDS, type NameKind } from "./table.ts";

const LISTS: Record<NameKind, () => string[]> = {
  routine: inProject((project) => activeRoutines(project, configOrDefaults(project)).map(({ name }) => name)),
  migration: inProject((project) => listMarkdown(project.migrations)),
  run: inProject((project) => sortRunIds(listRunIds(project))),
  dead: inProject((project) => [project.dead, project.refused].flatMap(listMarkdown).map(stemOf)),
  prompt: inProject((project) => listPrompts(project, configOrDefaults(project)).map(({ name }) => name)),
  agent: () => listAgents(findAgentProject()),
  example: () => Object.keys(EXAMPLES),
  command: () => COMMANDS.map(({ name }) => name),
};

/** Lists names for shell completion. It runs at each Tab, so it writes nothing and omits what it cannot read. */
export function listNamesOf(kinds: string[]): string[] {
  const names = kinds.flatMap((kind) => {
    if (Object.hasOwn(LISTS, kind)) return orProblem(LISTS[kind as NameKind]).value ?? [];
    throw usageError(`invalid value '${kind}' for --names`, `Choose from: ${Object.keys(LISTS).join(", ")}.`);
  });
  // A control character would break the list of lines, or steer the terminal.
  return [...new Set(names)].filter((name) => !/\p{Cc}/u.test(name));
}

function inProject(list: (project: Project) => string[]): () => string[] {
  return () => {
    const project = findProject();
    return project ? list(project) : [];
  };
}

function configOrDefaults(project: Project): Config {
  return (orProblem(() => loadConfig(project)).value ?? parseConfig("")).config;
}
