import { closeSync } from "node:fs";
import { MIB } from "./files.ts";
import { libc } from "./libc.ts";
import { endProcessTree, LINEAGE, type ProcessTree } from "./process-tree.ts";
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
  /** Counts only time in which the machine was awake and `isPaused` was false. */
  timeoutMs?: number;
  /** Asked ten times a second while the child runs. */
  isPaused?: () => boolean;
  /** Called just before the start and again with the pid, so that a crash can never leave an unknown orphan. */
  onStart?: (tree: ProcessTree) => void;
}

export interface ChildResult {
  /** 128 plus the number for a signal; 127 if the program is missing, 126 if it could not start. */
  exitCode: number;
  endedBy?: "timeout" | "abort";
}

const TICK_MS = 100;
const markPrefix = `${process.pid}-${Date.now().toString(36)}`;
let childCount = 0;

/** Runs a program in a session of its own. It is over when the program exits, even if a background job lives on. */
export async function runChild(options: ChildOptions): Promise<ChildResult> {
  if (options.signal?.aborted) return { exitCode: 1, endedBy: "abort" };
  const tree: ProcessTree = { mark: `${markPrefix}-${++childCount}` };
  options.onStart?.(tree);
  const pipes = [openPipe(options.onOutput), ...(options.onStderr ? [openPipe(options.onStderr)] : [])];
  try {
    const child = start(options, tree, pipes);
    if (!(child instanceof Error)) return await supervise(child, tree, pipes, options);
    await (options.onStderr ?? options.onOutput)(Buffer.from(`cannot start ${options.argv[0]}: ${child.message}\n`));
    return { exitCode: errorCode(child) === "ENOENT" ? 127 : 126 };
  } finally {
    for (const pipe of pipes) closeSync(pipe.readFd);
  }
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

export interface Tail {
  add(chunk: Uint8Array): void;
  text(): string;
}

export function keepTail(limit: number): Tail {
  let kept: Buffer = Buffer.alloc(0);
  return {
    add(chunk) {
      kept = Buffer.concat(chunk.length >= limit ? [chunk.subarray(-limit)] : [kept, chunk]).subarray(-limit);
    },
    text: () => kept.toString(),
  };
}

interface Pipe {
  readFd: number;
  writeFd: number;
  sink: Sink;
}

function openPipe(sink: Sink): Pipe {
  const fds = new Int32Array(2);
  if (libc().pipe(fds) !== 0) throw Object.assign(new Error("cannot open a pipe"), { code: "EMFILE" });
  return { readFd: fds[0] ?? -1, writeFd: fds[1] ?? -1, sink };
}

function start({ argv, cwd, env, input }: ChildOptions, tree: ProcessTree, pipes: Pipe[]): Bun.Subprocess | Error {
  try {
    return Bun.spawn(argv, {
      cwd,
      env: { ...env, PWD: cwd, [LINEAGE]: `${env[LINEAGE] ?? ""}${tree.mark};` },
      stdio: [input === undefined ? "ignore" : Buffer.from(input), pipes[0]?.writeFd, pipes.at(-1)?.writeFd],
      detached: true,
    });
  } catch (error) {
    return error as Error;
  } finally {
    for (const pipe of pipes) closeSync(pipe.writeFd);
  }
}

async function supervise(
  child: Bun.Subprocess,
  tree: ProcessTree,
  pipes: Pipe[],
  { signal, timeoutMs, isPaused, onStart }: ChildOptions,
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
  const drains = pipes.map((pipe) => drain(pipe, hasExited));
  let awakeMs = 0;
  let lastTick = performance.now();
  const timer = setInterval(() => {
    // A long gap between ticks means that the machine slept.
    if (!isPaused?.()) awakeMs += Math.min(performance.now() - lastTick, 10 * TICK_MS);
    lastTick = performance.now();
    if (timeoutMs !== undefined && awakeMs >= timeoutMs) end("timeout");
    for (const { tick } of drains) tick();
  }, TICK_MS);
  signal?.addEventListener("abort", abort);
  try {
    onStart?.(Object.assign(tree, { pid: child.pid, startedAt: Date.now() }));
    await Promise.all(drains.map(({ done }) => done));
    return { exitCode: await child.exited, endedBy };
  } finally {
    // If a sink threw (a full disk, say), the child must not outlive us.
    abort();
    await ending;
    clearInterval(timer);
    signal?.removeEventListener("abort", abort);
  }
}

/** Reads to the end, or after the child has exited, until its background jobs are quiet or have had their say. */
function drain({ readFd, sink }: Pipe, hasExited: () => boolean): { done: Promise<void>; tick(): void } {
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
