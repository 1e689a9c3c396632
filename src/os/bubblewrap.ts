import { existsSync, mkdirSync, realpathSync } from "node:fs";
import { homedir } from "node:os";
import type { Env } from "./child.ts";
import { statIfReadable } from "./files.ts";
import { lastLineOf } from "./text.ts";
import { orProblem, type Problem } from "./user-error.ts";

/** Tells a run's `decree ai` calls their sandbox, as JSON. Inside one it is unset. */
export const SANDBOX = "DECREE_SANDBOX";

/**
 * What a sandbox shows at a path; the rest of the machine is read-only. `create` is `write` for a folder that may not
 * be there yet, and `scratch` takes writes and throws them away. The longest path wins, and then the last.
 */
export type Mount = [access: "read" | "write" | "create" | "scratch" | "hide", path: string];

export const mounts = (access: Mount[0], paths: (string | undefined)[]): Mount[] =>
  paths.flatMap((path): Mount[] => (path?.startsWith("/") ? [[access, path]] : []));

export const homeOf = (env: Env): string => env.HOME || homedir();

/** The command that runs `argv` under bubblewrap. `nests` is for a program that starts a sandbox of its own. */
export function inSandbox(sandbox: Mount[], argv: string[], env: Env, nests = false): string[] {
  for (const [access, path] of sandbox) if (access === "create") orProblem(() => mkdirSync(path, { recursive: true }));
  const present = (list: Mount[]): Mount[] =>
    list.flatMap(([access, path]): Mount[] => (existsSync(path) ? [[access, realpathSync(path)]] : []));
  const find = (name = ""): string | undefined => Bun.which(name, { PATH: env.PATH ?? "" }) ?? undefined;
  // /tmp is new and empty, apart from the folders in it that hold something that the program is known to need.
  const needed = present([
    ...sandbox,
    ...mounts("read", [homeOf(env), process.cwd(), find(argv[0]), ...(env.PATH ?? "").split(":")]),
  ]);
  const inTmp = new Set([...sandbox, ...needed].map(([, path]) => /^\/tmp\/[^/]+/.exec(path)?.[0]));
  const all = present([...mounts("read", [...inTmp]), ...sandbox]).sort(([, a], [, b]) => a.length - b.length);
  const temporary = ["TMPDIR", "XDG_RUNTIME_DIR", "CLAUDE_CODE_TMPDIR"];
  return [
    // bubblewrap would die of TERM at once, and leave the program no time to clean up.
    ...["/usr/bin/env", "--ignore-signal=TERM", find("bwrap") ?? "bwrap"],
    ...["--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc", "--tmpfs", "/tmp"],
    ...["--unshare-pid", "--die-with-parent", "--cap-drop", "ALL", "--unsetenv", SANDBOX],
    ...(nests && process.getuid?.() === 0 ? ["--cap-add", "CAP_SETFCAP"] : []),
    ...temporary.flatMap((name) => ["--setenv", name, "/tmp"]),
    ...all.flatMap(flagsOf),
    ...["--", "/usr/bin/env", "--default-signal=TERM", ...argv],
  ];
}

function flagsOf([access, path]: Mount): string[] {
  if (access === "scratch") return ["--overlay-src", path, "--tmp-overlay", path];
  if (access === "hide")
    return statIfReadable(path)?.isDirectory() ? ["--tmpfs", path] : ["--ro-bind", "/dev/null", path];
  return [access === "read" ? "--ro-bind" : "--bind", path, path];
}

/** Tries a sandbox, and says why it does not start. */
export function probeSandbox(sandbox: Mount[] = [], env: Env = process.env): Problem | undefined {
  const problem = (why: string, fix: string): Problem => ({
    cause: `the sandbox cannot start: ${why}`,
    next: `${fix}, or set \`sandbox: false\` to work without one.`,
  });
  if (process.platform !== "linux") return problem("it needs Linux", "Run decree on Linux");
  if (!Bun.which("bwrap", { PATH: env.PATH ?? "" })) return problem("bwrap is not on PATH", "Install bubblewrap");
  const argv = inSandbox(sandbox, ["/bin/sh", "-c", ":"], env);
  const { success, stderr } = Bun.spawnSync(argv, { cwd: "/", env, timeout: 30_000, killSignal: "SIGKILL" });
  const fix = "Allow it user namespaces, which Docker and Ubuntu's AppArmor refuse by default";
  return success ? undefined : problem(lastLineOf(`${stderr}`.trim()) || "bwrap failed", fix);
}
