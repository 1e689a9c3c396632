import { closeSync } from "node:fs";
import { libc } from "./libc.ts";
import { LINEAGE, type ProcessTree } from "./process-tree.ts";

export type Env = Record<string, string | undefined>;

export interface SpawnOptions {
  argv: string[];
  cwd: string;
  env: Env;
  /** Sent on stdin, which is then closed. Without it, stdin is /dev/null. */
  input?: string;
}

export interface Spawned {
  child: Bun.Subprocess;
  tree: ProcessTree;
  /** Its stdout, then its stderr if that has a pipe of its own. The caller closes them. */
  readFds: number[];
}

const markPrefix = `${process.pid}-${Date.now().toString(36)}`;
let marksGiven = 0;

export function newMark(): string {
  return `${markPrefix}-${++marksGiven}`;
}

/** Starts a program in a session of its own, writing into one real pipe or two. `fd3` is handed on as descriptor 3. */
export function spawnMarked(
  { argv, cwd, env, input }: SpawnOptions,
  mark: string,
  pipeCount: 1 | 2,
  fd3?: number,
): Spawned | Error {
  const pipes = pipeCount === 1 ? [openPipe()] : [openPipe(), openPipe()];
  try {
    const stdin = input === undefined ? "ignore" : Buffer.from(input);
    const child = Bun.spawn(argv, {
      cwd,
      env: { ...env, PWD: cwd, [LINEAGE]: `${env[LINEAGE] ?? ""}${mark};` },
      stdio: [stdin, pipes[0]?.writeFd, pipes.at(-1)?.writeFd, ...(fd3 === undefined ? [] : [fd3])],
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

export function openPipe(): { readFd: number; writeFd: number } {
  const fds = new Int32Array(2);
  if (libc().pipe(fds) !== 0) throw Object.assign(new Error("cannot open a pipe"), { code: "EMFILE" });
  return { readFd: fds[0] ?? -1, writeFd: fds[1] ?? -1 };
}
