import { listNames } from "../os/files.ts";
import { type Project, stemOf } from "../project/layout.ts";
import { listAgents } from "../project/messages/agents.ts";
import { isAgentRunning, listClaims } from "../sources/backlog/claims.ts";

/** The agents that are running, or that have runs to finish. */
export function reportAgents(project: Project) {
  const claims = listClaims(project, project.inbox);
  // An agent needs no file. Then it is known by its lock, whose name is in lower case.
  const locks = listNames(`${project.state}/agents`).flatMap((name) => /^(.+)\.lock$/s.exec(name)?.[1] ?? []);
  const spellings = [...locks, ...listAgents(project), ...claims.map(({ agent }) => agent)];
  return [...new Map(spellings.map((name) => [name.toLowerCase(), name])).values()]
    .sort()
    .map((name) => ({
      name,
      /** Whether its process is there, with or without a task. */
      running: isAgentRunning(project, name),
      /** Its runs in the inbox, which no other runner takes. */
      queued: claims.filter(({ agent }) => agent === name).map((claim) => stemOf(claim.name)),
    }))
    .filter(({ running, queued }) => running || queued.length > 0);
}
