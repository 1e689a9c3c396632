import template from "../../templates/gates.md" with { type: "text" };
import { fillTemplate } from "../os/text.ts";
import type { GateSettings } from "../project/config/gate-settings.ts";

/** What the gates ask, for the develop prompt and an agent's briefing, so that honest work passes the first time. */
export function gatesBriefing({ check, protect = [], mayChange = [] }: GateSettings): string {
  const line = (text: string, globs: string[]): string => (globs.length > 0 ? `- ${text}: ${globs.join(", ")}\n` : "");
  return fillTemplate(template, {
    paths: () => line("Leave these alone too", protect) + line("But these you may change", mayChange),
    check: () =>
      check ? `- Run this check yourself. It is run again when you finish, and must pass:\n   ${check}\n` : "",
  }).trimEnd();
}
