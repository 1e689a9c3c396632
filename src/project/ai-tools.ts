/** The AI CLIs that decree has an adapter for. */
export const AI_TOOLS = ["claude", "codex", "copilot", "gemini", "opencode", "pi"] as const;
export type AiTool = (typeof AI_TOOLS)[number];
