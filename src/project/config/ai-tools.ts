/** The AI CLIs that decree has an adapter for. */
export const AI_TOOLS = ["claude", "codex", "copilot", "gemini", "opencode", "pi"] as const;
export type AiTool = (typeof AI_TOOLS)[number];

/** The tool of this name, in any letter case. */
export function toolNamed(name: string | undefined): AiTool | undefined {
  return AI_TOOLS.find((tool) => tool === name?.toLowerCase());
}
