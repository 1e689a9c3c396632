import { fstatSync } from "node:fs";

/** Where a long command's output goes. A returned promise settles once a slow reader has caught up. */
export type Write = (data: string | Uint8Array) => Promise<void> | undefined;

export interface Streams {
  out: Write;
  err: Write;
  /** Resolves when all is written. */
  flush(): Promise<unknown>;
}

/** A reader that has gone away (`| head`) only ends the echo: the work and its logs go on. */
export function openStreams(signal: AbortSignal): Streams {
  const [out, err] = [openStream(process.stdout, signal), openStream(process.stderr, signal)];
  return { out: out.write, err: err.write, flush: () => Promise.all([out.drained(), err.drained()]) };
}

/** Whether stdout and stderr go to one place, such as a terminal. */
export function outputsAreJoined(): boolean {
  const [out, err] = [fstatSync(1), fstatSync(2)];
  return out.dev === err.dev && out.ino === err.ino;
}

function openStream(
  stream: NodeJS.WriteStream,
  signal: AbortSignal,
): { write: Write; drained(): Promise<void> | undefined } {
  let closed = false;
  let unfinished = 0;
  let waiting: PromiseWithResolvers<void> | undefined;
  const wake = (): void => {
    waiting?.resolve();
    waiting = undefined;
  };
  stream.on("error", () => {
    closed = true;
    wake();
  });
  // A reader that has stalled must not keep decree from stopping.
  signal.addEventListener("abort", wake);
  const written = (): void => {
    if (--unfinished === 0) wake();
  };
  const drained = (): Promise<void> | undefined => {
    if (closed || unfinished === 0) return undefined;
    if (signal.aborted) return Bun.sleep(1);
    waiting ??= Promise.withResolvers();
    return waiting.promise;
  };
  const write: Write = (data) => {
    if (closed) return undefined;
    unfinished++;
    return stream.write(data, written) ? undefined : drained();
  };
  return { write, drained };
}
