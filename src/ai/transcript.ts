import { MIB } from "../os/files.ts";
import { type AiCall, sumUsage, type Usage } from "../runs/calls.ts";
import type { Wait } from "../runs/state.ts";
import { type Action, type Billing, describeAction, type Step, type ToolError } from "./adapter.ts";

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

/** What one start of the tool has shown so far. */
export interface Turn {
  /** Whether the model has said or done anything. */
  progressed: boolean;
  /** The AI's text since its last action. */
  answer: string;
  outcome?: "succeeded" | ToolError;
  finished: boolean;
  hasBackgroundWork?: boolean;
  /** The failed request that the tool is trying again. */
  retrying?: { error: ToolError; silently?: boolean };
  resetAt?: number;
}

const MOST_LISTED = 1000;
const LONGEST_ANSWER = 10 * MIB;

/** Folds steps into the call's record, which spans its waits, and into the current turn. */
export class Transcript {
  turn: Turn = { progressed: false, answer: "", finished: false };
  /** The first edit that was denied. */
  deniedEdit?: Action;
  private unsaid = "";
  private readonly meter = openMeter();
  private readonly underWay = new Map<string, Action>();
  private readonly deniedIds = new Set<string>();

  constructor(
    readonly call: AiCall,
    private readonly cwd: string,
    private readonly remedyFor: (action: Action) => string,
    private readonly emit: OnCallEvent,
  ) {}

  startTurn(): void {
    this.sayText();
    this.turn = { progressed: false, answer: "", finished: false };
    this.meter.startTurn();
    this.underWay.clear();
    this.deniedIds.clear();
  }

  take(step: Step): void {
    const { call, turn } = this;
    switch (step.type) {
      case "session":
        if (/^\w[\w.-]{0,200}$/.test(step.id)) addOnce(call.sessions, step.id);
        break;
      case "model":
        if (step.name) call.model = step.name;
        break;
      case "billing":
        this.setBilling(step.billing);
        break;
      case "usage":
        Object.assign(call, this.meter.add(step.usage));
        break;
      case "unpriced":
        Object.assign(call, this.meter.addUnpriced(step.message, step.usage));
        break;
      case "text":
        this.addText(step.text, step.partial);
        break;
      case "action_started":
        this.startAction(step.id, step.action);
        break;
      case "action_ended":
        this.endAction(step);
        break;
      case "retrying":
        Object.assign(turn, { retrying: step, outcome: undefined, finished: false });
        break;
      case "reset":
        turn.resetAt = step.at;
        break;
      case "background":
        Object.assign(turn, { hasBackgroundWork: step.busy, finished: false });
        break;
      case "failed":
        turn.outcome = step.error;
        break;
      case "succeeded":
        Object.assign(turn, { outcome: "succeeded", answer: step.answer || turn.answer });
        break;
      case "finished":
        turn.finished = true;
        break;
    }
  }

  /** Text is held back until more follows, because the last text is the answer and goes elsewhere. */
  sayText(): void {
    if (this.unsaid.trim()) this.emit({ type: "text", text: this.unsaid.trim() });
    this.unsaid = "";
  }

  private goOn(): void {
    Object.assign(this.turn, { outcome: undefined, finished: false, retrying: undefined });
  }

  private addText(text: string, partial = false): void {
    this.goOn();
    if (!text) return;
    if (!partial) this.sayText();
    this.unsaid += text;
    if (this.unsaid.length > 2 * LONGEST_ANSWER) this.unsaid = this.unsaid.slice(-LONGEST_ANSWER);
    Object.assign(this.turn, { progressed: true, answer: this.unsaid });
  }

  private startAction(id: string, action: Action): void {
    if (this.underWay.has(id)) return;
    this.goOn();
    this.sayText();
    Object.assign(this.turn, { progressed: true, answer: "" });
    const shown = action.kind === "command" ? action : { ...action, targets: action.targets.map(this.fromCwd) };
    if (this.underWay.size < MOST_LISTED) this.underWay.set(id, shown);
    this.emit({ type: "action", action: shown });
  }

  private endAction({ id, outcome, action: named }: Step & { type: "action_ended" }): void {
    const action = this.underWay.get(id) ?? named;
    this.underWay.delete(id);
    if (!action || this.deniedIds.has(id)) return;
    if (outcome === "ok" && action.kind === "edit") {
      this.call.files_changed ??= [];
      for (const path of action.targets) addOnce(this.call.files_changed, path);
    }
    // A missing tool of no known kind is the model's own invention.
    if (outcome !== "denied" && (outcome !== "absent" || action.kind === "other")) return;
    if (this.deniedIds.size < MOST_LISTED) this.deniedIds.add(id);
    if (action.kind === "edit") this.deniedEdit ??= action;
    const text = `${describeAction(action)} (${this.remedyFor(action)})`;
    this.call.denied ??= [];
    addOnce(this.call.denied, text);
    this.emit({ type: "denied", text });
  }

  private setBilling(billing: Billing): void {
    if (billing === this.call.billing || (this.call.billing && billing === "subscription")) return;
    this.call.billing = billing;
    this.emit({ type: "billing", billing });
  }

  private readonly fromCwd = (path: string): string =>
    path.startsWith(`${this.cwd}/`) ? path.slice(this.cwd.length + 1) : path;
}

function addOnce(list: string[], item: string): void {
  if (list.length < MOST_LISTED && item.length < 5000 && !list.includes(item)) list.push(item);
}

/** Adds up what a call uses. Each method returns the total so far. */
interface Meter {
  /** The tool's own account, which takes the place of the unpriced messages before it. */
  add(usage: Usage): Usage;
  /** A message comes once for each of its blocks, and counts once. */
  addUnpriced(message: string, usage: Usage): Usage;
  /** No account will come for the messages so far, so they stay unpriced. */
  startTurn(): void;
}

export function openMeter(): Meter {
  let settled: Usage = {};
  let total: Usage = {};
  const messages = new Set<string>();
  const settle = (usage: Usage): Usage => {
    messages.clear();
    settled = total = usage;
    return total;
  };
  return {
    add: (usage) => settle(sumUsage([settled, usage])),
    addUnpriced(message, usage) {
      const unpriced_tokens = (usage.input_tokens ?? 0) + (usage.output_tokens ?? 0);
      if (unpriced_tokens > 0 && !messages.has(message)) total = sumUsage([total, { ...usage, unpriced_tokens }]);
      messages.add(message);
      return total;
    },
    startTurn: () => settle(total),
  };
}
