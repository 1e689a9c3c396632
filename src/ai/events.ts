import type { Wait } from "../runs/state.ts";
import type { Action } from "./action.ts";
import type { Billing } from "./adapter.ts";

/** What a call has to say while it runs. */
type CallEvent =
  | { type: "text"; text: string }
  | { type: "action"; action: Action }
  /** One line: the action, and what would permit it. */
  | { type: "denied"; text: string }
  | { type: "billing"; billing: Billing }
  | { type: "note"; text: string }
  /** What the tool wrote on stderr. */
  | { type: "log"; text: string }
  | { type: "wait_started"; wait: Wait }
  | { type: "wait_ended" };

export type OnCallEvent = (event: CallEvent) => void;
