import { KIB } from "../../os/files.ts";

/** Where a long command's output goes. A returned promise resolves once a slow reader has caught up. */
export type Write = (data: string | Uint8Array) => Promise<void> | undefined;

/** Opens stdout and stderr. If their reader goes away (`| head`), output ends, but the work and its logs go on. */
export function openStreams(signal: AbortSignal): { out: Write; err: Write; flush(): Promise<unknown> } {
  const [out, err] = [openStream(process.stdout, signal), openStream(process.stderr, signal)];
  // decree's own lines wait until it has nothing else to do, which is usually once it has started the routine.
  let held = "";
  const release = (): void => {
    if (held) out.write(held);
    held = "";
  };
  const writeAfterHeld = (stream: typeof out, data: string | Uint8Array): ReturnType<Write> => {
    release();
    return stream.write(data);
  };
  const hold = (text: string): ReturnType<Write> => {
    if (!held) setImmediate(release);
    held += text;
    if (held.length <= 4 * KIB) return undefined;
    release();
    return out.drained();
  };
  return {
    out: (data) => (typeof data === "string" ? hold(data) : writeAfterHeld(out, data)),
    err: (data) => writeAfterHeld(err, data),
    flush() {
      release();
      return Promise.all([out.drained(), err.drained()]);
    },
  };
}

function openStream(stream: NodeJS.WriteStream, signal: AbortSignal) {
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
