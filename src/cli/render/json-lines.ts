import { isoTime } from "../../os/time-text.ts";
import type { Emit } from "../../runner/events.ts";
import type { Write } from "./streams.ts";

export function jsonLine(event: object): string {
  return `${JSON.stringify({ ...event, time: isoTime(Date.now()) })}\n`;
}

/** Renders each event as one line of JSON. Output becomes `text`, cut only between characters. */
export function jsonRenderer(out: Write): Emit {
  const decoder = new TextDecoder();
  return (event) => {
    if (event.type !== "output") return out(jsonLine(event));
    const { chunk, ...rest } = event;
    return out(jsonLine({ ...rest, text: decoder.decode(chunk, { stream: true }) }));
  };
}
