import { parseJson } from "../../os/files.ts";
import { pick } from "../pick.ts";

/** What a line of a tool's JSON stream says of the call. Most events say nothing. */
type StreamEvent = { error?: string; answered?: boolean };

/** Reads a line of one of the six tools' streams, which a routine may have passed through to its own output. */
export function readStreamEvent(line: string): StreamEvent | undefined {
  const parsed = parseJson(line);
  const event: unknown = Array.isArray(parsed) ? parsed.at(-1) : parsed;
  const at = (path: string): unknown => pick(event, path);
  const failure = (error: unknown): StreamEvent => ({
    error: typeof error === "string" ? error : JSON.stringify(error ?? ""),
  });
  const type = at("type");
  switch (type) {
    case "rate_limit_event":
      return at("rate_limit_info.status") === "rejected" ? failure(at("rate_limit_info")) : {};
    case "result":
      if (at("is_error") || at("status") === "error") return failure(at("result") ?? at("error"));
      return { answered: !at("exitCode") };
    case "turn.failed":
      return failure(at("error"));
    case "session.error":
      return failure(at("data"));
    case "auto_retry_end":
      return at("success") ? { answered: true } : failure(at("finalError"));
    case "message_end":
    case "turn_end":
      return at("message.errorMessage") ? failure(at("message.errorMessage")) : { answered: true };
    case "turn.completed":
    case "step_finish":
      return { answered: true };
    case "error":
      // Any program may print this type. Only opencode's, with its session id, is surely a tool's.
      return at("sessionID") ? failure(at("error")) : undefined;
    default:
      return typeof type === "string" && !/limit|error/.test(type) ? {} : undefined;
  }
}
