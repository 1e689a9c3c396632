import { closeSync } from "node:fs";
import { join } from "node:path";
import { MIB } from "./files.ts";
import { libc } from "./libc.ts";
import { endProcessTree, LINEAGE, noteDescendants, type ProcessTree } from "./process-tree.ts";
import { keepTail } from "./tail.ts";
import { errorCode } from "./user-error.ts";

export type Env = Record<string, string | undefined>;

/** A returned promise is back-pressure: nothing more is read until it settles. */
export type Sink = (chunk: Uint8Array) => unknown;

export interface ChildOptions {
  argv: string[];
  cwd: string;
  env: Env;
  /** Sent on stdin, which is then closed. Without it, stdin is /dev/null. */
  input?: string;
  /** Gets stderr too, in the order written, unless `onStderr` is given. */
  onOutput: Sink;
  onStderr?: Sink;
  /** Aborting ends the child and all its descendants. */
  signal?: AbortSignal;
  /** Counts only time in which the machine was awake and `isTimeoutHeld` was false. */
  timeoutMs?: number;
  /** Asked ten times a second while the child runs. */
  isTimeoutHeld?: () => boolean;
  /** Also ends whatever it leaves running when it exits, such as a server. */
  endsLeftovers?: boolean;
  /** Called just before the start and again with the pid, so that a crash can never leave an unknown orphan. */
  onStart?: (tree: ProcessTree) => void;
}

export interface ChildResult {
  /** 128 plus the number for a signal; 127 if the program is missing, 126 if it could not start. */
  exitCode: number;
  endedBy?: "timeout" | "abort";
}

interface Spawned {
  child: Bun.Subprocess;
  tree: ProcessTree;
  /** Its stdout, then its stderr if that has a pipe of its own. */
  readFds: number[];
}

const TICK_MS = 100;
const MARK_PREFIX = `${process.pid}-${Date.now().toString(36)}`;
let marksGiven = 0;

/** Runs a program in a session of its own. It is over when the program exits, even if a background job lives on. */
export async function runChild(options: ChildOptions): Promise<ChildResult> {
  if (options.signal?.aborted) return { exitCode: 1, endedBy: "abort" };
  const mark = `${MARK_PREFIX}-${++marksGiven}`;
  options.onStart?.({ mark });
  const spawned = spawn(options, mark);
  if (!(spawned instanceof Error)) return superviseChild(spawned, options);
  await (options.onStderr ?? options.onOutput)(Buffer.from(`cannot start ${options.argv[0]}: ${spawned.message}\n`));
  return { exitCode: errorCode(spawned) === "ENOENT" ? 127 : 126 };
}

/** Runs a program for its output, of which the last `limit` bytes of each stream are kept. */
export async function captureChild(
  options: Omit<ChildOptions, "onOutput" | "onStderr">,
  limit: number = MIB,
): Promise<ChildResult & { stdout: string; stderr: string }> {
  const [out, err] = [keepTail(limit), keepTail(limit)];
  const result = await runChild({ ...options, onOutput: out.add, onStderr: err.add });
  return { ...result, stdout: out.text(), stderr: err.text() };
}

function spawn({ argv, cwd, env, input, onStderr }: ChildOptions, mark: string): Spawned | Error {
  const pipes = onStderr ? [openPipe(), openPipe()] : [openPipe()];
  try {
    const child = Bun.spawn(argv, {
      cwd,
      env: { ...env, PWD: cwd, [LINEAGE]: `${env[LINEAGE] ?? ""}${mark};` },
      stdio: [input === undefined ? "ignore" : Buffer.from(input), pipes[0]?.writeFd, pipes.at(-1)?.writeFd],
      detached: true,
    });
    return { child, tree: { mark, pid: child.pid, startedAt: Date.now() }, readFds: pipes.map((pipe) => pipe.readFd) };
  } catch (error) {
    for (const pipe of pipes) closeSync(pipe.readFd);
    return error as Error;
  } finally {
    for (const pipe of pipes) closeSync(pipe.writeFd);
  }
}

function openPipe(): { readFd: number; writeFd: number } {
  const fds = new Int32Array(2);
  if (libc().pipe(fds) !== 0) throw Object.assign(new Error("cannot open a pipe"), { code: "EMFILE" });
  return { readFd: fds[0] ?? -1, writeFd: fds[1] ?? -1 };
}

/** Sees a started program to its end: its output, its timeout, an abort. */
async function superviseChild(
  { child, tree, readFds }: Spawned,
  { signal, timeoutMs, isTimeoutHeld, endsLeftovers, onStart, onOutput, onStderr = onOutput }: ChildOptions,
): Promise<ChildResult> {
  let endedBy: ChildResult["endedBy"];
  let ending: Promise<unknown> | undefined;
  const hasExited = (): boolean => child.exitCode !== null || child.signalCode !== null;
  const end = (reason: "timeout" | "abort"): void => {
    if (ending || hasExited()) return;
    endedBy = reason;
    ending = endProcessTree(tree, true);
  };
  const abort = (): void => end("abort");
  const drains = readFds.map((fd, index) => drain(fd, index === 0 ? onOutput : onStderr, hasExited));
  let awakeMs = 0;
  let lastTick = performance.now();
  const timer = setInterval(() => {
    // A long gap between ticks means that the machine slept.
    if (!isTimeoutHeld?.()) awakeMs += Math.min(performance.now() - lastTick, 10 * TICK_MS);
    lastTick = performance.now();
    if (timeoutMs !== undefined && awakeMs >= timeoutMs) end("timeout");
    for (const { tick } of drains) tick();
  }, TICK_MS);
  const watcher = process.platform === "darwin" ? setInterval(noteDescendants, 20 * TICK_MS, tree) : undefined;
  signal?.addEventListener("abort", abort);
  try {
    onStart?.(tree);
    await Promise.all(drains.map(({ done }) => done));
    const exitCode = await child.exited;
    if (endsLeftovers) ending ??= endProcessTree(tree, true);
    return { exitCode, endedBy };
  } finally {
    // If a sink threw (a full disk, say), the child must not outlive us.
    abort();
    await ending;
    clearInterval(timer);
    clearInterval(watcher);
    signal?.removeEventListener("abort", abort);
    for (const fd of readFds) closeSync(fd);
  }
}

/** Reads to the end, or after the child has exited, until its background jobs are quiet or have had their say. */
function drain(readFd: number, sink: Sink, hasExited: () => boolean): { done: Promise<void>; tick(): void } {
  const reader = Bun.file(readFd).stream().getReader();
  let sinking = false;
  let lateTicks = 0;
  let lateBytes = 0;
  const read = async (): Promise<void> => {
    try {
      for (let next = await reader.read(); !next.done; next = await reader.read()) {
        sinking = true;
        await sink(next.value);
        sinking = false;
        if (hasExited()) lateBytes += next.value.length;
        if (lateBytes > 4 * MIB) break;
      }
    } finally {
      await reader.cancel();
    }
  };
  return {
    done: read(),
    tick() {
      if (hasExited() && !sinking && ++lateTicks > 2) void reader.cancel();
    },
  };
}

/** The command that starts this very program, compiled or from source. */
export function selfCommand(): string[] {
  if (Bun.isStandaloneExecutable) return [process.execPath];
  return [process.execPath, "--no-env-file", "--config=/dev/null", join(import.meta.dir, "../main.ts"), "--"];
}

/** Keeps the machine from sleeping until the returned function is called. Does nothing where no tool for it exists. */
export function keepAwake(reason: string): () => void {
  const inhibitors = [
    ["caffeinate", "-i"],
    ["systemd-inhibit", "--what=idle:sleep", "--who=decree", `--why=${reason}`],
  ];
  const argv = inhibitors.find(([program = ""]) => Bun.which(program));
  if (!argv) return () => {};
  try {
    // Both hold for as long as their command runs, and `cat` ends when our end of its stdin closes, even by kill -9.
    const child = Bun.spawn([...argv, "cat"], { stdio: ["pipe", "ignore", "ignore"], detached: true });
    child.unref();
    return () => void child.stdin.end();
  } catch {
    return () => {}; // The work matters more than staying awake for it.
  }
}

export const succeeded = ({ exitCode, endedBy }: ChildResult): boolean => exitCode === 0 && !endedBy;
