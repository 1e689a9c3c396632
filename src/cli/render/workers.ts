import { KIB } from "../../os/files.ts";
import { printableLine } from "../../os/text.ts";
import type { Emit } from "../../runner/events.ts";
import { color } from "../terminal.ts";
import type { Write } from "./streams.ts";

/** A line without an end is let through at this length, so that memory stays bounded. */
const LONGEST_HELD = 16 * KIB;

/**
 * Gives each worker a renderer of its own. If `labelled`, it writes only whole lines, each with the worker's name and
 * task in front, so that those of several can be told apart.
 */
export function perWorker(
  makeRenderer: (out: Write, err: Write) => Emit,
  out: Write,
  err: Write,
  labelled: boolean,
): Emit {
  const renderers = new Map<string | undefined, Emit>();
  const labelling = (worker: string): Emit => {
    let task = "";
    const label = (): string => color.dim(`[${printableLine(`${worker} ${task}`.trim())}]`);
    const [toOut, toErr] = [wholeLines(out, label), wholeLines(err, label)];
    const render = makeRenderer(toOut.write, toErr.write);
    return (event) => {
      if (event.type === "run_started") task = event.task ?? "";
      const written = render(event);
      if (event.type !== "run_finished" && !(event.type === "wait_started" && event.kind === "idle")) return written;
      for (const { finish } of [toOut, toErr]) finish();
      task = "";
    };
  };
  return (event) => {
    const { worker } = event;
    const render = renderers.get(worker) ?? (worker && labelled ? labelling(worker) : makeRenderer(out, err));
    renderers.set(worker, render);
    return render(event);
  };
}

function wholeLines(to: Write, label: () => string): { write: Write; finish(): void } {
  const decoder = new TextDecoder();
  let held = "";
  const write: Write = (data) => {
    const lines = (held + (typeof data === "string" ? data : decoder.decode(data, { stream: true }))).split("\n");
    held = (lines.at(-1)?.length ?? 0) < LONGEST_HELD ? (lines.pop() ?? "") : "";
    // A progress meter would write over the label, so only its last state is kept.
    const shown = lines.map((line) => line.replace(/\r+$/, "").split("\r").at(-1)).filter(Boolean);
    const text = shown.map((line) => `${label()} ${line}\n`).join("");
    return text ? to(typeof data === "string" ? text : Buffer.from(text)) : undefined;
  };
  return { write, finish: () => void write("\n") };
}
