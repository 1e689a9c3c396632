// Faults of the set-up: what keeps a tool from working until a person acts, and says nothing about the work.
import { basename } from "node:path";
import { captureChild } from "../os/child.ts";
import { KIB } from "../os/files.ts";
import { SECOND } from "../os/time.ts";
import type { Problem } from "../os/user-error.ts";
import type { AiTool } from "../project/config/ai-tools.ts";
import type { FaultKind } from "../runs/calls.ts";
import type { CallRequest } from "./request.ts";
import { ADAPTERS, missingProgramOf, toolName } from "./tools.ts";

export interface Fault extends Problem {
  kind: FaultKind;
  next: string;
}

/** How a tool stands, as the rest of a sentence that begins with its name. */
export const STATES: Record<FaultKind | "limit" | "outage", string> = {
  limit: "has reached a usage limit",
  outage: "is unavailable",
  missing: "cannot start",
  "logged-out": "is logged out",
  "no-credit": "is out of credit",
  account: "may not be used with this account",
  model: "cannot use its model",
  version: "is too old",
  setup: "could not begin",
};

export const isFault = (kind: string): kind is FaultKind => kind in STATES && kind !== "limit" && kind !== "outage";

/** `text` is in the tool's own words. */
export function faultOf(kind: FaultKind, text: string, request: CallRequest): Fault {
  return { kind, cause: `${toolName(request.tool)} ${STATES[kind]} (${text})`, next: fixFor(kind, request) };
}

/** With no request, the fix is for a tool that a routine called by itself. */
export function fixFor(kind: FaultKind, request?: Pick<CallRequest, "tool" | "env">): string {
  const adapter = request && request.tool !== "command" ? ADAPTERS[request.tool] : undefined;
  if (kind === "missing" && request) {
    if (!adapter) return "Install it, or correct ai.command in .decree/config.yml.";
    return `Install it with \`${adapter.install}\`, or name another tool as ai.tool in .decree/config.yml.`;
  }
  const key = adapter?.apiKeyVariables.find((name) => request?.env[name]);
  const logIn = adapter ? `with \`${adapter.login}\`` : "to the AI CLI";
  const fixes: Record<FaultKind, string> = {
    missing: "Install that AI CLI or put it on PATH",
    "logged-out": `Log in ${logIn}${key ? ` or correct ${key}` : ""}`,
    "no-credit": `Add credit to the account${key ? ` of ${key}` : ""} or raise its spending cap`,
    account: `See to the account's plan, payment and access, or log in ${logIn} as another`,
    model: "Correct the model's name, in ai.model of .decree/config.yml or wherever else it is set",
    version: adapter ? `Upgrade it with \`${adapter.install}@latest\`` : "Upgrade the AI CLI",
    setup: "Correct the tool's own settings, or ai.model and ai.args in .decree/config.yml",
  };
  return `${fixes[kind]}, then run decree again.`;
}

/** The fault of a tool that is not there to be started. */
export function faultIfMissing(request: CallRequest): Fault | undefined {
  const { tool, executable, env, cwd } = request;
  if (tool !== "command" && Bun.which(executable, { PATH: env.PATH ?? "", cwd })) return undefined;
  const program = tool === "command" ? missingProgramOf(executable, env, cwd) : executable;
  if (!program) return undefined;
  const where = program === basename(program) ? "on PATH" : "an executable file";
  return { kind: "missing", cause: `${program} is not installed, or not ${where}`, next: fixFor("missing", request) };
}

/** `answer` is what the tool's `--version` printed. */
export function faultIfOld(tool: AiTool, answer: string): Fault | undefined {
  const [version, least] = [/\d+\.\d+\.\d+/.exec(answer)?.[0], ADAPTERS[tool].minimumVersion];
  if (!version || Bun.semver.order(version, least) >= 0) return undefined;
  const cause = `${tool} ${version} is too old: decree needs ${least} or later`;
  return { kind: "version", cause, next: fixFor("version", { tool, env: {} }) };
}

/** Only a tool that has refused its arguments is asked for its version, so a call that goes well starts no more. */
export async function askVersion(request: CallRequest, signal: AbortSignal): Promise<Fault | undefined> {
  const { tool, executable, cwd, env } = request;
  if (tool === "command") return undefined;
  const asked = await captureChild({ argv: [executable, "--version"], cwd, env, signal, timeoutMs: 30 * SECOND }, KIB);
  return asked.exitCode === 0 ? faultIfOld(tool, asked.stdout + asked.stderr) : undefined;
}
