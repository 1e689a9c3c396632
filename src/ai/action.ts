import { oneLine } from "./one-line.ts";
import { textAt } from "./pick.ts";

/** One tool call of the AI's. */
export interface Action {
  kind: "command" | "edit" | "web" | "other";
  /** The tool's own name for it. */
  name: string;
  /** The command, the address, or each file. */
  targets: string[];
}

const KINDS: [Action["kind"], RegExp][] = [
  ["command", /^(bash|powershell|shell|run_shell_command)$/i],
  ["edit", /^(write|write_file|create|replace|(multi|notebook)?edit|(apply_)?patch)$/i],
  ["web", /^(google_)?web_?(fetch|search)$/i],
];
const TARGET_FIELDS = "command file_path filePath notebook_path pattern path url query description prompt".split(" ");
const PATCHED_FILE = /^\*\*\* (?:Add|Update|Delete) File: (.+)$/gm;

/** The tools name their built-in actions and those actions' inputs much alike, so one reading serves them all. */
export function toAction(name: string, input: unknown): Action {
  const kind = KINDS.find(([, names]) => names.test(name))?.[0] ?? "other";
  const target = TARGET_FIELDS.map((field) => textAt(input, field)).find(Boolean);
  const patch = typeof input === "string" ? input : textAt(input, "patchText");
  return { kind, name, targets: target ? [target] : [...patch.matchAll(PATCHED_FILE)].map(([, path = ""]) => path) };
}

/** `Bash npm test`, `Write src/main.ts` */
export function describeAction({ name, targets }: Action): string {
  return oneLine(`${name} ${targets.join(", ")}`, 160);
}
