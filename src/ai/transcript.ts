import { MIB } from "../os/files.ts";
import { type AiCall, sumUsage, type Usage, unpricedIfNoCost } from "../runs/calls.ts";
import type { Wait } from "../runs/entries.ts";
import type { Action, Billing, StreamEvent, SubAgent, ToolError } from "./adapter.ts";
import { describeAction, oneLine } from "./output.ts";

/** What a call has to say while it runs. */
type CallEvent =
  | { type: "text"; text: string }
  | { type: "action"; action: Action }
  /** From then until now the AI was only thinking. */
  | { type: "idle"; since: number }
  /** One line: the action, and what would permit it. */
  | { type: "denied"; text: string }
  | { type: "billing"; tool: string; billing: Billing }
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
  /** Whether the tool has taken the latest error for one that passes. */
  transient?: boolean;
  cause?: { error: ToolError; fatal?: boolean };
  /** Whether it has had an error, even one that it then got over. */
  hadError?: boolean;
  /** Whether one of the AI's actions has ended well. */
  acted?: boolean;
  resetAt?: number;
  /** When the last action ended, or the session began. */
  idleSince?: number;
}

const SESSION_ID = /^\w[\w.-]{0,200}$/;
const MOST_LISTED = 1000;
const LONGEST_TRAIL = 30;
const LONGEST_ANSWER = 10 * MIB;

/** Folds stream events into the call's record, which spans its waits, and into the current turn. */
export class Transcript {
  turn: Turn = { progressed: false, answer: "", finished: false };
  /** The first edit that was denied. */
  deniedEdit?: Action;
  /** The last things that the AI said and did, a line each, for a tool that takes over. */
  readonly trail: string[] = [];
  /** The sub-agents that have ended, and whose usage has not been asked for yet. */
  readonly subAgents: SubAgent[] = [];
  private heldText = "";
  /** What the call had used at the tool's last full report, or when this turn began. */
  private baseUsage: Usage = {};
  /** The messages since then. Each comes once for each of its blocks, and counts once. */
  private readonly unpricedMessages = new Set<string>();
  private readonly underWay = new Map<string, Action>();
  private readonly deniedIds = new Set<string>();

  constructor(
    readonly call: AiCall,
    private readonly cwd: string,
    private readonly remedyFor: (action: Action) => string,
    private readonly emit: OnCallEvent,
  ) {}

  startTurn(): void {
    this.flushText();
    this.turn = { progressed: false, answer: "", finished: false };
    // No report will come for the last turn's messages, so they stay unpriced.
    this.setBaseUsage(sumUsage([this.call]));
    this.underWay.clear();
    this.deniedIds.clear();
  }

  take(event: StreamEvent): void {
    const { call, turn } = this;
    this.timeIdleness(event);
    if (event.type === "session" && SESSION_ID.test(event.id)) addOnce(call.sessions, event.id);
    else if (event.type === "model" && event.name) call.model = event.name;
    else if (event.type === "billing") this.setBilling(event.billing);
    else if (event.type === "usage") this.addUsage(event.usage);
    else if (event.type === "sub_agent") this.subAgents.push(event.subAgent);
    else if (event.type === "unpriced") this.addUnpriced(event.message, event.usage);
    else if (event.type === "text") this.addText(event.text, event.partial);
    else if (event.type === "action_started") this.startAction(event.id, event.action);
    else if (event.type === "action_ended") this.endAction(event);
    else if (event.type === "retrying") Object.assign(turn, { retrying: event, outcome: undefined, finished: false });
    else if (event.type === "cause") turn.cause = event;
    else if (event.type === "reset") turn.resetAt = event.at;
    else if (event.type === "background") Object.assign(turn, { hasBackgroundWork: event.busy, finished: false });
    else if (event.type === "failed") Object.assign(turn, { outcome: event.error, hadError: true });
    else if (event.type === "succeeded") turn.outcome = "succeeded";
    else if (event.type === "finished") turn.finished = true;
    if (event.type === "succeeded" && event.answer) turn.answer = event.answer;
    if (event.type === "retrying") turn.transient = event.transient;
  }

  /** Emits the text that was held back. Text is held until more follows, as the last is the answer, not progress. */
  flushText(): void {
    const text = this.heldText.trim();
    this.heldText = "";
    if (!text) return;
    this.emit({ type: "text", text });
    this.addToTrail(`Said: ${oneLine(text, 600)}`);
  }

  private timeIdleness({ type }: StreamEvent): void {
    const { turn } = this;
    // opencode tells of an action only when it is over, and a stream with no action may be leaving them out.
    const isTold = this.call.tool !== "opencode" && (type === "action_started" || (type === "succeeded" && turn.acted));
    if (isTold && turn.idleSince && this.underWay.size === 0 && !turn.hasBackgroundWork)
      this.emit({ type: "idle", since: turn.idleSince });
    if (type === "session") turn.idleSince ??= Date.now();
    if (type === "action_ended" || type === "background") turn.idleSince = Date.now();
  }

  private addToTrail(line: string): void {
    if (this.trail.push(line) > LONGEST_TRAIL) this.trail.shift();
  }

  /** New work cancels an earlier outcome. */
  private clearOutcome(): void {
    Object.assign(this.turn, { outcome: undefined, finished: false, retrying: undefined, cause: undefined });
  }

  private addText(text: string, partial = false): void {
    this.clearOutcome();
    if (!text) return;
    if (!partial) this.flushText();
    this.heldText += text;
    if (this.heldText.length > 2 * LONGEST_ANSWER) this.heldText = this.heldText.slice(-LONGEST_ANSWER);
    Object.assign(this.turn, { progressed: true, transient: false, answer: this.heldText });
  }

  private startAction(id: string, action: Action): void {
    if (this.underWay.has(id)) return;
    this.clearOutcome();
    this.flushText();
    Object.assign(this.turn, { progressed: true, transient: false, answer: "" });
    const shown = action.kind === "command" ? action : { ...action, targets: action.targets.map(this.fromCwd) };
    if (this.underWay.size < MOST_LISTED) this.underWay.set(id, shown);
    this.emit({ type: "action", action: shown });
    this.addToTrail(describeAction(shown));
  }

  private endAction({ id, outcome, action: named }: StreamEvent & { type: "action_ended" }): void {
    const action = this.underWay.get(id) ?? named;
    this.underWay.delete(id);
    if (!action || this.deniedIds.has(id)) return;
    if (outcome === "ok") this.turn.acted = true;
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

  /** A tool that knows no prices for its model gives a cost of 0. */
  private addUsage(usage: Usage): void {
    const added = usage.cost_usd === 0 ? unpricedIfNoCost(usage) : usage;
    Object.assign(this.call, this.setBaseUsage(sumUsage([this.baseUsage, added])));
  }

  private setBaseUsage(usage: Usage): Usage {
    this.unpricedMessages.clear();
    this.baseUsage = usage;
    return usage;
  }

  private addUnpriced(message: string, usage: Usage): void {
    const unpriced_tokens = (usage.input_tokens ?? 0) + (usage.output_tokens ?? 0);
    if (unpriced_tokens > 0 && !this.unpricedMessages.has(message)) {
      Object.assign(this.call, sumUsage([this.call, { ...usage, unpriced_tokens }]));
    }
    this.unpricedMessages.add(message);
  }

  private setBilling(billing: Billing): void {
    if (billing === this.call.billing || (this.call.billing && billing === "subscription")) return;
    this.call.billing = billing;
    this.emit({ type: "billing", tool: this.call.tool, billing });
  }

  private readonly fromCwd = (path: string): string =>
    path.startsWith(`${this.cwd}/`) ? path.slice(this.cwd.length + 1) : path;
}

function addOnce(list: string[], item: string): void {
  if (list.length < MOST_LISTED && item.length < 5000 && !list.includes(item)) list.push(item);
}
