import { toolsOut } from "../../ai/downtime.ts";
import { STATES } from "../../ai/faults.ts";
import { toRequest, withFallbacks } from "../../ai/request.ts";
import { toolName } from "../../ai/tools.ts";
import { clockTime, isoTime } from "../../os/time.ts";
import type { Config } from "../../project/config/schema.ts";
import type { Project } from "../../project/layout.ts";

/** How the configured tool and its fallbacks stand, and any other tool that is out. */
export function factsOfTools(project: Project, config: Config, now: number) {
  const listed = withFallbacks(toRequest({ readOnly: true, verdict: false }, config, {}, project.root));
  const out = toolsOut(project, now);
  const others = out.filter(({ tool }) => !listed.some((each) => each.tool === tool));
  return [...listed, ...others].map(({ key, tool, model }) => {
    const { kind, reason, until = now, seenAt = now } = out.find((each) => each.key === key) ?? {};
    const isTimed = kind === "limit" || kind === "outage";
    const when = isTimed ? `until ${clockTime(until, now)}` : `as of ${clockTime(seenAt, now)}`;
    const isMissing = tool !== "command" && !Bun.which(tool);
    const standing = kind ? `${STATES[kind]}, ${when}: ${reason}` : isMissing ? "is not installed" : "is ready";
    return {
      tool,
      model,
      state: kind ?? (isMissing ? "missing" : "ready"),
      reason,
      until: isTimed ? isoTime(until) : undefined,
      text: `${toolName(tool)}${model ? ` (${model})` : ""} ${standing}`,
    };
  });
}
