import { homeOf, inSandbox, type Mount, mounts, SANDBOX } from "../os/bubblewrap.ts";
import type { Env } from "../os/child.ts";
import type { AiTool } from "../project/config/ai-tools.ts";
import type { ChosenTool } from "./tools.ts";

/** Where each tool keeps its sessions and login. A sandbox gets no copy, since a refreshed login would be lost. */
function stateOfTools(env: Env): Record<AiTool, Mount[]> {
  const home = homeOf(env);
  const folder = (variable: string, usual: string, below = ""): Mount[] =>
    mounts("create", [(env[variable] || `${home}/${usual}`) + below]);
  const xdg = { DATA: ".local/share", STATE: ".local/state", CONFIG: ".config" };
  return {
    claude: [...folder("CLAUDE_CONFIG_DIR", ".claude"), ["write", `${home}/.claude.json`]],
    codex: folder("CODEX_HOME", ".codex"),
    copilot: folder("COPILOT_HOME", ".copilot"),
    gemini: folder("GEMINI_CLI_HOME", "", "/.gemini"),
    opencode: Object.entries(xdg).flatMap(([kind, usual]) => folder(`XDG_${kind}_HOME`, usual, "/opencode")),
    pi: folder("PI_CODING_AGENT_DIR", ".pi"),
  };
}

/** The state that any tool has already, for a command that may start one. */
export function stateOfAnyTool(env: Env): Mount[] {
  return Object.values(stateOfTools(env)).flatMap((state) => state.map(([, path]): Mount => ["write", path]));
}

/** A tool's command, in its run's sandbox if it has one. */
export function confine(tool: ChosenTool, argv: string[], env: Env): string[] {
  if (!env[SANDBOX]) return argv;
  const state = tool === "command" ? stateOfAnyTool(env) : stateOfTools(env)[tool];
  return inSandbox([...state, ...JSON.parse(env[SANDBOX])], argv, env, tool === "codex");
}
