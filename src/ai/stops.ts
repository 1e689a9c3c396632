import { basename } from "node:path";
import type { Env } from "../os/child.ts";
import type { AiCall, StopKind } from "../runs/calls.ts";
import type { CallRequest } from "./request.ts";
import { ADAPTERS } from "./tools.ts";

export type Ending = Pick<AiCall, "outcome" | "reason" | "stop">;

export function stopped(kind: StopKind, reason: string, next: string): Ending {
  return { outcome: "stopped", reason, stop: { kind, next } };
}

export function toolName({ tool }: CallRequest): string {
  return tool === "command" ? "ai.command" : tool;
}

/** The stop for a tool that is not there to be started. */
export function stopIfMissing(request: CallRequest): Ending | undefined {
  const { tool, executable, env, cwd } = request;
  if (tool !== "command" && Bun.which(executable, { PATH: env.PATH ?? "", cwd })) return undefined;
  const program = tool === "command" ? missingProgramOf(executable, env, cwd) : executable;
  if (!program) return undefined;
  const where = program === basename(program) ? "on PATH" : "an executable file";
  return stopped("missing", `${program} is not installed, or not ${where}`, fixFor("missing", request));
}

/** A shell command's first word, if it is a plain one that bash would not find. */
export function missingProgramOf(command: string, env: Env, cwd: string): string | undefined {
  const program = /^[\w./-]+(?=\s|$)/.exec(command)?.[0];
  if (!program || Bun.which(program, { PATH: env.PATH ?? "", cwd })) return undefined;
  return Bun.spawnSync(["bash", "-c", `command -v -- ${program}`]).success ? undefined : program;
}

/** The stop for a tool that has said that it cannot work. */
export function stopFor(kind: "missing" | "logged-out" | "no-credit", words: string, request: CallRequest): Ending {
  const state = { missing: "cannot start", "logged-out": "is logged out", "no-credit": "is out of credit" }[kind];
  return stopped(kind, `${toolName(request)} ${state} (${words})`, fixFor(kind, request));
}

function fixFor(kind: "missing" | "logged-out" | "no-credit", { tool, env }: CallRequest): string {
  const adapter = tool === "command" ? undefined : ADAPTERS[tool];
  if (kind === "missing") {
    if (!adapter) return "Install it, or correct ai.command in .decree/config.yml.";
    return `Install it with \`${adapter.install}\`, or name another tool as ai.tool in .decree/config.yml.`;
  }
  const key = adapter?.apiKeyVariables.find((name) => env[name]);
  if (kind === "no-credit") return `Add credit to the account${key ? ` of ${key}` : ""}, then run decree again.`;
  const logIn = adapter ? `Log in with \`${adapter.login}\`` : "Log in";
  return `${logIn}${key ? ` or correct ${key}` : ""}, then run decree again.`;
}
