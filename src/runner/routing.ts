import { ifExists, KIB } from "../os/files.ts";
import { maskSecrets } from "../os/secrets.ts";
import { keepTail } from "../os/tail.ts";
import { cut, fillTemplate, lastLineOf } from "../os/text.ts";
import { MINUTE } from "../os/time.ts";
import { orProblem } from "../os/user-error.ts";
import { readUserText } from "../os/user-text.ts";
import { type Config, GIT_HOOKS } from "../project/config/schema.ts";
import type { Project } from "../project/layout.ts";
import { readRoutineHeader } from "../project/routines/header.ts";
import { activeRoutines, defaultRoutine, type Routine } from "../project/routines/routines.ts";
import { Stopped } from "./events.ts";
import type { Run } from "./job.ts";
import { runThroughLimits } from "./step.ts";

const ROUTER_TIMEOUT_MS = 5 * MINUTE;
/** Linux allows 128 KiB in one argument. */
const PROMPT_BYTES = 120 * KIB;
const MESSAGE_CHARACTERS = 8000;

/** Chooses a routine for a message that names none. */
export async function route(run: Run): Promise<string> {
  const { runner } = run;
  const { project, config } = runner;
  const fallback = defaultRoutine(config);
  const unasked = routeWithoutAsking(project, config);
  if (unasked !== undefined) return unasked;
  const { choice, failure } = await askRouter(run, routingCandidates(project, config));
  if (failure) {
    const text = `routing fell back to the default routine, ${fallback}: ${failure}`;
    run.journal.append({ type: "flag", flag: { kind: "routing_fallback", text } });
  }
  return choice ?? fallback;
}

/** The routine for a message that names none, or undefined if the router will be asked. */
export function routeWithoutAsking(project: Project, config: Config): string | undefined {
  const candidates = config.commands.ai_router.trim() ? routingCandidates(project, config) : [];
  return candidates.length > 1 ? undefined : (candidates[0]?.name ?? defaultRoutine(config));
}

/** The active routines, without those that are hooks. */
export function routingCandidates(project: Project, config: Config): Routine[] {
  const hooks = [...Object.values(GIT_HOOKS), ...Object.values(config.hooks).map((name) => name.trim())];
  return activeRoutines(project, config).filter(({ name }) => !hooks.includes(name));
}

async function askRouter(run: Run, candidates: Routine[]): Promise<{ choice?: string; failure?: string }> {
  const { runner } = run;
  const template = orProblem(() => ifExists(() => readUserText(runner.project.router, ".decree/router.md")));
  if (template.value === undefined) return { failure: template.problem?.cause ?? "there is no .decree/router.md" };
  const prompt = routerPrompt(template.value, candidates, maskSecrets(run.message.body));
  const argv = [runner.bash, "-c", routerScript(runner.config.commands.ai_router), "ai_router", prompt];
  let [stdout, stderr] = [keepTail(KIB), keepTail(KIB)];
  const { exitCode, endedBy, stop } = await runThroughLimits(run, () => {
    [stdout, stderr] = [keepTail(KIB), keepTail(KIB)];
    return {
      argv,
      env: {},
      timeoutMs: ROUTER_TIMEOUT_MS,
      endsLeftovers: true,
      onOutput: stdout.add,
      onStderr: stderr.add,
    };
  });
  // Guessing would send the work to the wrong routine; only a project with no AI at all may do without.
  if (stop && stop.kind !== "missing") throw new Stopped({ kind: "ai", problem: stop.problem });
  const answer = stdout.text().trim();
  if (stop) return { failure: stop.problem.cause };
  if (endedBy) return { failure: "the router did not answer in time" };
  if (exitCode !== 0) {
    return { failure: `the router exited with code ${exitCode}: ${cut(lastLineOf(stderr.text().trim()), 200)}` };
  }
  if (candidates.some(({ name }) => name === answer)) return { choice: answer };
  return {
    failure: `the router answered ${JSON.stringify(cut(answer, 100))}, which is not a routine that it was offered`,
  };
}

function routerPrompt(template: string, candidates: Routine[], body: string): string {
  const room = Math.max(20, Math.floor(40_000 / candidates.length));
  const line = ({ name, path }: Routine): string =>
    `- **${name}**: ${cut(readRoutineHeader(path).description.join(" "), room)}`;
  const prompt = fillTemplate(template, {
    routines: () => candidates.map(line).join("\n"),
    message: () => (body.length > MESSAGE_CHARACTERS ? `${cut(body, MESSAGE_CHARACTERS)}\n[the rest is cut]` : body),
  });
  return Buffer.from(prompt).toString("utf8", 0, PROMPT_BYTES);
}

/** The prompt reaches the command as a variable, so it stays one word of text however `{prompt}` is quoted. */
function routerScript(command: string): string {
  const whole = command.includes("{prompt}") ? command : `${command.trimEnd()} {prompt}`;
  const script = whole.replace(/'[^']*'|"(?:[^"\\]|\\.)*"|\\.|\{prompt\}/gs, (token) => {
    const variable = { "'": `'"$decree_prompt"'`, '"': "${decree_prompt}" }[token.charAt(0)] ?? '"$decree_prompt"';
    return token.replaceAll("{prompt}", () => variable);
  });
  return `decree_prompt=$1; set --; ${script}`;
}
