import { readText } from "../../os/files.ts";
import { orProblem } from "../../os/user-error.ts";
import { AI_TOOLS, type AiTool } from "../../project/config/ai-tools.ts";
import type { Config } from "../../project/config/schema.ts";
import type { Project } from "../../project/layout.ts";
import { fieldText, type Message } from "../../project/messages/message.ts";
import { defaultRoutine, findRoutine, type Routine, requireRoutine } from "../../project/routines/routines.ts";
import { replacementFor } from "../../project/routines/shipped.ts";
import { routeWithoutAsking, routingCandidates } from "../../runner/routing.ts";
import { type Finding, fail, warn } from "./finding.ts";

/** A routine that the project uses, and how it calls an AI: through `decree ai`, or a tool by name. */
export interface Need {
  routine: Routine;
  aiCalls: (AiTool | "decree ai")[];
  /** The waiting messages that go to it. */
  messages: Message[];
  /** False for an AI routine that nothing asks for, such as those that `init` leaves in a project of plain shell. */
  required: boolean;
}

/** Which routines the waiting messages go to, and which messages have nowhere to go. */
export function findNeeds(
  project: Project,
  config: Config,
  waiting: Message[],
): { needs: Need[]; findings: Finding[] } {
  const candidates = routingCandidates(project, config);
  const unasked = routeWithoutAsking(project, config);
  const unnamed = unasked ?? defaultRoutine(config);
  const needs = new Map(candidates.map((routine) => [routine.name, needOf(routine)]));
  const findings: Finding[] = [];
  for (const [named, messages] of Map.groupBy(waiting, (message) => fieldText(message, "routine"))) {
    const { value: routine, problem } = orProblem(() => requireRoutine(project, config, named ?? unnamed));
    if (routine) {
      const need = needs.get(routine.name) ?? needOf(routine);
      needs.set(routine.name, { ...need, messages: [...need.messages, ...messages], required: true });
      continue;
    }
    // The router may well place these, and only its fallback is missing.
    const level = named === undefined && unasked === undefined ? warn : fail;
    const [{ file, fields }] = messages as [Message];
    const cause = named === undefined ? `it names no routine, and for the default: ${problem.cause}` : problem.cause;
    findings.push(level({ ...problem, file, line: fields.get("routine")?.line, cause }));
  }
  // With nothing else to go by, the default routine is what the next message will need.
  const fallback = needs.get(findRoutine(project, config, unnamed)?.name ?? "");
  if (fallback && ![...needs.values()].some(({ required }) => required)) fallback.required = true;
  return { needs: [...needs.values()], findings };
}

const AI_CALL = new RegExp(
  String.raw`(?:^|[|;&(!]|\b(?:exec|if|then|do|timeout \S+|command -v) ) *(decree ai|decree develop|${AI_TOOLS.join("|")})(?= +[^ =]|$)`,
  "g",
);

function needOf(routine: Routine): Need {
  const script = replacementFor(routine.path) ?? readText(routine.path) ?? "";
  const lines = script.split("\n").map((line) => line.trim().slice(0, 500));
  const code = lines.filter((line) => !line.startsWith("#"));
  const names = code.flatMap((line) => [...line.matchAll(AI_CALL)].map(([, name]) => name));
  const aiCalls = [...new Set(names.map((name) => (name === "decree develop" ? "decree ai" : name)))];
  return { routine, aiCalls: aiCalls as Need["aiCalls"], messages: [], required: aiCalls.length === 0 };
}
